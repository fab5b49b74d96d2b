/*-------------------------------------------------------------------------
 *
 * counter.h
 *	  Counter columns, whose concurrent increments add up.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_COUNTER_H
#define RC_APPLY_COUNTER_H

#include "apply/leaf.h"

extern void rc_counters_prepare(RcTarget *target);
extern RcRow *rc_counters_merge(RcLeaf *leaf, const RcRow *old, const RcRow *row, bool others);
extern void rc_counters_impose(RcLeaf *leaf, const RcRow *old, const RcRow *row, RcRow *kept);

#endif /* RC_APPLY_COUNTER_H */
