/*-------------------------------------------------------------------------
 *
 * table.c
 *	  Copying one table at the snapshot of a round, whole or in ranges.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "apply/stage.h"
#include "apply/writer.h"
#include "apply/xact.h"
#include "base/query.h"
#include "base/registry.h"
#include "catalog/note.h"
#include "catalog/policy.h"
#include "catalog/subscribed.h"
#include "remote/connection.h"
#include "schema/replay.h"
#include "subscribe/copy/leader.h"
#include "subscribe/copy/load.h"
#include "subscribe/copy/table.h"
#include "subscribe/replication.h"
#include "subscribe/source.h"

static void
report_progress(RcRound *round, Oid table, RcLoadProgress progress)
{
	RcCopyStatus *copy = &round->status->copies[round->copy_slot];

	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	copy->table = table;
	copy->rows = progress.rows;
	copy->progress = progress.scanned;
	LWLockRelease(rc_registry_lock);
}

static RcLoadProgress
read_table(RcRound *round, const RcSubscribedTable *table, const char *options, RcLoad *load)
{
	RcLoadProgress progress = {0};
	RcReceived received;
	const char *frame;
	int length;

	report_progress(round, table->source_id, progress);
	rc_copy_start(round->connection, table->source_id, options);
	while ((received = rc_copy_receive(round->connection, &frame, &length)) != RC_RECEIVED_END)
	{
		if (received == RC_RECEIVED_NOTHING)
			rc_remote_wait(round->connection, -1);
		else if (received == RC_RECEIVED_FRAME)
		{
			progress = rc_load_frame(load, frame, length);
			report_progress(round, table->source_id, progress);
		}
	}
	return progress;
}

/* The stream passes over the table's DDL up to the snapshot, as it does its rows. A collected table takes each step instead. */
static const char *
fetch_definition(RcRound *round, const RcSubscribedTable *table)
{
	const char *known = NULL;

	if (!round->subscription->ddl || table->edits_only)
		return NULL;
	if (round->knows_definitions)
	{
		rc_transaction_begin();
		known = rc_query_value("SELECT jsonb_build_object(source_id, definition) FROM repcoord.followed_table WHERE (source, source_id) = ($1, $2::oid)",
							   round->subscription->source, rc_oid_to_text(table->source_id));
		rc_transaction_commit();
	}
	if (known != NULL)
		return known;
	return rc_query_first(rc_remote_query(round->connection,
										  psprintf("SELECT repcoord.definitions(%s, '{%u}')",
												   quote_literal_cstr(round->subscription->sets), table->source_id),
										  0));
}

/* Until end_copy(), errors are put down to the table. Returns the memory context to go back to. */
static MemoryContext
begin_copy(RcRound *round, RcSubscribedTable *table)
{
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "repcoord copy", ALLOCSET_DEFAULT_SIZES));

	Assert(round->snapshot_lsn != InvalidXLogRecPtr);
	Assert(!rc_table_is_copied(table));

	rc_round_create_writer(round)->counted.ordinal = table->conflicts_counted;
	round->copying = table;
	return caller;
}

