/*-------------------------------------------------------------------------
 *
 * tally.c
 *	  Counting, logging and announcing conflicts.
 *
 * A conflict that the stream gets past is counted when its transaction commits. One
 * that holds the stream is counted at once, with all before it, and its place is
 * remembered so that no retry counts any of them again.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "commands/async.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "apply/tally.h"
#include "catalog/policy.h"
#include "conflict/counters.h"

#define LOG_WINDOW_MS		 10000
#define LOG_LINES_PER_WINDOW 10

typedef struct Tally
{
	Oid relid;
	char *table_name;
	int64 counts[RC_CONFLICT_KINDS];
} Tally;

static bool
already_counted(const RcWriter *writer)
{
	if (writer->change.commit_lsn != writer->counted.commit_lsn)
		return writer->change.commit_lsn < writer->counted.commit_lsn;
	return writer->change.ordinal <= writer->counted.ordinal;
}

/* Note a conflict of the change at hand, unless an earlier try at it has been counted. */
void
rc_tally_add(RcWriter *writer, Oid relid, RcConflictKind kind)
{
	Tally *tally = NULL;
	ListCell *cell;

	if (already_counted(writer))
		return;

	foreach(cell, writer->tallies)
	{
		if (((Tally *) lfirst(cell))->relid == relid)
			tally = lfirst(cell);
	}
	if (tally == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(writer->context);
		char *name = get_rel_name(relid);

		tally = palloc0(sizeof(Tally));
		tally->relid = relid;
		tally->table_name =
			name != NULL ? quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)), name)
						 : "(dropped)";
		writer->tallies = lappend(writer->tallies, tally);
		MemoryContextSwitchTo(caller);
	}
	tally->counts[kind]++;
}

/*
 * Send a NOTIFY for each table and kind of conflict. Call in a transaction that is about to
 * commit.
 */
void
rc_tally_announce(const RcWriter *writer)
{
	ListCell *cell;

	foreach(cell, writer->tallies)
	{
		const Tally *tally = lfirst(cell);

		for (int kind = 0; kind < RC_CONFLICT_KINDS; kind++)
		{
			StringInfoData payload;

			if (tally->counts[kind] == 0)
				continue;
			initStringInfo(&payload);
			appendStringInfoString(&payload, "{\"subscription\": ");
			escape_json(&payload, writer->subscription->name);
			appendStringInfoString(&payload, ", \"table\": ");
			escape_json(&payload, tally->table_name);
			appendStringInfo(&payload, ", \"kind\": \"%s\", \"count\": " INT64_FORMAT "}",
							 rc_conflict_kind_name(kind), tally->counts[kind]);
			Async_Notify("repcoord", payload.data);
			pfree(payload.data);
		}
	}
}

/* The log gets no row data: that is for those who may read repcoord.conflicts. */
static void
log_conflicts(const RcWriter *writer, const Tally *tally, RcConflictKind kind)
{
	RcLogBudget *budget = writer->log_budget;
	TimestampTz now = GetCurrentTimestamp();

	if (TimestampDifferenceExceeds(budget->window_start, now, LOG_WINDOW_MS))
	{
		budget->window_start = now;
		budget->lines = 0;
	}
	if (budget->lines == LOG_LINES_PER_WINDOW)
	{
		budget->unlogged += tally->counts[kind];
		return;
	}

	ereport(LOG,
			errmsg("repcoord subscription \"%s\" met conflict %s on table %s (%lld)",
				   writer->subscription->name, rc_conflict_kind_name(kind), tally->table_name,
				   (long long) tally->counts[kind]),
			budget->unlogged > 0
				? errdetail("%lld more conflicts were not logged.", (long long) budget->unlogged)
				: 0,
			errhidecontext(true));
	budget->lines++;
	budget->unlogged = 0;
}

/* Add the conflicts that have been noted to the shared counters, and log them. */
void
rc_tally_count(RcWriter *writer)
{
	ListCell *cell;

	foreach(cell, writer->tallies)
	{
		const Tally *tally = lfirst(cell);

		for (int kind = 0; kind < RC_CONFLICT_KINDS; kind++)
		{
			if (tally->counts[kind] == 0)
				continue;
			rc_counters_add(&writer->subscription->id, tally->relid, kind, tally->counts[kind]);
			log_conflicts(writer, tally, kind);
		}
	}
}

/*
 * Count a conflict that holds the stream, and all before it. The caller goes on to raise an
 * error, and its worker to announce the tallies.
 */
void
rc_tally_hold(RcWriter *writer, Oid relid, RcConflictKind kind)
{
	rc_tally_add(writer, relid, kind);
	rc_tally_count(writer);
	if (!already_counted(writer))
		writer->counted = writer->change;
	writer->holding = true;
}
