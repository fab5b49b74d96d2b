/*-------------------------------------------------------------------------
 *
 * subscribed.c
 *	  Subscribed tables, and the changes of state that workers make.
 *
 * catalog/40_table_state.sql owns those changes.  These are its calls, for C.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "base/errors.h"
#include "base/query.h"
#include "catalog/subscribed.h"

#define SELECT_TABLES \
	"SELECT *, target::oid AS target_id, state <> 'ready' AND repcoord.is_sole_writer(t) AS sole_writer, " \
	"CASE WHEN state <> 'ready' AND repcoord.needs_history(t) THEN resume_lsn END AS history_lsn, " \
	"array_to_string(partitions, ',') AS partition_list " \
	"FROM repcoord.subscribed_table t WHERE subscription = $1::uuid"

static RcSyncState
read_state(const RcRecord *row)
{
	if (strcmp(rc_field(row, "state"), "ready") == 0)
		return rc_text_to_bool(rc_field(row, "behind")) ? RC_SYNC_BEHIND : RC_SYNC_READY;
	return strcmp(rc_field(row, "state"), "waiting") == 0 ? RC_SYNC_WAITING : RC_SYNC_RECONCILING;
}

/* An error is stored with its code in brackets in front. */
static bool
blames_row(const char *error)
{
	return error != NULL && strlen(error) > 6 && rc_error_blames_row(MAKE_SQLSTATE(error[1], error[2], error[3], error[4], error[5]));
}

static RcSubscribedTable *
read_table(const RcRecord *row)
{
	RcSubscribedTable *table = palloc(sizeof(RcSubscribedTable));

	*table = (RcSubscribedTable){
		.source_id = rc_text_to_oid(rc_field(row, "source_id")),
		.source_name = rc_field(row, "source_name"),
		.target = rc_text_to_oid(rc_field(row, "target_id")),
		.state = read_state(row),
		.signature = rc_field(row, "signature"),
		.sync_lsn = rc_text_to_lsn(rc_field(row, "sync_lsn")),
		.synced_at = rc_text_to_timestamp(rc_field(row, "synced_at")),
		.scope_column = rc_field(row, "scope_column"),
		.scope_value = rc_field(row, "scope_value"),
		.edits_only = rc_text_to_bool(rc_field(row, "edits_only")),
		.filtered = rc_text_to_bool(rc_field(row, "filtered")),
		.heard = rc_text_to_bool(rc_field(row, "heard")),
		.resume_lsn = rc_text_to_lsn(rc_field(row, "history_lsn")),
		.partitions = rc_field(row, "partition_list"),
		.published = rc_text_to_bool(rc_field(row, "published")),
		.failures = pg_strtoint32(rc_field(row, "failures")),
		.failed_at_row = blames_row(rc_field(row, "error")),
		.retry_at = rc_text_to_timestamp(rc_field(row, "retry_at")),
		.conflicts_counted = pg_strtoint64(rc_field(row, "conflicts_counted")),
		.size = pg_strtoint64(rc_field(row, "size")),
		.replicates_deletes = rc_text_to_bool(rc_field(row, "replicates_deletes")),
		.rejoining = rc_text_to_bool(rc_field(row, "rejoining")),
		.keeps_extra = rc_text_to_bool(rc_field(row, "keeps_extra")),
		.sole_writer = rc_text_to_bool(rc_field(row, "sole_writer")),
	};
	return table;
}

/* A subscription's tables.  Those that have failed come last, so that they cannot starve the others, and parents first. */
List *
rc_tables_load(const RcSubscription *subscription)
{
	List *tables = NIL;
	ListCell *cell;

	foreach(cell, rc_query_records(SELECT_TABLES " ORDER BY failures, CASE WHEN state <> 'ready' THEN repcoord.reference_depth(target) END, source_name", subscription->id_text))
		tables = lappend(tables, read_table(lfirst(cell)));
	return tables;
}

/* One of them, by its OID on the source, or NULL. */
RcSubscribedTable *
rc_table_load(const RcSubscription *subscription, Oid source_id)
{
	List *rows = rc_query_records(SELECT_TABLES " AND source_id = $2::oid", subscription->id_text, rc_oid_to_text(source_id));

	return rows != NIL ? read_table(linitial(rows)) : NULL;
}

/* Record that a table is copied as of "sync_lsn".  Call in the transaction that holds the rows. */
void
rc_table_set_ready(const RcSubscription *subscription, const RcSubscribedTable *table, XLogRecPtr sync_lsn, int64 rows,
				   bool behind)
{
	const char *sql = "SELECT repcoord.finish_copy($1::uuid, $2::oid, $3, $4::oid, $5::pg_lsn, $6::bigint, $7::boolean)";

	Assert(!rc_table_is_copied(table) && sync_lsn != InvalidXLogRecPtr);
	if (rc_query_value(sql, subscription->id_text, rc_oid_to_text(table->source_id), table->signature,
					   rc_oid_to_text(table->target), rc_lsn_to_text(sync_lsn), rc_int_to_text(rows),
					   behind ? "true" : "false") == NULL)
		ereport(ERROR,
				errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("the rule of table %s changed during its copy", table->source_name));
}

/* Settle the tables that are behind, and need no stretch of the stream again or cannot have it. */
void
rc_tables_check_behind(const RcSubscription *subscription, XLogRecPtr slot_lsn, XLogRecPtr position)
{
	rc_query_rows("SELECT repcoord.check_behind($1::uuid, $2::pg_lsn, $3::pg_lsn)", subscription->id_text,
				  rc_lsn_to_text(slot_lsn), rc_lsn_to_text(position));
}

/* Record why a table's copy has failed, and when to try again. */
void
rc_table_set_failed(const RcSubscription *subscription, const RcSubscribedTable *table, const char *error, int delay_ms)
{
	rc_query_rows("SELECT repcoord.fail_copy($1::uuid, $2::oid, $3, $4::interval, $5::bigint)", subscription->id_text,
				  rc_oid_to_text(table->source_id), error, psprintf("%d ms", delay_ms),
				  rc_int_to_text(table->conflicts_counted));
}

/* Record that a table that was behind, or is due for a copy, has every commit before "lsn". */
void
rc_table_advance(const RcSubscription *subscription, const RcSubscribedTable *table, XLogRecPtr lsn, bool behind)
{
	if (rc_query_value("SELECT repcoord.advance_table($1::uuid, $2::oid, $3::pg_lsn, $4::boolean)", subscription->id_text,
					   rc_oid_to_text(table->source_id), rc_lsn_to_text(lsn), behind ? "true" : "false") == NULL &&
		!rc_table_is_copied(table))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE), errmsg("the rule of table %s changed during its copy", table->source_name));
}

/* Have a table, or one partition of its source's, read again, as that commit has had to leave something out. */
void
rc_table_set_gap(const RcSubscription *subscription, const RcSubscribedTable *table, Oid partition, XLogRecPtr commit_lsn)
{
	rc_query_rows("SELECT repcoord.reconcile_table($1::uuid, $2::oid, $3::pg_lsn, $4::oid)", subscription->id_text,
				  rc_oid_to_text(table->source_id), rc_lsn_to_text(commit_lsn), OidIsValid(partition) ? rc_oid_to_text(partition) : NULL);
}

/* The one of those tables that has this target, or NULL. */
RcSubscribedTable *
rc_table_with_target(List *tables, Oid target)
{
	ListCell *cell;

	foreach(cell, tables)
	{
		if (((RcSubscribedTable *) lfirst(cell))->target == target)
			return lfirst(cell);
	}
	return NULL;
}
