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

extern void rc_garbage_begin_run(RcMirror *mirror);
extern bool rc_garbage_remove(RcMirror *mirror);
extern char *rc_garbage_export_token(void);

#endif /* RC_MIRROR_GARBAGE_H */
