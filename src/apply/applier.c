/*-------------------------------------------------------------------------
 *
 * applier.c
 *	  Applying the frames of a stream.
 *
 * Source transactions that arrive together are committed together, as a group, if
 * they have one author. A group ends only where a source transaction does.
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

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "apply/applier.h"
#include "apply/attempt.h"
#include "apply/deferred.h"
#include "apply/open.h"
#include "apply/truncate.h"
#include "apply/xact.h"
#include "base/query.h"
#include "catalog/subscribed.h"
#include "schema/replay.h"

/* One collision makes more likely, and starting over costs more than care does. */
#define STAY_CAREFUL_MS 3000

static RcRemoteRel *
find_table(RcApplier *applier, Oid id)
{
	bool found;

	if (likely(applier->recent != NULL && applier->recent->id == id))
		return applier->recent;

	applier->recent = hash_search(applier->tables, &id, HASH_ENTER, &found);
	if (!found)
		*applier->recent = (RcRemoteRel){.id = id};
	return applier->recent;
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

		find_table(applier, table->source_id)->subscribed = table;
		if (table->state == RC_SYNC_BEHIND)
		{
			applier->behind = lappend(applier->behind, table);
			start = Min(start, table->sync_lsn);
		}
	}
	applier->applied.lsn = applier->received.lsn = applier->stored_lsn = start;
	applier->recent = NULL;
	return applier;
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

/* Commit the open group, unless a source transaction is under way. */
void
rc_applier_commit(RcApplier *applier)
{
	if (rc_applier_in_transaction(applier))
		return;

	if (applier->writer->open)
	{
		advance_behind(applier, applier->received.lsn);
		rc_xact_commit(applier->writer, applier->received.lsn, applier->group_time);
		applier->stored_lsn = applier->received.lsn;
		applier->group = (RcGroupSize){0};
		applier->group_has_ddl = false;
	}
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
	rc_xact_commit(applier->writer, applier->applied.lsn, 0);
	applier->stored_lsn = applier->applied.lsn;
}

static const pg_uuid_t *
author_of(const RcApplier *applier)
{
	return applier->begin.relayed ? &applier->begin.author
								  : &applier->writer->subscription->source_uuid;
}

static void
require_transaction(const RcApplier *applier, bool expected)
{
	if (unlikely(rc_applier_in_transaction(applier) != expected))
		rc_wire_damaged("A message is on the wrong side of a transaction's bounds.");
}

