/*-------------------------------------------------------------------------
 *
 * heap.c
 *	  Writing rows to a leaf's heap and indexes, singly or in batches.
 *
 * Inserts wait in a batch for each leaf until enough have gathered, or until
 * something could notice that they are missing: a lookup in the same target, any
 * trigger, or the commit. Some of their index entries may wait for longer, but not past those.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/nodeModifyTable.h"
#include "pgstat.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "apply/heap.h"
#include "apply/lookup.h"
#include "apply/scatter.h"
#include "apply/triggers.h"
#include "apply/writer.h"
#include "catalog/note.h"
#include "conflict/entry.h"

/* Limits for all leaves together. */
#define MAX_BATCHED_ROWS	1000
#define MAX_BATCHED_BYTES	(512 * 1024)
#define MAX_BATCH_SLOTS		20000
#define MAX_POSTPONED_BYTES (10 * 1024 * 1024)

/*
 * Make the leaf's executor state ready to run: its owner's role, the snapshot and the command
 * id. If code there could miss batched rows, they are written first.
 */
void
rc_heap_enter(RcLeaf *leaf)
{
	RcWriter *writer = leaf->target->writer;

	if (!leaf->may_batch)
		rc_heap_flush(writer);
	rc_writer_act_for(writer, leaf->rel);
	leaf->estate->es_snapshot = GetActiveSnapshot();
	leaf->estate->es_output_cid = GetCurrentCommandId(true);
	ResetPerTupleExprContext(leaf->estate);
}

static void
complete_row(RcLeaf *leaf, TupleTableSlot *row, CmdType command)
{
	const TupleConstr *constraints = RelationGetDescr(leaf->rel)->constr;

	/* Routing has checked the bounds, unless a trigger has run since. */
	bool routed = leaf->target->routing != NULL && leaf->info->ri_TrigDesc == NULL;

	Assert(leaf->target->writer->role == leaf->rel->rd_rel->relowner);

	row->tts_tableOid = RelationGetRelid(leaf->rel);
	if (constraints != NULL && constraints->has_generated_stored)
		ExecComputeStoredGenerated(leaf->info, leaf->estate, row, command);
	if (constraints != NULL)
		ExecConstraints(leaf->info, row, leaf->estate);
	if (leaf->rel->rd_rel->relispartition && !routed)
		ExecPartitionCheck(leaf->info, row, leaf->estate, true);
}

/*
 * Fire BEFORE triggers, compute generated columns and check constraints for a new row. Returns
 * false if a trigger has cancelled the insert.
 */
bool
rc_heap_prepare_insert(RcLeaf *leaf, TupleTableSlot *row)
{
	const TriggerDesc *triggers = leaf->info->ri_TrigDesc;

	rc_heap_enter(leaf);
	if (triggers != NULL && triggers->trig_insert_before_row &&
		!ExecBRInsertTriggers(leaf->estate, leaf->info, row))
		return false;
	complete_row(leaf, row, CMD_INSERT);
	return true;
}

static void
finish_write(RcLeaf *leaf, ItemPointer old_tid, TupleTableSlot *row, RcIndexWork index_work, bool key_is_gone)
{
	List *recheck = rc_insert_index_tuples(leaf->info, row, leaf->estate, old_tid != NULL,
										   index_work);

	Assert(leaf->target->writer->role == leaf->rel->rd_rel->relowner);

	/* A stage's counts go with it, and autovacuum would never analyze the leaf. */
	if (unlikely(leaf->storage != leaf->rel))
		pgstat_count_heap_insert(leaf->rel, 1);
	if (unlikely(leaf->row_map != NULL) && row != NULL)
		rc_lookup_note_row(leaf, row);
	rc_triggers_after_row(leaf, old_tid, row, recheck != NIL, key_is_gone);
}

static void
write_batch(RcLeaf *leaf)
{
	RcWriter *writer = leaf->target->writer;
	bool is_indexed;

	table_multi_insert(leaf->storage, leaf->batch, leaf->batch_size, leaf->estate->es_output_cid, 0,
					   leaf->bulk);
	is_indexed = rc_scatter_take_batch(leaf);
	writer->has_postponed |= is_indexed;

	for (int i = 0; i < leaf->batch_size; i++)
	{
		finish_write(leaf, NULL, leaf->batch[i], is_indexed ? RC_INDEX_WORK_NONE : RC_INDEX_WORK_ALL, false);
		ExecClearTuple(leaf->batch[i]);
		ResetPerTupleExprContext(leaf->estate);
	}
	leaf->batch_size = 0;
	if (writer->batch_slots > MAX_BATCH_SLOTS)
		rc_heap_release_batch(leaf);

	/* A thousand partitions must not pin a buffer each. */
	if (leaf->bulk != NULL && list_length(leaf->target->leaves) > 16)
		ReleaseBulkInsertStatePin(leaf->bulk);
}

