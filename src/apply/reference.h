/*-------------------------------------------------------------------------
 *
 * reference.h
 *	  Checking, on a hub, the foreign keys of the rows that workers send.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_REFERENCE_H
#define RC_APPLY_REFERENCE_H

#include "apply/leaf.h"

extern const char *rc_references_check(RcLeaf *leaf, TupleTableSlot *row, TupleTableSlot *old);
extern void rc_references_settle(RcWriter *writer);

#endif /* RC_APPLY_REFERENCE_H */
