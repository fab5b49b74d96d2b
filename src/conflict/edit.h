/*-------------------------------------------------------------------------
 *
 * edit.h
 *	  The edits and the births of collected rows.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_CONFLICT_EDIT_H
#define RC_CONFLICT_EDIT_H

#include "conflict/entry.h"
#include "conflict/total.h"

/* When a leaf was last detached, and attached with rows. Each is 0 if it never was. */
typedef struct RcLeafMoves
{
	TimestampTz left;
	TimestampTz joined;
	TimestampTz join_committed;
} RcLeafMoves;

extern RcLeafMoves rc_leaf_moves(const RcTracked *tracked, Relation leaf);
extern void rc_edit_find_birth(const RcTracked *tracked, RcEntry *entry, TupleTableSlot *row, const RcLeafMoves *moves);

extern void rc_edit_store(RcTracked *tracked, RcEntry *entry, TupleTableSlot *old, TupleTableSlot *new);
extern void rc_edit_send_back(RcTracked *tracked, Relation leaf, TupleTableSlot *old, TupleTableSlot *row, TimestampTz time);
extern RcRowState rc_edit_stamp(RcTracked *tracked, Relation leaf, TupleTableSlot *old, TupleTableSlot *new, List *also, const RcJointWrite *joint);
extern void rc_edit_local_update(RcTracked *tracked, Relation leaf, TupleTableSlot *old, TupleTableSlot *new, const RcJointWrite *joint);

#endif /* RC_CONFLICT_EDIT_H */
