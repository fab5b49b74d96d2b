/*-------------------------------------------------------------------------
 *
 * lift.h
 *	  Letting the rows of a table that is levelled swap their unique values.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_LIFT_H
#define RC_APPLY_LIFT_H

#include "apply/leaf.h"
#include "wire/stored.h"

extern void rc_lifted_begin(RcWriter *writer);
extern void rc_lift(RcLeaf *leaf, TupleTableSlot *updated);
extern void rc_lifted_put_back(RcTarget *target);
extern bool rc_lifted_next(RcWriter *writer, RcStoredChange *stored);

#endif /* RC_APPLY_LIFT_H */
