/*-------------------------------------------------------------------------
 *
 * applier.c
 *	  Applying the transactions of a stream, in groups. messages.c reads them.
 *
 * Source transactions that arrive together are committed together, as a group, if
 * they have one author. A group ends only where a source transaction does.
 * It holds locks that the source never held together, so it gives way: after a quarter
 * of deadlock_timeout in a wait for a lock, its transactions are applied one by one.
 *
 * When a group fails, the worker exits, and the next one has the same commits sent
 * again. Up to the commit that failed it is careful and makes no groups, so that all
 * before the faulty transaction gets through. If that is not enough, the one after
 * also gives each change a subtransaction, and parks the change that fails.
 *
 * An applier's state says where it is among the source's transactions:
 *
 * 	         begin                                                       commit
 * 	IDLE --+---------------------------------------------> APPLYING --+--------> IDLE
 * 	       +-- of the one that skip_transaction() names -> SKIPPING --+
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "apply/applier.h"
#include "apply/deferred.h"
#include "apply/open.h"
#include "apply/received.h"
#include "apply/xact.h"
#include "base/query.h"
#include "catalog/subscribed.h"
#include "schema/replay.h"

/* One collision makes more likely, and starting over costs more than care does. */
#define STAY_CAREFUL_MS 3000

/* The slow path of rc_applier_find_table(). */
RcRemoteRel *
rc_applier_enter_table(RcApplier *applier, Oid id)
{
	bool found;

	applier->recent = hash_search(applier->tables, &id, HASH_ENTER, &found);
	if (!found)
		*applier->recent = (RcRemoteRel){.id = id};
	return applier->recent;
}

static void
hold_slot(RcApplier *applier, XLogRecPtr lsn)
{
	if (lsn != InvalidXLogRecPtr && (applier->held_lsn == InvalidXLogRecPtr || lsn < applier->held_lsn))
		applier->held_lsn = lsn;
}

/* Make an applier. "tables" are the subscription's, and "start" is its stored position. */
RcApplier *
rc_applier_create(RcWriter *writer, List *tables, XLogRecPtr start)
{
	RcApplier *applier = palloc0(sizeof(RcApplier));
	HASHCTL control = {
		.keysize = sizeof(Oid),
		.entrysize = sizeof(RcRemoteRel),
		.hcxt = CurrentMemoryContext,
	};
	ListCell *cell;

	applier->writer = writer;
	applier->context = CurrentMemoryContext;
	applier->behind_until = start;
	initStringInfo(&applier->scratch);
	initStringInfo(&applier->block_scratch);
	applier->chunks.context =
		AllocSetContextCreate(CurrentMemoryContext, "repcoord chunks", ALLOCSET_SMALL_SIZES);
	applier->tables =
		hash_create("repcoord tables", 128, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);

	foreach(cell, tables)
	{
		RcSubscribedTable *table = lfirst(cell);

		rc_applier_find_table(applier, table->source_id)->subscribed = table;
		if (table->state == RC_SYNC_BEHIND)
		{
			applier->behind = lappend(applier->behind, table);
			start = Min(start, table->sync_lsn);
		}
		if (table->published)
			hold_slot(applier, table->resume_lsn);
	}
	applier->applied.lsn = applier->received.lsn = applier->stored_lsn = start;
	applier->recent = NULL;
	return applier;
}

/* Make one that brings tables which are due for a copy from where each has stopped to "end". */
RcApplier *
rc_applier_create_replay(RcWriter *writer, List *tables, XLogRecPtr end)
{
	RcApplier *applier = rc_applier_create(writer, tables, InvalidXLogRecPtr);

	writer->is_replaying = true;
	applier->behind = tables;
	applier->behind_until = end;
	applier->manifest_lsn = PG_UINT64_MAX;

	return applier;
}

/* A replay is no part of the stream, whose position it leaves alone. */
static void
commit_at(RcApplier *applier, XLogRecPtr lsn, TimestampTz time)
{
	bool is_stream = !applier->writer->is_replaying;

	rc_xact_commit(applier->writer, is_stream ? lsn : InvalidXLogRecPtr, is_stream ? time : 0);
	applier->stored_lsn = lsn;
}

/* Call just before the commit that takes the stream to "lsn". */
static void
advance_behind(RcApplier *applier, XLogRecPtr lsn)
{
	ListCell *cell;

	if (likely(applier->behind == NIL))
		return;

	rc_xact_settle(applier->writer);
	foreach(cell, applier->behind)
		rc_table_advance(applier->writer->subscription, lfirst(cell), lsn, lsn < applier->behind_until);
	if (lsn >= applier->behind_until)
		applier->behind = NIL;
}

/* Commit the open group. A source transaction that is under way must have written nothing. */
void
rc_applier_commit_group(RcApplier *applier)
{
	advance_behind(applier, applier->received.lsn);
	commit_at(applier, applier->received.lsn, applier->group_time);
	applier->group = (RcGroupSize){0};
	applier->group_has_ddl = false;
}