static void
flush(RcWriter *writer, bool keeps_postponed)
{
	ListCell *cell;

	rc_notes_flush();
	if (writer->batching == NIL)
		return;

	foreach(cell, writer->batching)
	{
		RcLeaf *leaf = lfirst(cell);
		MemoryContext caller;

		Assert(leaf->may_batch);

		rc_heap_enter(leaf);
		caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(leaf->estate));
		if (leaf->batch_size > 0)
			write_batch(leaf);
		if (!keeps_postponed)
			rc_scatter_finish(leaf);
		MemoryContextSwitchTo(caller);
		if (leaf->postponed == NULL)
			writer->batching = foreach_delete_current(writer->batching, cell);
	}
	if (writer->batching == NIL)
		MemoryContextReset(writer->postponed_context);
	writer->batched_rows = 0;
	writer->batched_bytes = 0;
	rc_writer_next_command();
}

/* Write the gathered notes and the batched rows of every leaf, and make them visible to what follows. */
void
rc_heap_flush(RcWriter *writer)
{
	flush(writer, false);
}

/* Make the target's batched rows visible to a lookup. */
void
rc_heap_flush_target(RcTarget *target)
{
	ListCell *cell;

	foreach(cell, target->writer->batching)
	{
		if (((RcLeaf *) lfirst(cell))->target == target)
		{
			rc_heap_flush(target->writer);
			return;
		}
	}
}

/* Free the slots of a leaf's batch, which must be empty. */
void
rc_heap_release_batch(RcLeaf *leaf)
{
	Assert(leaf->batch_size == 0);

	leaf->target->writer->batch_slots -= leaf->batch_slots;
	while (leaf->batch_slots > 0)
		ExecDropSingleTupleTableSlot(leaf->batch[--leaf->batch_slots]);
}

static TupleTableSlot *
next_batch_slot(RcLeaf *leaf)
{
	RcWriter *writer = leaf->target->writer;

	if (unlikely(leaf->batch_size == leaf->batch_slots))
	{
		MemoryContext caller = MemoryContextSwitchTo(leaf->estate->es_query_cxt);

		if (leaf->batch == NULL)
		{
			/* A copy is not reference-counted, which would cost for each slot. */
			leaf->batch_desc = CreateTupleDescCopy(RelationGetDescr(leaf->rel));
			leaf->batch = palloc(sizeof(TupleTableSlot *) * MAX_BATCHED_ROWS);
		}
		leaf->batch[leaf->batch_slots++] =
			MakeSingleTupleTableSlot(leaf->batch_desc, table_slot_callbacks(leaf->rel));
		writer->batch_slots++;
		MemoryContextSwitchTo(caller);
	}

	if (leaf->batch_size == 0 && leaf->postponed == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(writer->context);

		writer->batching = lappend(writer->batching, leaf);
		MemoryContextSwitchTo(caller);
	}
	return leaf->batch[leaf->batch_size++];
}

/* Insert a prepared row, at once or as one of a batch. "bytes" is roughly its size. */
void
rc_heap_insert(RcLeaf *leaf, TupleTableSlot *row, Size bytes)
{
	RcWriter *writer = leaf->target->writer;

	writer->attempt.new_leaf = leaf;
	writer->attempt.new_row = row;
	if (rc_leaf_is_careful(leaf) || !leaf->may_batch)
	{
		table_tuple_insert(leaf->storage, row, leaf->estate->es_output_cid, 0, NULL);
		finish_write(leaf, NULL, row, RC_INDEX_WORK_ALL, false);
		rc_writer_next_command();
		return;
	}

	ExecCopySlot(next_batch_slot(leaf), row);
	writer->batched_bytes += bytes;
	if (++writer->batched_rows >= MAX_BATCHED_ROWS || writer->batched_bytes > MAX_BATCHED_BYTES)
		flush(writer, MemoryContextMemAllocated(writer->postponed_context, false) < MAX_POSTPONED_BYTES);
}

static bool
was_latest(TM_Result result)
{
	if (result == TM_Ok)
		return true;
	if (result != TM_Updated && result != TM_Deleted)
		ereport(ERROR,
				errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
				errmsg("the row to be changed was already changed by a trigger"),
				errhint("Use an AFTER trigger to change other rows of the same table."));
	return false;
}

