/*-------------------------------------------------------------------------
 *
 * messages.c
 *	  An applier's messages, and which of them a table takes.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "apply/attempt.h"
#include "apply/clearing.h"
#include "apply/collected.h"
#include "apply/deferred.h"
#include "apply/messages.h"
#include "apply/open.h"
#include "apply/truncate.h"
#include "base/query.h"
#include "catalog/access.h"
#include "catalog/policy.h"
#include "catalog/subscribed.h"
#include "conflict/record.h"
#include "schema/index.h"
#include "schema/replay.h"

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

	rc_applier_require_transaction(applier, false);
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

	rc_applier_join_group(applier);
	MemoryContextSwitchTo(context);
	description = rc_read_table(in, applier->writer->encoding);
	MemoryContextSwitchTo(applier->writer->row_context);

	table = rc_applier_find_table(applier, description->id);
	if (table->target != NULL)
		rc_targets_close(applier->writer);
	if (table->context != NULL)
		MemoryContextDelete(table->context);
	table->context = context;
	table->table = description;
	table->fits_in = 0;
}

/* In a stretch that is sent again, only the tables that are behind have yet to get it. */
static bool
is_repeat(const RcApplier *applier, const RcRemoteRel *table)
{
	if (table != NULL && table->subscribed != NULL && table->gap_lsn == applier->begin.commit_lsn)
		return false;
	if (applier->writer->is_replaying)
		return table == NULL || table->subscribed == NULL || applier->begin.commit_lsn < table->subscribed->resume_lsn ||
			   applier->begin.commit_lsn >= applier->behind_until;
	return applier->begin.commit_lsn < applier->behind_until &&
		   (table == NULL || table->subscribed == NULL || table->subscribed->state != RC_SYNC_BEHIND);
}

/* A table that needs its history takes the whole of the transaction that makes it due for a copy. */
static bool
is_caught_up_for_copy(const RcApplier *applier, const RcRemoteRel *table)
{
	return applier->writer->is_replaying || table->gap_lsn == applier->begin.commit_lsn;
}

/* A table's copy, done or still to come, holds the changes that are passed over, or its replay does. */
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
	return rc_table_is_copied(table->subscribed) ? applier->begin.commit_lsn >= table->subscribed->sync_lsn
												 : is_caught_up_for_copy(applier, table);
}

static void
attempt_change(RcApplier *applier, RcRemoteRel *table, const RcChange *change)
{
	RcWriter *writer = applier->writer;
	RcVersion version = {applier->begin.commit_time, *rc_applier_author(applier)};

	if (unlikely(applier->state == RC_APPLIER_SKIPPING))
		rc_attempt_skip(writer, table, change, &version, "its transaction was skipped");
	else
		rc_attempt_change(writer, table, change, &version);
}

/* Take up what has become of a table's row in our catalog. */
static void
reload_table(RcApplier *applier, RcRemoteRel *table)
{
	MemoryContext caller = MemoryContextSwitchTo(applier->context);
	RcSubscribedTable *old = table->subscribed;
	RcSubscribedTable *new = rc_table_load(applier->writer->subscription, table->id);
	bool was_taking = old != NULL && (rc_table_is_copied(old) || table->gap_lsn == applier->begin.commit_lsn);

	table->gap_lsn = was_taking && new != NULL &&new->resume_lsn != InvalidXLogRecPtr ? applier->begin.commit_lsn : InvalidXLogRecPtr;
	if (old != NULL && new != NULL)
		*old = *new;
	else
		table->subscribed = new;
	if (old == NULL && new != NULL)
		applier->writer->tables = lappend(applier->writer->tables, new);
	if (new == NULL)
		applier->receiving = list_delete_ptr(applier->receiving, table);
	MemoryContextSwitchTo(caller);
}

static void
read_again(RcApplier *applier, RcRemoteRel *table, Oid partition, const char *reason)
{
	rc_writer_require_commit(applier->writer, "has a table read again");
	ereport(LOG,
			errmsg("repcoord subscription \"%s\" will reconcile table %s, because %s", applier->writer->subscription->name,
				   table->subscribed->source_name, reason));
	rc_targets_close(applier->writer);
	rc_table_set_gap(applier->writer->subscription, table->subscribed, partition, applier->begin.commit_lsn);
	if (applier->writer->is_replaying)
		return;
	reload_table(applier, table);
	applier->needs_refresh = true;
}

/* A state may leave its time to the commit. */
static const RcRowState *
date_state(const RcApplier *applier, const RcRowState *sent)
{
	RcRowState *state = unconstify(RcRowState *, sent);

	if (state != NULL && state->at_commit && applier->writer->xact_kind != RC_XACT_TENTATIVE)
	{
		state->version.time = Max(state->version.time, applier->begin.commit_time);
		state->at_commit = false;
	}
	return state;
}

