/*-------------------------------------------------------------------------
 *
 * commit.h
 *	  Making a worker's uploads part of the mirror.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_COMMIT_H
#define RC_MIRROR_COMMIT_H

#include "mirror/mirror.h"

extern bool rc_mirror_is_cut(RcMirror *mirror);
extern void rc_mirror_commit(RcMirror *mirror, bool publish);
extern void rc_mirror_commit_job(RcMirror *mirror);
extern void rc_mirror_apply(RcMirror *mirror);

#endif /* RC_MIRROR_COMMIT_H */