/* Lock leaf->found against other writers. Returns false if it is not the latest version. */
bool
rc_heap_lock(RcLeaf *leaf)
{
	ItemPointerData tid = leaf->found->tts_tid;
	TM_FailureData failure;

	Assert(!TTS_EMPTY(leaf->found));

	rc_heap_enter(leaf);

	/* No other can see this version. Locks from many subtransactions would pile up in a multixact. */
	if (TransactionIdIsCurrentTransactionId(rc_row_xmin(leaf->found)) && table_tuple_satisfies_snapshot(leaf->rel, leaf->found, SnapshotSelf))
		return true;
	return was_latest(table_tuple_lock(leaf->rel, &tid, GetActiveSnapshot(), leaf->found,
									   leaf->estate->es_output_cid, LockTupleNoKeyExclusive,
									   LockWaitBlock, 0, &failure));
}

/*
 * Do for an update of leaf->found what rc_heap_prepare_insert() does for an insert. A leaf
 * with triggers must have had the row locked.
 */
bool
rc_heap_prepare_update(RcLeaf *leaf, TupleTableSlot *row)
{
	const TriggerDesc *triggers = leaf->info->ri_TrigDesc;

	rc_heap_enter(leaf);
	if (triggers != NULL && triggers->trig_update_before_row &&
		!rc_before_update_triggers(leaf->estate, &leaf->epq, leaf->info, &leaf->found->tts_tid, row))
		return false;
	complete_row(leaf, row, CMD_UPDATE);
	return true;
}

/* Replace leaf->found by a prepared row. Returns false if it is not the latest version. */
bool
rc_heap_update(RcLeaf *leaf, TupleTableSlot *row)
{
	ItemPointerData tid = leaf->found->tts_tid;
	TM_FailureData failure;
	RcAttempt *attempt = &leaf->target->writer->attempt;
	LockTupleMode lock_mode;
	RcIndexWork index_work;

	Assert(!TTS_EMPTY(leaf->found));

	CheckCmdReplicaIdentity(leaf->rel, CMD_UPDATE);
	if (!was_latest(table_tuple_update(leaf->rel, &tid, row, leaf->estate->es_output_cid,
									   GetActiveSnapshot(), InvalidSnapshot, true, &failure,
									   &lock_mode, &index_work)))
		return false;

	attempt->old_leaf = attempt->new_leaf = leaf;
	attempt->new_row = row;
	rc_lookup_note_update(leaf, row);
	finish_write(leaf, &tid, row, index_work, lock_mode == LockTupleExclusive);
	rc_writer_next_command();
	return true;
}

/* Put a row into the leaf as if it had never been away: no trigger fires. */
void
rc_heap_put_back(RcLeaf *leaf, TupleTableSlot *row)
{
	rc_heap_enter(leaf);
	table_tuple_insert(leaf->rel, row, leaf->estate->es_output_cid, 0, NULL);
	(void) rc_insert_index_tuples(leaf->info, row, leaf->estate, false, RC_INDEX_WORK_ALL);
	rc_writer_next_command();
}

/* Fire the BEFORE DELETE triggers for leaf->found. Returns false if one has cancelled the delete. */
bool
rc_heap_prepare_delete(RcLeaf *leaf)
{
	const TriggerDesc *triggers = leaf->info->ri_TrigDesc;

	rc_heap_enter(leaf);
	return triggers == NULL || !triggers->trig_delete_before_row ||
		   rc_before_delete_triggers(leaf->estate, &leaf->epq, leaf->info, &leaf->found->tts_tid);
}

/* Delete leaf->found. Returns false if it is not the latest version. */
bool
rc_heap_delete(RcLeaf *leaf)
{
	RcAttempt *attempt = &leaf->target->writer->attempt;
	ItemPointerData tid = leaf->found->tts_tid;
	TM_FailureData failure;

	Assert(!TTS_EMPTY(leaf->found));

	CheckCmdReplicaIdentity(leaf->rel, CMD_DELETE);
	if (!was_latest(table_tuple_delete(leaf->rel, &tid, leaf->estate->es_output_cid,
									   GetActiveSnapshot(), InvalidSnapshot, true, &failure, attempt->moving)))
		return false;

	attempt->old_leaf = leaf;
	finish_write(leaf, &tid, NULL, RC_INDEX_WORK_NONE, !attempt->moving && !attempt->change->leaves);
	rc_writer_next_command();
	return true;
}