static void
end_copy(RcRound *round, MemoryContext caller)
{
	round->copying = NULL;
	round->writer = NULL;
	report_progress(round, InvalidOid, (RcLoadProgress){0});
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

static void
begin_phase(RcRound *round, const char *definitions, const char *phase)
{
	rc_xact_begin(round->writer, &round->subscription->source_uuid);
	rc_replay_for_copy(round->subscription, definitions, phase);
	rc_writer_next_command();
}

static void
commit_table(RcRound *round, const char *definitions, int64 rows)
{
	rc_replay_for_copy(round->subscription, definitions, "details");
	rc_table_set_ready(round->subscription, round->copying, round->snapshot_lsn, rows, rc_round_leaves_behind(round));
	rc_query_rows("SELECT repcoord.note_copied($1::uuid, $2::oid, $3::jsonb->'cut')", round->subscription->id_text,
				  rc_oid_to_text(round->copying->source_id), round->source);
	rc_xact_commit(round->writer, InvalidXLogRecPtr, 0);
	round->copying->state = RC_SYNC_READY;
	round->copying->sync_lsn = round->snapshot_lsn;
}

static int64
load_rows(RcRound *round, RcSubscribedTable *table, bool staged)
{
	const char *options = rc_query_value("SELECT $1::text[] || repcoord.copy_options($2::uuid, $3::oid, $4)", round->options,
										 round->subscription->id_text, rc_oid_to_text(table->target), table->partitions);
	RcLoadProgress progress;
	RcLoad *load;

	/* A row that comes with no version must not get the copy's time for one. */
	if (!rc_round_has_origin(round) || rc_policies_load(table->target)->versioned)
		rc_neutral_xid_add(table->target, &round->subscription->id);
	load = rc_load_begin(round->writer, table, staged,
						 rc_text_to_timestamp(rc_query_value("SELECT $1::jsonb #>> '{cut,time}'", round->source)));
	do
		progress = read_table(round, table, options, load);
	while (rc_load_end_pass(load));
	return progress.rows;
}

/* Copy a whole table in this process, bring it to the source's definition, and make it ready. */
void
rc_copy_table(RcRound *round, RcSubscribedTable *table)
{
	MemoryContext caller = begin_copy(round, table);
	const char *definitions;

	/* The snapshot's transaction must not keep this table locked while it waits for the next. */
	rc_remote_query(round->connection, "SAVEPOINT copy", 0);
	definitions = fetch_definition(round, table);

	/* New columns commit first, so that readers need not wait for the rows. */
	if (!round->knows_definitions)
	{
		rc_round_catch_up_hook(round, table);
		begin_phase(round, definitions, "layout");
		rc_xact_commit(round->writer, InvalidXLogRecPtr, 0);
	}

	begin_phase(round, round->knows_definitions ? NULL : definitions, "types");
	commit_table(round, definitions, load_rows(round, table, false));
	end_copy(round, caller);
	rc_remote_query(round->connection, "ROLLBACK TO copy; RELEASE copy", 0);
}

/* Copy one range of a table into its stages, in a loader. Its leader answers for the table. */
void
rc_copy_range(RcRound *round, RcSubscribedTable *table, int range, int ranges)
{
	RcWriter *writer = rc_round_create_writer(round);

	rc_transaction_begin();
	round->options = rc_query_value("SELECT $1::text[] || ARRAY['range', $2]", round->options, psprintf("%d/%d", range, ranges));
	rc_transaction_commit();

	rc_xact_begin(writer, &round->subscription->source_uuid);
	(void) load_rows(round, table, true);
	rc_xact_commit(writer, InvalidXLogRecPtr, 0);
}

static bool
can_stage(const RcRound *round)
{
	return rc_text_to_bool(rc_query_value("SELECT repcoord.can_stage($1::uuid, $2::oid)", round->subscription->id_text,
										  rc_oid_to_text(round->copying->source_id)));
}

/* Returns the number of rows, or -1 if no loader could be started. */
static int64
fill_stages(RcRound *round, int ranges)
{
	const RcCopyStatus *copies = round->status->copies;
	int64 rows = 0;

	/* A range keeps its place in the status, so each has its own. */
	for (int range = 0; range < ranges; range++)
	{
		while (!rc_loader_start(round, round->copying, range, ranges))
		{
			if (rc_loaders_running() == 0)
				return -1;
			rc_loaders_await(rc_loaders_running() - 1);
		}
	}
	rc_loaders_await(0);

	for (int slot = 1; slot <= ranges; slot++)
	{
		if (!copies[slot].committed)
			ereport(ERROR,
					errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("the copy of a range of table %s has failed", round->copying->source_name),
					errdetail("It will be tried again in one piece."));
		rows += copies[slot].rows;
	}
	return rows;
}

/*
 * Have loaders copy a table in ranges, and make it ready. Returns false if it has to be copied
 * whole.
 */
bool
rc_copy_table_in_ranges(RcRound *round, RcSubscribedTable *table, int ranges)
{
	MemoryContext caller = begin_copy(round, table);
	const char *definitions = fetch_definition(round, table);
	int64 rows = -1;
	bool staged;

	/* The table has no rows that the new types would have to suit. */
	begin_phase(round, definitions, "layout");
	staged = can_stage(round);
	if (staged)
	{
		rc_replay_for_copy(round->subscription, definitions, "types");
		rc_stages_create(table->target);
	}
	rc_xact_commit(round->writer, InvalidXLogRecPtr, 0);

	if (staged)
	{
		rc_xact_begin(round->writer, &round->subscription->source_uuid);
		rc_stages_lock(table->target);
		rows = can_stage(round) ? fill_stages(round, ranges) : -1;
		if (rows >= 0)
		{
			rc_stages_swap_in(table->target);
			commit_table(round, definitions, rows);
		}
		else
			rc_xact_commit(round->writer, InvalidXLogRecPtr, 0);
		rc_loaders_clear(round);
	}
	end_copy(round, caller);
	return rows >= 0;
}
