/*-------------------------------------------------------------------------
 *
 * conflict.h
 *	  Detecting conflicts, and deciding them by a table's policy.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_CONFLICT_H
#define RC_APPLY_CONFLICT_H

#include "utils/jsonb.h"

#include "apply/leaf.h"

/* The stored rows that a new row would collide with. */
typedef struct RcCollision
{
	int rows;			 /* 0, 1, or 2 for several */
	ItemPointerData tid; /* the first of them */
	Relation index;
} RcCollision;

/* A row here that a change met. */
typedef struct RcLocalRow
{
	Jsonb *row;
	TimestampTz time;
} RcLocalRow;

extern RcCollision rc_conflict_find_collision(RcLeaf *leaf, TupleTableSlot *row, ItemPointer self);
extern bool rc_conflict_origin_differs(RcLeaf *leaf);
extern bool rc_conflict_is_later(RcLeaf *leaf, TimestampTz than);
extern bool rc_conflict_row_is_ours(RcLeaf *leaf);

extern bool rc_conflict_row_is_anothers(RcLeaf *leaf);
extern void rc_conflict_refuse(RcWriter *writer, const RcPolicies *policies, const char *error);
extern RcLocalRow *rc_conflict_keep_found(RcLeaf *leaf);
extern RcAction rc_conflict_decide(RcTarget *target, RcConflictKind kind, RcOrder order, bool whole);

#endif /* RC_APPLY_CONFLICT_H */
