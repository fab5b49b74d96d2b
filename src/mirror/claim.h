/*-------------------------------------------------------------------------
 *
 * claim.h
 *	  Who may write to a location.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_CLAIM_H
#define RC_MIRROR_CLAIM_H

#include "mirror/mirror.h"

extern void rc_server_check(RcMirror *mirror);
extern void rc_fence_check(RcMirror *mirror);
extern void rc_fence_write(RcMirror *mirror);

#endif /* RC_MIRROR_CLAIM_H */
