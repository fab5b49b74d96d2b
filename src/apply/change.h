/*-------------------------------------------------------------------------
 *
 * change.h
 *	  Applying one insert, update or delete to an open target.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_CHANGE_H
#define RC_APPLY_CHANGE_H

#include "apply/target.h"

extern void rc_change_apply(RcTarget *target, const RcChange *sent);

#endif /* RC_APPLY_CHANGE_H */
