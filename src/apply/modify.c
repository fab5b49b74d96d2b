/*-------------------------------------------------------------------------
 *
 * modify.c
 *	  Inserting, updating or deleting a row, past whatever unique keys stand in its way.
 *
 * Only a careful writer looks for collisions. Otherwise the index raises an error,
 * and the worker starts again carefully.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "apply/conflict.h"
#include "apply/heap.h"
#include "apply/increment.h"
#include "apply/json.h"
#include "apply/lookup.h"
#include "apply/modify.h"
#include "apply/target.h"
#include "apply/writer.h"

/* Have a resolver say what becomes of leaf->found, which is locked. */
RcOutcome
rc_modify_resolve(RcLeaf *leaf, RcConflictKind kind, Jsonb *local)
{
	RcAttempt *attempt = &leaf->target->writer->attempt;
	RcRow *kept;

	if (!rc_json_resolve(leaf->target, kind, local, &kept))
	{
		attempt->action = RC_ACTION_PARK;
		return RC_NOT_WRITTEN;
	}
	attempt->resolved = true;
	if (kept != NULL && attempt->change->type == RC_MSG_UPDATE && leaf->target->counters != NIL)
		rc_increments_impose(leaf, leaf->target->key, leaf->target->row, kept);
	return kept != NULL ? rc_modify_update(leaf, kept) : rc_modify_delete(leaf);
}

/*
 * Decide between "row" and the first row in its way. If ours wins, an insert takes
 * over the row that has its key, and any other row is removed.
 */
static RcOutcome
meet_collision(RcLeaf *leaf, const RcRow *row, RcConflictKind kind, RcCollision *collision)
{
	RcTarget *target = leaf->target;
	RcAttempt *attempt = &target->writer->attempt;
	bool is_insert = kind == RC_INSERT_EXISTS && collision->rows == 1;
	bool same_key;
	RcLocalRow *local;

	target->writer->collisions++;
	if (!table_tuple_fetch_row_version(leaf->rel, &collision->tid, SnapshotAny, leaf->found))
		return RC_AGAIN;
	if (is_insert && target->versions == NULL && rc_found_equals(leaf, row))
	{
		attempt->conflicted = attempt->identical = true;
		attempt->kind = kind;
		attempt->action = RC_ACTION_KEEP;
		return RC_NOT_WRITTEN;
	}

	/*
	 * A row with our key has come in since the lookup, and has a version to compare,
	 * unless it is another worker's, which no lookup finds.
	 */
	same_key = !attempt->resolved && !attempt->moving && rc_found_has_key(leaf, row);
	if (!rc_heap_lock(leaf) ||
		(same_key && is_insert && target->versions != NULL && rc_found_in_scope(leaf)))
		return RC_AGAIN;

	kind = collision->rows > 1 ? RC_MULTIPLE_UNIQUE_CONFLICTS : kind;
	local = rc_conflict_keep_found(leaf);
	attempt->error = psprintf("a different row here violates unique constraint \"%s\"",
							  RelationGetRelationName(collision->index));
	switch (rc_conflict_decide(target, kind, RC_UNORDERED, true))
	{
		case RC_ACTION_APPLY:
			attempt->forced = attempt->touched = true;
			if (same_key && is_insert)
				return rc_modify_update(leaf, row);
			if (rc_modify_delete(leaf) == RC_WRITTEN)
				return RC_AGAIN;
			attempt->action = RC_ACTION_PARK;
			return RC_NOT_WRITTEN;
		case RC_ACTION_RESOLVE:
			if (is_insert && !attempt->resolved)
				return rc_modify_resolve(leaf, kind, local->row);
			attempt->action = RC_ACTION_PARK;
			return RC_NOT_WRITTEN;
		default:
			return RC_NOT_WRITTEN;
	}
}

static RcOutcome
insert_formed(RcTarget *target, TupleTableSlot *formed, const RcRow *row, RcConflictKind kind)
{
	RcWriter *writer = target->writer;
	RcLeaf *leaf = rc_leaf_route(target, formed);
	TupleTableSlot *slot = rc_leaf_convert(leaf, formed);

	writer->attempt.touched |= leaf->info->ri_TrigDesc != NULL;
	if (!rc_heap_prepare_insert(leaf, slot))
		return RC_NOT_WRITTEN;
	if (rc_leaf_is_careful(leaf))
	{
		RcCollision collision = rc_conflict_find_collision(leaf, slot, NULL);

		if (collision.rows > 0)
			return meet_collision(leaf, row, kind, &collision);
	}
	rc_heap_insert(leaf, slot, row->bytes);
	return RC_WRITTEN;
}

