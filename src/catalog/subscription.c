/*-------------------------------------------------------------------------
 *
 * subscription.c
 *	  Subscriptions, their tables, and what is left to clean up after them.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_extension.h"
#include "commands/extension.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/errors.h"
#include "base/principal.h"
#include "base/query.h"
#include "catalog/installed.h"
#include "catalog/subscription.h"

#define SELECT_SUBSCRIPTIONS \
	"SELECT id, name, s.owner::oid, enabled, ddl, resumes, source, source_uuid, source_seal, dsn, " \
	"slot_name, start_lsn, skip_lsn, sets, options, may_rejoin, worker_outdated " \
	"FROM repcoord.subscription_detail s JOIN repcoord.connection USING (id)"

#define SELECT_TABLES \
	"SELECT source_id, source_name, target::oid, state = 'ready', state = 'ready' AND behind, signature, " \
	"state = 'reconciling', " \
	"sync_lsn, synced_at, scope_column, scope_value, published, failures, retry_at, " \
	"conflicts_counted, size, replicates_deletes, rejoining, keeps_extra, " \
	"state <> 'ready' AND repcoord.is_sole_writer(t) " \
	"FROM repcoord.subscribed_table t WHERE subscription = $1::uuid"

#define WHERE_TABLE " WHERE subscription = $1::uuid AND source_id = $2::oid"

static RcSubscription *
read_subscription(char **field)
{
	RcSubscription *subscription = palloc(sizeof(RcSubscription));

	subscription->id_text = *field++;
	subscription->id = rc_text_to_uuid(subscription->id_text);
	subscription->name = *field++;
	subscription->owner = rc_text_to_oid(*field++);
	subscription->enabled = rc_text_to_bool(*field++);
	subscription->ddl = rc_text_to_bool(*field++);
	subscription->resumes = pg_strtoint64(*field++);
	subscription->source = *field++;
	subscription->source_uuid = rc_text_to_uuid(*field++);
	subscription->source_seal = *field++;
	subscription->dsn = *field++;
	subscription->slot_name = *field++;
	subscription->start_lsn = rc_text_to_lsn(*field++);
	subscription->skip_lsn = rc_text_to_lsn(*field++);
	subscription->sets = *field++;
	subscription->options = *field++;
	subscription->may_rejoin = rc_text_to_bool(*field++);
	subscription->worker_outdated = rc_text_to_bool(*field);
	return subscription;
}

List *
rc_subscriptions_load(void)
{
	List *subscriptions = NIL;
	ListCell *cell;
	List *rows = rc_query_rows(SELECT_SUBSCRIPTIONS " ORDER BY name");

	foreach(cell, rows)
		subscriptions = lappend(subscriptions, read_subscription(lfirst(cell)));
	return subscriptions;
}

/* NULL if the subscription, or the extension, is gone. */
RcSubscription *
rc_subscription_load(const pg_uuid_t *id)
{
	List *rows = NIL;

	if (rc_catalog_lock())
		rows = rc_query_rows(SELECT_SUBSCRIPTIONS " WHERE id = $1::uuid", rc_uuid_to_text(id));
	return rows != NIL ? read_subscription(linitial(rows)) : NULL;
}

/* Roles change without a word to us, so this precedes whatever is done on the owner's behalf. */
void
rc_subscription_check_owner(const RcSubscription *subscription)
{
	const char *problem = rc_owner_problem(subscription->owner);

	if (problem != NULL)
		ereport(ERROR,
				errcode(RC_ERRCODE_STOP),
				errmsg_internal("%s", problem),
				errhint("Grant it " RC_ADMIN_ROLE " and call repcoord.resume(), or call repcoord.reassign_owned()."));
}

/* Load it in a process that from here on works for its owner. */
RcSubscription *
rc_subscription_serve(const pg_uuid_t *id)
{
	RcSubscription *subscription = rc_subscription_load(id);

	if (subscription != NULL)
		(void) rc_principal_set(subscription->owner);
	return subscription;
}

static RcSubscribedTable *
read_table(char **field)
{
	RcSubscribedTable *table = palloc(sizeof(RcSubscribedTable));

	table->source_id = rc_text_to_oid(*field++);
	table->source_name = *field++;
	table->target = rc_text_to_oid(*field++);
	table->ready = rc_text_to_bool(*field++);
	table->behind = rc_text_to_bool(*field++);
	table->signature = *field++;
	table->reconciling = rc_text_to_bool(*field++);
	table->sync_lsn = rc_text_to_lsn(*field++);
	table->synced_at = rc_text_to_timestamp(*field++);
	table->scope_column = *field++;
	table->scope_value = *field++;
	table->published = rc_text_to_bool(*field++);
	table->failures = pg_strtoint32(*field++);
	table->retry_at = rc_text_to_timestamp(*field++);
	table->conflicts_counted = pg_strtoint64(*field++);
	table->size = pg_strtoint64(*field++);
	table->replicates_deletes = rc_text_to_bool(*field++);
	table->rejoining = rc_text_to_bool(*field++);
	table->keeps_extra = rc_text_to_bool(*field++);
	table->sole_writer = rc_text_to_bool(*field);
	return table;
}

