/*-------------------------------------------------------------------------
 *
 * launcher.h
 *	  The launcher, which starts a coordinator for each database that has a node.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MAIN_LAUNCHER_H
#define RC_MAIN_LAUNCHER_H

#include "fmgr.h"

extern void rc_launcher_init(void);
extern PGDLLEXPORT void rc_launcher_main(Datum arg);

#endif /* RC_MAIN_LAUNCHER_H */