/* Insert a row into its leaf. "on_collision" is the conflict that a row in its way makes. */
RcOutcome
rc_modify_insert(RcTarget *target, const RcRow *row, RcConflictKind on_collision)
{
	return insert_formed(target, rc_target_form_row(target, row, true), row, on_collision);
}

/* The stored row with the given values laid over it. */
static TupleTableSlot *
form_updated_row(RcLeaf *leaf, const RcRow *row)
{
	const RcTarget *target = leaf->target;
	TupleTableSlot *slot = ExecClearTuple(leaf->slot);
	int natts = slot->tts_tupleDescriptor->natts;

	slot_getallattrs(leaf->found);
	memcpy(slot->tts_values, leaf->found->tts_values, sizeof(Datum) * natts);
	memcpy(slot->tts_isnull, leaf->found->tts_isnull, sizeof(bool) * natts);
	for (int i = 0; i < target->table->ncolumns; i++)
	{
		AttrNumber attnum = rc_leaf_attnum(leaf, target->columns[i].attnum);

		if (row->given[i])
		{
			slot->tts_values[attnum - 1] = row->values[i];
			slot->tts_isnull[attnum - 1] = row->nulls[i];
		}
	}
	return ExecStoreVirtualTuple(slot);
}

static RcOutcome
move_row(RcLeaf *leaf, TupleTableSlot *updated, const RcRow *row)
{
	RcTarget *target = leaf->target;
	RcAttempt *attempt = &target->writer->attempt;
	RcOutcome outcome;

	if (leaf->to_target != NULL)
		execute_attr_map_slot(leaf->to_target, updated, target->slot);
	else
		ExecCopySlot(target->slot, updated);
	ExecMaterializeSlot(target->slot);

	outcome = rc_modify_delete(leaf);
	if (outcome != RC_WRITTEN)
		return outcome;

	/* The old row is gone, so there is no going back to the lookup. */
	attempt->touched = attempt->moving = true;
	while ((outcome = insert_formed(target, target->slot, row, RC_UPDATE_EXISTS)) == RC_AGAIN)
		rc_writer_new_snapshot();
	return outcome;
}

/* An insert that takes over the row with its key has met that row already. */
static RcConflictKind
kind_for_overwrite(const RcWriter *writer)
{
	return writer->attempt.change->type == RC_MSG_INSERT && writer->copy_kind != RC_COPY_LEVEL
			   ? RC_MULTIPLE_UNIQUE_CONFLICTS
			   : RC_UPDATE_EXISTS;
}

/* Update leaf->found with the values that "row" gives, moving it to another partition if need be. */
RcOutcome
rc_modify_update(RcLeaf *leaf, const RcRow *row)
{
	RcTarget *target = leaf->target;
	bool careful = rc_leaf_is_careful(leaf);
	TupleTableSlot *updated;

	/* Usually the write itself is the lock. Checks before it need a real one. */
	if ((careful || leaf->info->ri_TrigDesc != NULL) && !rc_heap_lock(leaf))
		return RC_AGAIN;

	updated = form_updated_row(leaf, row);
	if (target->routing != NULL)
	{
		rc_heap_enter(leaf);
		if (!ExecPartitionCheck(leaf->info, updated, leaf->estate, false))
			return move_row(leaf, updated, row);
	}

	target->writer->attempt.touched |= leaf->info->ri_TrigDesc != NULL;
	if (!rc_heap_prepare_update(leaf, updated))
		return RC_NOT_WRITTEN;
	if (careful)
	{
		RcCollision collision = rc_conflict_find_collision(leaf, updated, &leaf->found->tts_tid);

		if (collision.rows > 0)
			return meet_collision(leaf, row, kind_for_overwrite(target->writer), &collision);
	}
	return rc_heap_update(leaf, updated) ? RC_WRITTEN : RC_AGAIN;
}

/* Delete leaf->found, unless a trigger prevents it. */
RcOutcome
rc_modify_delete(RcLeaf *leaf)
{
	if (leaf->info->ri_TrigDesc != NULL && !rc_heap_lock(leaf))
		return RC_AGAIN;
	if (!rc_heap_prepare_delete(leaf))
		return RC_NOT_WRITTEN;
	return rc_heap_delete(leaf) ? RC_WRITTEN : RC_AGAIN;
}
