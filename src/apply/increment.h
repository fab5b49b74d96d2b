/*-------------------------------------------------------------------------
 *
 * increment.h
 *	  Counter columns, whose concurrent increments add up.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_INCREMENT_H
#define RC_APPLY_INCREMENT_H

#include "apply/leaf.h"

extern void rc_increments_prepare(RcTarget *target);
extern RcRow *rc_increments_add(RcLeaf *leaf, const RcRow *old, const RcRow *row, bool *changes);

#endif /* RC_APPLY_INCREMENT_H */