/* Commit the open group, unless a source transaction is under way. */
void
rc_applier_commit(RcApplier *applier)
{
	if (rc_applier_in_transaction(applier))
		return;

	if (applier->writer->open)
		rc_applier_commit_group(applier);
	applier->applied = applier->received;
	if (applier->behind != NIL && applier->applied.lsn >= applier->behind_until)
		rc_applier_store_position(applier);
}

/* Store the applied position in the origin, if no commit of rows has done so or is about to. */
void
rc_applier_store_position(RcApplier *applier)
{
	if (applier->writer->open || applier->applied.lsn <= applier->stored_lsn)
		return;

	rc_xact_begin(applier->writer, NULL);
	advance_behind(applier, applier->applied.lsn);
	commit_at(applier, applier->applied.lsn, 0);
}

/* The mode for the group that begins.  writer.c draws the transitions. */
static RcWriteMode
choose_mode(RcApplier *applier)
{
	const RcWriter *writer = applier->writer;

	if (writer->is_replaying)
		return writer->mode;
	if (applier->begin.commit_lsn <= applier->careful_lsn ||
		writer->collisions != applier->collisions_seen)
		applier->careful_until = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), STAY_CAREFUL_MS);
	applier->collisions_seen = writer->collisions;

	if (applier->begin.commit_lsn <= applier->subxact_lsn)
		return RC_WRITE_SUBXACT;
	if (applier->careful_until <= GetCurrentTimestamp())
		return RC_WRITE_FAST;
	return Max(writer->mode, RC_WRITE_CAREFUL);
}

/* The slow path of rc_applier_join_group(). */
void
rc_applier_begin_group(RcApplier *applier)
{
	RcWriter *writer = applier->writer;

	rc_writer_set_mode(writer, choose_mode(applier));
	if (applier->on_group != NULL)
		applier->on_group(applier->arg, applier->begin.commit_time);
	applier->group_author = *rc_applier_author(applier);
	rc_xact_begin(writer, &applier->group_author);
}

/* Begin a source transaction. If the open group has another author, it commits first. */
void
rc_applier_begin(RcApplier *applier, const RcBegin *begin)
{
	rc_applier_require_transaction(applier, false);
	applier->begin = *begin;
	if (applier->begin.commit_lsn < applier->received.lsn)
		rc_wire_damaged("A transaction came that is already applied.");

	if (applier->writer->open && !rc_uuid_equal(&applier->group_author, rc_applier_author(applier)))
		rc_applier_commit(applier);
	if (applier->writer->open)
		rc_writer_give_way(true);
	applier->state = begin->commit_lsn == applier->writer->subscription->skip_lsn ? RC_APPLIER_SKIPPING : RC_APPLIER_APPLYING;
	applier->applied.caught_up = false;
	applier->writer->change = (RcChangeId){applier->begin.commit_lsn, 0};
}

/* End the source transaction, and commit its group unless more may join that. */
void
rc_applier_end(RcApplier *applier, XLogRecPtr end_lsn)
{
	ListCell *cell;

	rc_applier_require_transaction(applier, true);
	if (unlikely(applier->chunks.state.next != NULL))
		rc_wire_damaged("A state belongs to no change.");
	rc_triggers_fire_deferred(applier->writer, NULL);
	if (unlikely(applier->group_has_ddl))
	{
		rc_targets_close(applier->writer);
		rc_replay_finish(applier->writer->subscription);
	}
	foreach(cell, applier->receiving)
	{
		RcRemoteRel *table = lfirst(cell);

		rc_received_add(applier->writer, table->subscribed->target, applier->begin.commit_time);
		table->has_receipt = false;
	}
	list_free(applier->receiving);
	applier->receiving = NIL;
	applier->needs_refresh |= applier->rule_changes > 0;
	applier->rule_changes = 0;
	if (applier->needs_refresh)
		hold_slot(applier, applier->begin.commit_lsn);

	applier->discarding = false;
	applier->received = (RcPosition){end_lsn, applier->begin.commit_time};
	applier->group_time = applier->begin.commit_time;
	applier->changed_lsn = applier->begin.commit_lsn;
	applier->group.transactions++;
	applier->state = RC_APPLIER_IDLE;
	if (applier->needs_refresh || applier->begin.commit_lsn <= applier->careful_lsn ||
		applier->group_has_ddl || rc_group_is_full(&applier->group, applier->writer->has_postponed))
		rc_applier_commit(applier);
}

/* Move past a transaction that another process has committed under our origin. */
void
rc_applier_note_applied(RcApplier *applier, const RcBegin *begin, XLogRecPtr end_lsn)
{
	Assert(!rc_applier_in_transaction(applier) && !applier->writer->open);

	applier->begin = *begin;
	applier->applied = applier->received = (RcPosition){end_lsn, begin->commit_time};
	applier->stored_lsn = end_lsn;
	applier->changed_lsn = begin->commit_lsn;
}
