/*-------------------------------------------------------------------------
 *
 * leaf.h
 *	  The tables that store a target's rows, and the routing of rows to them.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_LEAF_H
#define RC_APPLY_LEAF_H

#include "access/heapam.h"

#include "apply/target.h"

typedef struct RcLeaf
{
	RcTarget *target;
	Relation rel;
	Relation storage; /* where new rows go: "rel", or its stage */
	EState *estate;
	ResultRelInfo *info;
	EPQState epq;
	AttrMap *from_target; /* NULL if the two have one layout */
	AttrMap *to_target;
	TupleTableSlot *slot;  /* a row on its way in */
	TupleTableSlot *found; /* a stored row */
	struct RcLookup *lookup;
	struct RcRowMap *row_map; /* if lookups have no index, and have come to need one */
	bool was_empty;			  /* when a copy opened it */

	TriggerDesc *deferred_triggers;
	bool defers_user_triggers;
	TriggerDesc *action_triggers; /* of the foreign keys that refer to it: see deferred.c */
	List *references;			  /* its own foreign keys: see reference.c */
	bool has_references;		  /* that list is complete */

	bool may_batch;
	TupleDesc batch_desc;
	TupleTableSlot **batch;
	int batch_size;
	int batch_slots;
	struct RcPostponed *postponed; /* for each index, or NULL: see scatter.c */
	BulkInsertState bulk;
} RcLeaf;

extern EState *rc_executor_open(Relation rel, ResultRelInfo **info);
extern void rc_executor_close(EState *estate);
extern RcLeaf *rc_leaf_find(RcTarget *target, Oid relid);
extern void rc_leaves_prepare(RcTarget *target);
extern void rc_leaves_close(RcTarget *target);
extern RcLeaf *rc_leaf_route(RcTarget *target, TupleTableSlot *target_row);
extern RcLeaf *rc_leaf_locate(RcTarget *target, TupleTableSlot *target_row);
extern List *rc_leaves_all(RcTarget *target);
extern TupleTableSlot *rc_leaf_convert(RcLeaf *leaf, TupleTableSlot *target_row);

/* Must we look for collisions before writing here? A copy expects them wherever there are rows. */
static inline bool
rc_leaf_is_careful(const RcLeaf *leaf)
{
	const RcWriter *writer = leaf->target->writer;

	return writer->mode != RC_WRITE_FAST || (rc_writer_is_copying(writer) && !leaf->was_empty);
}

/* Translate a column's number in the target to its number in the leaf. */
static inline AttrNumber
rc_leaf_attnum(const RcLeaf *leaf, AttrNumber target_attnum)
{
	if (leaf->to_target == NULL || target_attnum == InvalidAttrNumber)
		return target_attnum;
	return leaf->to_target->attnums[target_attnum - 1];
}

#endif /* RC_APPLY_LEAF_H */
