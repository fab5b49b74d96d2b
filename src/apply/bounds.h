/*-------------------------------------------------------------------------
 *
 * bounds.h
 *	  Which partition a row would be in, if any.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_BOUNDS_H
#define RC_APPLY_BOUNDS_H

#include "apply/target.h"

extern Oid rc_bounds_find_leaf(RcTarget *target, TupleTableSlot *row);

#endif /* RC_APPLY_BOUNDS_H */