static void
take_change(RcApplier *applier, RcRemoteRel *table, RcChange *change)
{
	rc_applier_join_group(applier);
	if (unlikely(table->subscribed->edits_only))
	{
		rc_writer_require_commit(applier->writer, "edits a collected table");
		if (!rc_collected_fits(applier->writer, table))
		{
			read_again(applier, table, InvalidOid, "the hub has edited it under another definition");
			return;
		}
	}

	/* A backfill brings no row, and its transaction may have rewritten some that we lack. */
	if (applier->writer->subscription->from_worker && !table->has_receipt && change->type != RC_MSG_DELETE &&
		(change->state == NULL || !change->state->is_backfill))
	{
		MemoryContext caller = MemoryContextSwitchTo(applier->context);

		applier->receiving = lappend(applier->receiving, table);
		table->has_receipt = true;
		MemoryContextSwitchTo(caller);
	}
	change->state = date_state(applier, change->state);
	attempt_change(applier, table, change);
	applier->group.rows++;
	applier->group.rewrites += change->type != RC_MSG_INSERT;
}

static RcRemoteRel *
find_described(RcApplier *applier, Oid id)
{
	RcRemoteRel *table = rc_applier_find_table(applier, id);

	rc_applier_require_transaction(applier, true);
	if (unlikely(table->table == NULL))
		rc_wire_damaged("A row belongs to a table that was not described.");
	return table;
}

/* A worker goes on writing a table until its hub's DROP reaches it. Returns false if the table is no such one. */
static bool
park_for_dropped(RcApplier *applier, RcRemoteRel *table, const RcChange *change)
{
	RcWriter *writer = applier->writer;
	RcSubscribedTable dropped = {table->id, psprintf("%s.%s", quote_identifier(table->table->nspname), quote_identifier(table->table->relname))};
	RcRemoteRel remote = {table->id, &dropped, table->table};

	if (!writer->subscription->from_worker || applier->discarding || is_repeat(applier, table))
		return false;
	rc_applier_join_group(applier);
	if (!rc_access_exists("followed_object", 2, (Datum[]){CStringGetTextDatum(writer->subscription->source), ObjectIdGetDatum(table->id)}))
		return false;
	if (change->row != NULL && (change->state == NULL || !change->state->is_backfill))
		rc_attempt_skip(writer, &remote, change, &(RcVersion){applier->begin.commit_time, *rc_applier_author(applier)}, "the hub has dropped the table");
	return true;
}

static void
on_change(RcApplier *applier, RcReader *in, RcMessageType type)
{
	RcRemoteRel *table = find_described(applier, rc_read_table_id(in));
	RcChange change = {type};

	rc_read_change(in, table->table, &applier->chunks, &change);
	applier->writer->change.ordinal += !applier->discarding;
	if (!(unlikely(table->subscribed == NULL) && park_for_dropped(applier, table, &change)) && takes_changes(applier, table))
		take_change(applier, table, &change);
	rc_chunks_release(&applier->chunks);
}

static void
clear_table(RcApplier *applier, RcRemoteRel *table, const RcClearing *clearing)
{
	RcWriter *writer = applier->writer;

	rc_writer_require_commit(writer, "removes a partition's rows");
	if (applier->state == RC_APPLIER_SKIPPING && clearing->condition == NULL)
		attempt_change(applier, table, &(RcChange){RC_MSG_TRUNCATE});
	else if (applier->state == RC_APPLIER_SKIPPING ||
			 !rc_clearing_apply(writer, table, clearing, (RcVersion){applier->begin.commit_time, *rc_applier_author(applier)}))
		read_again(applier, table, InvalidOid, "one of its partitions has lost its rows");
	else if (clearing->condition == NULL && writer->parked > 0)
	{
		rc_writer_drop_role(writer);
		rc_parked_supersede(writer->subscription, table->subscribed);
	}
}

static void
on_clearing(RcApplier *applier, RcReader *in)
{
	RcClearing clearing = rc_read_clearing(in, applier->writer->encoding);
	RcRemoteRel *table = find_described(applier, clearing.table_id);

	rc_applier_join_group(applier);
	clearing.state = date_state(applier, clearing.state);
	if (takes_changes(applier, table))
		clear_table(applier, table, &clearing);
}

static bool
is_from_hub(const RcWriter *writer)
{
	return writer->subscription->in_fleet && !writer->subscription->from_worker;
}

static void
on_truncate(RcApplier *applier, RcReader *in)
{
	RcWriter *writer = applier->writer;
	List *tables = NIL;
	ListCell *cell;

	rc_applier_join_group(applier);
	rc_targets_close(writer);
	foreach(cell, rc_read_truncate(in))
	{
		RcRemoteRel *table = rc_applier_find_table(applier, lfirst_oid(cell));

		if (!takes_changes(applier, table))
			continue;
		if (applier->state == RC_APPLIER_SKIPPING)
		{
			attempt_change(applier, table, &(RcChange){RC_MSG_TRUNCATE});
			continue;
		}
		if (is_from_hub(writer) && rc_policies_load(table->subscribed->target)->versioned)
		{
			read_again(applier, table, InvalidOid, "the hub has truncated it while it was not shared");
			continue;
		}
		rc_triggers_forget_deferred(writer, table);
		if (writer->parked > 0)
			rc_parked_supersede(writer->subscription, table->subscribed);
		tables = lappend(tables, table->subscribed);
	}
	rc_truncate_tables(writer, tables);
}