/* Tables that have failed come last, so that they cannot starve the others. */
List *
rc_tables_load(const RcSubscription *subscription)
{
	List *tables = NIL;
	ListCell *cell;
	List *rows = rc_query_rows(SELECT_TABLES " ORDER BY failures, source_name", subscription->id_text);

	foreach(cell, rows)
		tables = lappend(tables, read_table(lfirst(cell)));
	return tables;
}

RcSubscribedTable *
rc_table_load(const RcSubscription *subscription, Oid source_id)
{
	List *rows = rc_query_rows(SELECT_TABLES " AND source_id = $2::oid", subscription->id_text,
							   rc_oid_to_text(source_id));

	return rows != NIL ? read_table(linitial(rows)) : NULL;
}

/* Call in the transaction that holds the copied rows. */
void
rc_table_set_ready(const RcSubscription *subscription, const RcSubscribedTable *table,
				   XLogRecPtr sync_lsn, int64 rows, bool behind)
{
	const char *sql = "UPDATE repcoord.subscribed_table SET state = 'ready', sync_lsn = $3::pg_lsn, "
					  "synced_at = clock_timestamp(), rows_copied = $4::bigint, error = NULL, "
					  "failures = 0, retry_at = NULL, conflicts_counted = 0, rejoining = false, behind = $5::boolean" WHERE_TABLE
					  " AND signature = $6 AND target = $7::oid AND state <> 'ready' RETURNING 1";

	if (rc_query_rows(sql, subscription->id_text, rc_oid_to_text(table->source_id), rc_lsn_to_text(sync_lsn),
					  psprintf(INT64_FORMAT, rows), behind ? "true" : "false", table->signature,
					  rc_oid_to_text(table->target)) == NIL)
		ereport(ERROR,
				errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("the rule of table %s changed during its copy", table->source_name));
}

/* A copy from after our position has missed nothing. One from before the slot's cannot catch up. */
void
rc_tables_check_behind(const RcSubscription *subscription, XLogRecPtr slot_lsn, XLogRecPtr position)
{
	const char *sql = "UPDATE repcoord.subscribed_table SET behind = false, "
					  "state = CASE WHEN sync_lsn < $2::pg_lsn THEN 'reconciling' ELSE state END "
					  "WHERE subscription = $1::uuid AND behind "
					  "AND (sync_lsn < $2::pg_lsn OR sync_lsn >= $3::pg_lsn)";

	rc_query_rows(sql, subscription->id_text, rc_lsn_to_text(slot_lsn), rc_lsn_to_text(position));
}

/* The origin is further on already, so a table that is behind keeps its own position. */
void
rc_table_advance(const RcSubscription *subscription, const RcSubscribedTable *table, XLogRecPtr lsn, bool behind)
{
	const char *sql = "UPDATE repcoord.subscribed_table SET sync_lsn = greatest(sync_lsn, $3::pg_lsn), "
					  "behind = $4::boolean" WHERE_TABLE;

	rc_query_rows(sql, subscription->id_text, rc_oid_to_text(table->source_id), rc_lsn_to_text(lsn),
				  behind ? "true" : "false");
}

void
rc_table_set_failed(const RcSubscription *subscription, const RcSubscribedTable *table,
					const char *error, int delay_ms)
{
	const char *sql = "UPDATE repcoord.subscribed_table SET error = $3, failures = failures + 1, "
					  "retry_at = clock_timestamp() + $4::interval, "
					  "conflicts_counted = $5::bigint" WHERE_TABLE;

	rc_query_rows(sql, subscription->id_text, rc_oid_to_text(table->source_id), error,
				  psprintf("%d ms", delay_ms), psprintf(INT64_FORMAT, table->conflicts_counted));
}

/* The stream has had to leave out a change, so the table must be read again. */
void
rc_table_set_gap(const RcSubscription *subscription, RcSubscribedTable *table)
{
	const char *sql = "UPDATE repcoord.subscribed_table SET state = 'reconciling'" WHERE_TABLE;

	rc_query_rows(sql, subscription->id_text, rc_oid_to_text(table->source_id));
	table->ready = false;
}
