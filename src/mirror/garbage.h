/*-------------------------------------------------------------------------
 *
 * garbage.h
 *	  Removing the files that nothing needs.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_GARBAGE_H
#define RC_MIRROR_GARBAGE_H

#include "mirror/mirror.h"

extern void rc_run_begin(RcMirror *mirror);
extern bool rc_remove_garbage(RcMirror *mirror);
extern char *rc_export_token(void);

#endif /* RC_MIRROR_GARBAGE_H */
