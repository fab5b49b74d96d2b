/*-------------------------------------------------------------------------
 *
 * copy.c
 *	  Copying the tables of a round that are not ready.
 *
 * A copy reads the source at the snapshot of a new slot, which begins no earlier
 * than our position. Each table's rows commit together with that slot's start, and
 * the stream then passes over the table's changes up to there:
 *
 * 	position      a's copy       b's copy
 * 	   |-------------|--------------|------------>
 * 	a:    passed over    applied       applied
 * 	b:    passed over    passed over   applied
 *
 * So a table is ready with all of its rows or not at all, whenever we are stopped.
 * Where a copy cannot stand in for those changes, history.c replays them first.
 * Once any table is ready, copier.c does the copying, so that its stream goes on.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/process.h"
#include "base/query.h"
#include "base/settings.h"
#include "catalog/subscribed.h"
#include "remote/connection.h"
#include "subscribe/copy/copy.h"
#include "subscribe/copy/history.h"
#include "subscribe/copy/leader.h"
#include "subscribe/copy/load.h"
#include "subscribe/copy/table.h"
#include "subscribe/source.h"

#define START_POLL_MS 2

static bool
is_pending(const RcSubscribedTable *table)
{
	return table->published && !rc_table_is_copied(table);
}

/* Return when the first table that is not ready is due for its copy, or DT_NOEND. */
TimestampTz
rc_round_next_copy(const RcRound *round)
{
	TimestampTz due = DT_NOEND;
	ListCell *cell;

	foreach(cell, round->tables)
	{
		if (is_pending(lfirst(cell)))
			due = Min(due, ((RcSubscribedTable *) lfirst(cell))->retry_at);
	}
	return due;
}

/* Return the first table whose copy is due now, or NULL. */
RcSubscribedTable *
rc_round_first_due(const RcRound *round)
{
	ListCell *cell;

	foreach(cell, round->tables)
	{
		if (is_pending(lfirst(cell)) && ((RcSubscribedTable *) lfirst(cell))->retry_at <= GetCurrentTimestamp())
			return lfirst(cell);
	}
	return NULL;
}

/*
 * Is a table's rule on the source still the one that we know of? Only the apply worker may act
 * on a changed rule, so a copy worker leaves such tables.
 */
bool
rc_round_rule_is_current(RcRound *round, const RcSubscribedTable *table)
{
	const char *signature;

	if (!rc_round_leaves_behind(round))
		return true;
	signature = rc_query_first(rc_remote_query(
		round->connection,
		psprintf("SELECT repcoord.signature(%s, '%u')", quote_literal_cstr(round->subscription->sets), table->source_id),
		0));
	return signature != NULL && strcmp(signature, table->signature) == 0;
}

/* A loader has no origin, so it takes only tables whose rows go no further and meet no others. */
static bool
suits_loader(const RcSubscribedTable *table)
{
	return rc_max_copy_workers > 1 && rc_load_suits_bulk(table);
}

static int
count_ranges(const RcSubscribedTable *table)
{
	return (int) Min(table->size / 1024 / rc_min_copy_range_size, rc_max_copy_workers);
}

/*
 * Copy every table that is due, at the round's snapshot. The largest get all the loaders, one
 * table after another, and other large ones a loader each. Our own failure would end the
 * loaders, so we take what is left, and what has failed before, only when they are done.
 */
void
rc_round_copy_due(RcRound *round)
{
	TimestampTz now = GetCurrentTimestamp();
	List *due = NIL;
	List *fresh = NIL;
	List *large = NIL;
	List *rest = NIL;
	ListCell *cell;

	foreach(cell, round->tables)
	{
		RcSubscribedTable *table = lfirst(cell);

		if (!is_pending(table) || table->retry_at > now || table->resume_lsn > round->snapshot_lsn ||
			!rc_round_rule_is_current(round, table))
			continue;
		due = lappend(due, table);
		if (table->failures == 0)
			fresh = lappend(fresh, table);
	}
	rc_round_replay(round, fresh);

	foreach(cell, due)
	{
		RcSubscribedTable *table = lfirst(cell);
		int ranges;

		if (!suits_loader(table))
			rest = lappend(rest, table);
		else if ((ranges = count_ranges(table)) < 2 || !rc_copy_table_in_ranges(round, table, ranges))
			large = lappend(large, table);
	}

	foreach(cell, large)
	{
		bool started = false;

		/* With no worker slot free, one of our own may come free. */
		for (int room = list_length(large) > 1 ? rc_max_copy_workers : 0; room > 0 && !started;
			 room = rc_loaders_running())
		{
			rc_loaders_await(room - 1);
			started = rc_loader_start(round, lfirst(cell), 0, 1);
		}
		if (!started)
			rc_copy_table(round, lfirst(cell));
	}
	rc_loaders_await(0);

	foreach(cell, rest)
	{
		rc_round_replay(round, list_make1(lfirst(cell)));
		rc_copy_table(round, lfirst(cell));
	}
}

static bool
any_is_ready(const RcRound *round)
{
	ListCell *cell;

	foreach(cell, round->tables)
	{
		if (rc_table_is_copied(lfirst(cell)) && ((RcSubscribedTable *) lfirst(cell))->published)
			return true;
	}
	return false;
}

/* Start a copy worker. Returns false if no worker slot is free. */
static bool
start_copier(RcRound *round)
{
	BackgroundWorkerHandle *handle;

	round->status->held_lsn = round->position;
	handle = rc_process_start("copy", round->subscription->name, MyDatabaseId, &round->subscription->id,
							  sizeof(pg_uuid_t));
	if (handle == NULL)
		return false;

	while (round->status->copier_pid == 0 && rc_process_running(&handle))
		rc_process_sleep(START_POLL_MS);
	if (handle != NULL)
		pfree(handle);
	round->has_copier = true;
	return true;
}

/* For a new worker's first copy: has the hub's schema stayed as it was when it set us up? */
static bool
source_is_unchanged(RcRound *round)
{
	const char *then;
	const char *now;

	rc_transaction_begin();
	then = rc_query_value("SELECT digest FROM repcoord.object_listing WHERE (subscription, start_lsn) = ($1::uuid, $2::pg_lsn)",
						  round->subscription->id_text, rc_lsn_to_text(round->snapshot_lsn));
	rc_transaction_commit();
	now = then != NULL ? rc_query_first(rc_remote_query(round->connection, "SELECT repcoord.catalog_digest()", 0)) : NULL;
	return now != NULL && strcmp(then, now) == 0;
}

/* Copy what is due, or start a copy worker for it. Returns false if the round has to start over. */
bool
rc_round_copy(RcRound *round)
{
	if (round->snapshot_lsn == InvalidXLogRecPtr && !round->has_copier && rc_round_first_due(round) != NULL &&
		!(any_is_ready(round) && start_copier(round)))
	{
		rc_round_report(round, RC_STREAM_COPYING,
						"waiting for the transactions that are running on the source");
		rc_round_take_snapshot(round);
		rc_round_refresh(round);
	}
	if (round->snapshot_lsn == InvalidXLogRecPtr)
		return true;

	/* The snapshot may hold commits from after a pause. */
	if (rc_round_is_outdated(round))
		return false;

	rc_round_report(round, RC_STREAM_COPYING, NULL);
	round->knows_definitions = source_is_unchanged(round);
	rc_round_copy_due(round);
	rc_remote_query(round->connection, "COMMIT", 0);
	round->snapshot_lsn = InvalidXLogRecPtr;
	round->snapshot_name = NULL;
	rc_transaction_begin();
	round->tables = rc_tables_load(round->subscription);
	rc_transaction_commit();
	return true;
}