static void
on_gap(RcApplier *applier, RcReader *in)
{
	RcGap gap = rc_read_gap(in, applier->writer->encoding);
	RcRemoteRel *table = rc_applier_find_table(applier, gap.table_id);

	rc_applier_join_group(applier);
	if (takes_changes(applier, table))
		read_again(applier, table, gap.partition, gap.reason);
}

/* A table that a copy worker has just finished will get a step when it catches up. A drop cannot wait for that. */
static bool
takes_step(const RcApplier *applier, const RcRemoteRel *table, const char *kind)
{
	if (is_repeat(applier, table))
		return false;
	if (strcmp(kind, "drop_table") == 0)
		return !applier->writer->is_replaying;
	return table == NULL || table->subscribed == NULL || !table->subscribed->published || rc_table_is_copied(table->subscribed) ||
		   is_caught_up_for_copy(applier, table);
}

/* Nothing of the source's transaction has been written yet, so the group before it can commit. */
static void
build_index(RcApplier *applier, const char *step)
{
	if (applier->writer->is_replaying || applier->group_has_ddl || applier->writer->change.ordinal > 0)
		return;
	rc_applier_commit_group(applier);
	rc_index_build(applier->writer->subscription, step);
}

/* See catalog/45_passed.sql. */
static void
note_passed(RcApplier *applier, Oid table_id)
{
	RcWriter *writer = applier->writer;

	if (!is_from_hub(writer) || writer->is_replaying)
		return;
	rc_applier_join_group(applier);
	rc_writer_drop_role(writer);
	rc_query_rows("SELECT repcoord.note_passed($1::oid, $2::pg_lsn)", rc_oid_to_text(table_id), rc_lsn_to_text(applier->begin.commit_lsn));
	rc_writer_next_command();
}

static void
on_rules_changed(RcApplier *applier, RcReader *in)
{
	rc_writer_require_commit(applier->writer, "changes a rule");
	note_passed(applier, rc_read_table_id(in));
	applier->rule_changes += applier->begin.commit_lsn >= applier->manifest_lsn;
}

/* The step may have made or dropped its table, or have it read again. */
static void
on_ddl(RcApplier *applier)
{
	RcWriter *writer = applier->writer;
	RcRemoteRel *table;
	const RcRecord *head;
	char *step;
	bool refresh;
	bool was_subscribed;

	rc_writer_require_commit(writer, "holds DDL");
	rc_applier_join_group(applier);
	step = rc_read_ddl(&applier->chunks, writer->encoding);
	rc_chunks_release(&applier->chunks);
	if (applier->discarding)
		return;
	rc_targets_close(writer);
	head = linitial(rc_query_records("SELECT s->>'table' AS id, coalesce(s->>'kind', '') AS kind, s #>> '{definition,serial}' AS serial "
									 "FROM CAST($1 AS jsonb) s",
									 step));
	table = rc_field(head, "id") != NULL ? rc_applier_find_table(applier, rc_text_to_oid(rc_field(head, "id"))) : NULL;
	if (table != NULL && rc_field(head, "serial") != NULL)
		note_passed(applier, table->id);
	if (!takes_step(applier, table, rc_field(head, "kind")))
		return;
	if (strcmp(rc_field(head, "kind"), "build_index") == 0)
	{
		build_index(applier, step);
		return;
	}
	if (strcmp(rc_field(head, "kind"), "tenants") == 0)
	{
		if (is_from_hub(writer))
			rc_query_rows("SELECT repcoord.take_order($1::jsonb)", step);
		return;
	}

	/* The source could not have run it with triggers of that table pending. */
	if (table != NULL)
		rc_triggers_fire_deferred(writer, table);
	rc_targets_close(writer);
	refresh = rc_replay_step(writer->subscription, step, applier->begin.commit_lsn);
	applier->group_has_ddl = true;
	rc_writer_next_command();
	if (writer->is_replaying)
		return;
	applier->needs_refresh |= refresh;
	if (table == NULL)
		return;
	was_subscribed = table->subscribed != NULL;
	reload_table(applier, table);
	applier->rule_changes -= was_subscribed != (table->subscribed != NULL);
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
		case RC_MSG_LEAVE:
			on_change(applier, in, type);
			break;
		case RC_MSG_STATE:
			rc_read_state(in, &applier->chunks);
			break;
		case RC_MSG_CLEARING:
			on_clearing(applier, in);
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
			rc_applier_require_transaction(applier, false);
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
			on_rules_changed(applier, in);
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
		if (!rc_applier_in_transaction(applier) && (applier->needs_refresh || (applier->must_yield != NULL && applier->must_yield(applier->arg))))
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