/* The mode for the group that begins.  writer.c draws the transitions. */
static RcWriteMode
choose_mode(RcApplier *applier)
{
	const RcWriter *writer = applier->writer;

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

/* Call before writing anything for the current source transaction. */
static void
join_group(RcApplier *applier)
{
	RcWriter *writer = applier->writer;

	require_transaction(applier, true);
	if (likely(writer->open))
		return;

	rc_writer_set_mode(writer, choose_mode(applier));
	if (applier->on_group != NULL)
		applier->on_group(applier->on_group_arg, applier->begin.commit_time);
	applier->group_author = *author_of(applier);
	rc_xact_begin(writer, &applier->group_author);
}

/* Begin a source transaction. If the open group has another author, it commits first. */
void
rc_applier_begin(RcApplier *applier, const RcBegin *begin)
{
	require_transaction(applier, false);
	applier->begin = *begin;
	if (applier->begin.commit_lsn < applier->received.lsn)
		rc_wire_damaged("A transaction came that is already applied.");

	if (applier->writer->open && !rc_uuid_equal(&applier->group_author, author_of(applier)))
		rc_applier_commit(applier);
	applier->state = begin->commit_lsn == applier->writer->subscription->skip_lsn ? RC_APPLIER_SKIPPING : RC_APPLIER_APPLYING;
	applier->applied.caught_up = false;
	applier->writer->change = (RcChangeId){applier->begin.commit_lsn, 0};
}

/* End the source transaction, and commit its group unless more may join that. */
void
rc_applier_end(RcApplier *applier, XLogRecPtr end_lsn)
{
	require_transaction(applier, true);
	rc_triggers_fire_deferred(applier->writer);

	applier->discarding = false;
	applier->received = (RcPosition){end_lsn, applier->begin.commit_time};
	applier->group_time = applier->begin.commit_time;
	applier->changed_lsn = applier->begin.commit_lsn;
	applier->group.transactions++;
	applier->state = RC_APPLIER_IDLE;
	if (applier->needs_refresh || applier->begin.commit_lsn <= applier->careful_lsn ||
		applier->writer->compares_times || applier->group_has_ddl || rc_group_is_full(&applier->group))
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

static void
on_begin(RcApplier *applier, RcReader *in)
{
	RcBegin begin;

	rc_read_begin(in, &begin);
	rc_applier_begin(applier, &begin);
}

static void
on_subxact(RcApplier *applier, RcReader *in)
{
	TransactionId subxid = rc_read_xid(in);

	applier->discarding = applier->aborted != NULL && hash_search(applier->aborted, &subxid, HASH_FIND, NULL) != NULL;
}

static void
on_position(RcApplier *applier, RcReader *in)
{
	RcPosition position;

	require_transaction(applier, false);
	rc_read_position(in, &position);

	/* The source reads up to our position before it sends anything. */
	if (position.lsn < applier->received.lsn)
		return;
	if (position.awaited)
		applier->awaited_lsn = position.lsn;
	if (position.urgent)
		applier->urgent_lsn = position.lsn;
	applier->received = position;
}

static void
on_table(RcApplier *applier, RcReader *in)
{
	MemoryContext context =
		AllocSetContextCreate(applier->context, "repcoord table", ALLOCSET_SMALL_SIZES);
	RcTable *description;
	RcRemoteRel *table;

	join_group(applier);
	MemoryContextSwitchTo(context);
	description = rc_read_table(in, applier->writer->encoding);
	MemoryContextSwitchTo(applier->writer->row_context);

	table = find_table(applier, description->id);
	if (table->target != NULL)
		rc_targets_close(applier->writer);
	if (table->context != NULL)
		MemoryContextDelete(table->context);
	table->context = context;
	table->table = description;
}

/* In a stretch that is sent again, only the tables that are behind have yet to get it. */
static bool
is_repeat(const RcApplier *applier, const RcRemoteRel *table)
{
	return applier->begin.commit_lsn < applier->behind_until &&
		   (table == NULL || table->subscribed == NULL || table->subscribed->state != RC_SYNC_BEHIND);
}

/* A table's copy, done or still to come, holds the changes that are passed over. */
static bool
takes_changes(RcApplier *applier, const RcRemoteRel *table)
{
	if (unlikely(applier->writer->xact_kind == RC_XACT_TENTATIVE) &&
		(table->subscribed == NULL || !rc_table_is_copied(table->subscribed) ||
		 table->subscribed->state == RC_SYNC_BEHIND ||
		 applier->begin.commit_lsn < table->subscribed->sync_lsn))
		rc_writer_require_commit(applier->writer, "writes a table that is being copied");
	if (unlikely(applier->discarding || is_repeat(applier, table)))
		return false;
	if (table->subscribed == NULL)
	{
		applier->needs_refresh |= applier->begin.commit_lsn >= applier->manifest_lsn;
		return false;
	}
	return rc_table_is_copied(table->subscribed) && applier->begin.commit_lsn >= table->subscribed->sync_lsn;
}

static void
attempt_change(RcApplier *applier, RcRemoteRel *table, const RcChange *change)
{
	RcWriter *writer = applier->writer;
	RcVersion version = {applier->begin.commit_time, *author_of(applier)};

	if (unlikely(applier->state == RC_APPLIER_SKIPPING))
		rc_attempt_skip(writer, table, change, &version);
	else
		rc_attempt_change(writer, table, change, &version);
}

static void
on_change(RcApplier *applier, RcReader *in, RcMessageType type)
{
	RcRemoteRel *table = find_table(applier, rc_read_table_id(in));
	RcChange change = {type, NULL, NULL};

	require_transaction(applier, true);
	if (unlikely(table->table == NULL))
		rc_wire_damaged("A row belongs to a table that was not described.");
	rc_read_change(in, table->table, &applier->chunks, &change);

	applier->writer->change.ordinal++;
	if (takes_changes(applier, table))
	{
		join_group(applier);
		attempt_change(applier, table, &change);
		applier->group.rows++;
		applier->group.rewrites += type != RC_MSG_INSERT;
	}
	rc_chunks_release(&applier->chunks);
}

static void
on_truncate(RcApplier *applier, RcReader *in)
{
	List *tables = NIL;
	ListCell *cell;

	join_group(applier);
	foreach(cell, rc_read_truncate(in))
	{
		RcRemoteRel *table = find_table(applier, lfirst_oid(cell));

		if (!takes_changes(applier, table))
			continue;
		if (applier->state == RC_APPLIER_SKIPPING)
			attempt_change(applier, table, &(RcChange){RC_MSG_TRUNCATE, NULL, NULL});
		else
			tables = lappend(tables, table->subscribed);
	}
	rc_truncate_tables(applier->writer, tables);
}

static void
on_gap(RcApplier *applier, RcReader *in)
{
	RcRemoteRel *table;
	const char *reason;
	Oid id;

	rc_writer_require_commit(applier->writer, "has a table read again");
	join_group(applier);
	reason = rc_read_gap(in, applier->writer->encoding, &id);
	table = find_table(applier, id);
	if (!takes_changes(applier, table))
		return;

	ereport(LOG,
			errmsg("repcoord subscription \"%s\" will reconcile table %s, because %s",
				   applier->writer->subscription->name, table->subscribed->source_name, reason));
	rc_writer_drop_role(applier->writer);
	rc_table_set_gap(applier->writer->subscription, table->subscribed);
	applier->needs_refresh = true;
}

/* The step may have made or dropped its table, or have it read again. */
static void
on_ddl(RcApplier *applier)
{
	const RcSubscription *subscription = applier->writer->subscription;
	RcSubscribedTable *subscribed;
	RcRemoteRel *table;
	char *step;
	char *id;

	rc_writer_require_commit(applier->writer, "holds DDL");
	join_group(applier);
	step = rc_read_ddl(&applier->chunks, applier->writer->encoding);
	rc_chunks_release(&applier->chunks);
	if (applier->discarding)
		return;
	rc_xact_settle(applier->writer);

	id = rc_query_value("SELECT $1::jsonb->>'table'", step);
	table = id != NULL ? find_table(applier, rc_text_to_oid(id)) : NULL;

	/* A table that a copy worker has just finished will get this step when it catches up. */
	if (is_repeat(applier, table) || (table != NULL && table->subscribed != NULL && !rc_table_is_copied(table->subscribed) &&
									  !rc_text_to_bool(rc_query_value("SELECT $1::jsonb->>'kind' = 'drop_table'", step))))
		return;

	applier->needs_refresh |= rc_replay_step(subscription, step, applier->begin.commit_lsn);
	applier->group_has_ddl = true;
	rc_writer_next_command();
	if (table == NULL)
		return;

	MemoryContextSwitchTo(applier->context);
	subscribed = rc_table_load(subscription, rc_text_to_oid(id));
	MemoryContextSwitchTo(applier->writer->row_context);
	table->subscribed = subscribed;
}

/* Returns false, having read nothing, if the message is about a streamed transaction. */
static bool
apply_message(RcApplier *applier, RcReader *in)
{
	RcMessageType type = rc_get_byte(in);

	switch (type)
	{
		case RC_MSG_INSERT:
		case RC_MSG_UPDATE:
		case RC_MSG_DELETE:
			on_change(applier, in, type);
			break;
		case RC_MSG_BEGIN:
			on_begin(applier, in);
			break;
		case RC_MSG_COMMIT:
			rc_applier_end(applier, rc_read_commit(in, &applier->begin));
			break;
		case RC_MSG_STREAM_BLOCK:
		case RC_MSG_STREAM_COMMIT:
		case RC_MSG_STREAM_ABORT:
			require_transaction(applier, false);
			in->next--;
			return false;
		case RC_MSG_SUBXACT:
			on_subxact(applier, in);
			break;
		case RC_MSG_POSITION:
			on_position(applier, in);
			break;
		case RC_MSG_TABLE:
			on_table(applier, in);
			break;
		case RC_MSG_CHUNK:
			rc_read_chunk(in, &applier->chunks);
			break;
		case RC_MSG_TRUNCATE:
			on_truncate(applier, in);
			break;
		case RC_MSG_DDL:
			on_ddl(applier);
			break;
		case RC_MSG_GAP:
			on_gap(applier, in);
			break;
		case RC_MSG_RULES_CHANGED:
			rc_writer_require_commit(applier->writer, "changes a rule");
			applier->needs_refresh |= applier->begin.commit_lsn >= applier->manifest_lsn;
			break;
		case RC_MSG_HELLO:
			applier->writer->encoding = rc_read_hello(in, RC_PROTOCOL_VERSION);
			break;
		case RC_MSG_SCANNED:
			(void) rc_read_scanned(in);
			break;
		default:
			rc_wire_damaged("A message has an unknown type.");
	}
	return true;
}

/* An error context callback that names the table and the transaction at hand.  "arg" is the applier. */
void
rc_applier_error_context(void *arg)
{
	const RcApplier *applier = arg;

	if (applier->recent != NULL && applier->recent->subscribed != NULL)
		errcontext("applying changes to table %s of the transaction that committed at %X/%X",
				   applier->recent->subscribed->source_name,
				   LSN_FORMAT_ARGS(applier->begin.commit_lsn));
}

/*
 * Apply one block of the streamed transaction that has been begun, but for the changes of the
 * subtransactions in "aborted", which may be NULL.
 */
void
rc_applier_apply_block(RcApplier *applier, const char *frame, int length, HTAB *aborted)
{
	RcReader in = rc_frame_open(frame, length, &applier->block_scratch);
	MemoryContext caller = MemoryContextSwitchTo(applier->writer->row_context);

	Assert(rc_applier_in_transaction(applier));

	applier->aborted = aborted;
	while (!rc_at_end(&in))
	{
		CHECK_FOR_INTERRUPTS();
		if (*in.next == RC_MSG_COMMIT)
			rc_wire_damaged("A block of a streamed transaction holds a commit.");
		(void) apply_message(applier, &in);
		MemoryContextReset(applier->writer->row_context);
	}
	applier->aborted = NULL;
	MemoryContextSwitchTo(caller);
}

/* Give the applier its next frame, which must last until rc_applier_run() has reached its end. */
void
rc_applier_set_frame(RcApplier *applier, const char *frame, int length)
{
	Assert(rc_at_end(&applier->frame));

	applier->frame = rc_frame_open(frame, length, &applier->scratch);
}

/* Apply the rest of the frame, or as much as comes before a reason to stop. */
RcApplierStop
rc_applier_run(RcApplier *applier)
{
	ErrorContextCallback callback = {error_context_stack, rc_applier_error_context, applier};
	MemoryContext caller = MemoryContextSwitchTo(applier->writer->row_context);
	RcApplierStop stop = RC_STOP_FRAME_END;

	error_context_stack = &callback;
	while (!rc_at_end(&applier->frame))
	{
		if (!rc_applier_in_transaction(applier) && (applier->needs_refresh || applier->must_yield()))
		{
			stop = RC_STOP_YIELD;
			break;
		}
		CHECK_FOR_INTERRUPTS();
		if (unlikely(!apply_message(applier, &applier->frame)))
		{
			stop = RC_STOP_STREAMED;
			break;
		}
		MemoryContextReset(applier->writer->row_context);
	}
	error_context_stack = callback.previous;
	MemoryContextSwitchTo(caller);
	return stop;
}
