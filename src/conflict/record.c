/*-------------------------------------------------------------------------
 *
 * record.c
 *	  The record of conflicts, and the parked changes among them.
 *
 * repcoord.parked_key lists the keys that parked changes touch, so that a later change
 * to one of them can be queued behind it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "commands/sequence.h"
#include "common/hashfn.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/query.h"
#include "catalog/access.h"
#include "catalog/installed.h"
#include "conflict/record.h"

/* The columns of repcoord.conflict. */
enum
{
	CONFLICT_ID,
	CONFLICT_DETECTED_AT,
	CONFLICT_SUBSCRIPTION,
	CONFLICT_SUBSCRIPTION_NAME,
	CONFLICT_SOURCE_ID,
	CONFLICT_SOURCE_NAME,
	CONFLICT_TARGET,
	CONFLICT_KIND,
	CONFLICT_RESOLUTION,
	CONFLICT_KEY,
	CONFLICT_LOCAL_ROW,
	CONFLICT_REMOTE_ROW,
	CONFLICT_LOCAL_COMMITTED_AT,
	CONFLICT_REMOTE_COMMITTED_AT,
	CONFLICT_AUTHOR,
	CONFLICT_ERROR,
	CONFLICT_CHANGE,
	CONFLICT_NATTS,
};

/* The columns of repcoord.parked_key. */
enum
{
	PARKED_SUBSCRIPTION,
	PARKED_SOURCE_ID,
	PARKED_KEY,
	PARKED_CONFLICT,
	PARKED_KIND,
	PARKED_NATTS,
};

/* Put a conflict on record.  Returns its id. */
int64
rc_conflict_insert(const RcSubscription *subscription, const RcSubscribedTable *table,
				   const RcConflictRecord *record)
{
	int64 id = nextval_internal(rc_catalog_relid("conflict_id_seq"), false);
	Datum values[CONFLICT_NATTS] = {
		[CONFLICT_ID] = Int64GetDatum(id),
		[CONFLICT_DETECTED_AT] = TimestampTzGetDatum(GetCurrentTimestamp()),
		[CONFLICT_SUBSCRIPTION] = PointerGetDatum(&subscription->id),
		[CONFLICT_SUBSCRIPTION_NAME] = CStringGetTextDatum(subscription->name),
		[CONFLICT_SOURCE_ID] = ObjectIdGetDatum(table->source_id),
		[CONFLICT_SOURCE_NAME] = CStringGetTextDatum(table->source_name),
		[CONFLICT_TARGET] = ObjectIdGetDatum(table->target),
		[CONFLICT_KIND] = CStringGetTextDatum(rc_conflict_kind_name(record->kind)),
		[CONFLICT_RESOLUTION] = CStringGetTextDatum(record->resolution),
		[CONFLICT_KEY] = PointerGetDatum(record->key),
		[CONFLICT_LOCAL_ROW] = PointerGetDatum(record->local_row),
		[CONFLICT_REMOTE_ROW] = PointerGetDatum(record->remote_row),
		[CONFLICT_LOCAL_COMMITTED_AT] = TimestampTzGetDatum(record->local_time),
		[CONFLICT_REMOTE_COMMITTED_AT] = TimestampTzGetDatum(record->remote_version.time),
		[CONFLICT_AUTHOR] = PointerGetDatum(&record->remote_version.author),
		[CONFLICT_ERROR] = record->error != NULL ? CStringGetTextDatum(record->error) : (Datum) 0,
		[CONFLICT_CHANGE] = PointerGetDatum(record->change),
	};
	bool nulls[CONFLICT_NATTS] = {
		[CONFLICT_KEY] = record->key == NULL,
		[CONFLICT_LOCAL_ROW] = record->local_row == NULL,
		[CONFLICT_REMOTE_ROW] = record->remote_row == NULL,
		[CONFLICT_LOCAL_COMMITTED_AT] = record->local_time == 0,
		[CONFLICT_REMOTE_COMMITTED_AT] = record->remote_version.time == 0,
		[CONFLICT_ERROR] = record->error == NULL,
		[CONFLICT_CHANGE] = record->change == NULL,
	};

	/* A change that is parked can be applied later only from what is stored here. */
	Assert(record->change != NULL || strcmp(record->resolution, rc_action_name(RC_ACTION_PARK)) != 0);
	rc_access_insert("conflict", CONFLICT_NATTS, values, nulls, true);
	return id;
}

/*
 * Lock a subscription's parked changes, until the transaction ends. An apply worker shares this
 * lock for each local transaction. Whoever writes a subscription's rows by hand takes it alone,
 * and so falls between two of them.
 */
void
rc_parked_lock(const pg_uuid_t *subscription, bool exclusive)
{
	LockDatabaseObject(RelationRelationId, hash_bytes(subscription->data, UUID_LEN), PG_INT16_MAX,
					   exclusive ? ExclusiveLock : RowShareLock);
}

/* How many changes the subscription has parked. */
int64
rc_parked_count(const RcSubscription *subscription)
{
	return pg_strtoint64(rc_query_value("SELECT repcoord.parked_count($1::pg_catalog.uuid)",
										subscription->id_text));
}

/* Does the subscription have a parked change of this table? */
bool
rc_parked_any(const RcSubscription *subscription, const RcSubscribedTable *table)
{
	return rc_access_exists("parked_key", 2,
							(Datum[]){PointerGetDatum(&subscription->id),
									  ObjectIdGetDatum(table->source_id)});
}

/* Record that parked change "id" touches a key. */
void
rc_parked_add_key(const RcSubscription *subscription, const RcSubscribedTable *table,
				  const pg_uuid_t *key, int64 id, RcConflictKind kind)
{
	Datum values[PARKED_NATTS] = {
		[PARKED_SUBSCRIPTION] = PointerGetDatum(&subscription->id),
		[PARKED_SOURCE_ID] = ObjectIdGetDatum(table->source_id),
		[PARKED_KEY] = PointerGetDatum(key),
		[PARKED_CONFLICT] = Int64GetDatum(id),
		[PARKED_KIND] = CStringGetTextDatum(rc_conflict_kind_name(kind)),
	};
	bool nulls[PARKED_NATTS] = {false};

	rc_access_insert("parked_key", PARKED_NATTS, values, nulls, true);
}

static RcTableScan
scan_key(const RcSubscription *subscription, const RcSubscribedTable *table, const pg_uuid_t *key)
{
	return rc_access_begin("parked_key", NULL, 3,
						   (Datum[]){PointerGetDatum(&subscription->id), ObjectIdGetDatum(table->source_id),
									 PointerGetDatum(key)});
}

/* The first parked change that touches a key, or 0. */
int64
rc_parked_find(const RcSubscription *subscription, const RcSubscribedTable *table,
			   const pg_uuid_t *key, RcConflictKind *kind)
{
	RcTableScan scan = scan_key(subscription, table, key);
	int64 id = 0;

	if (rc_access_next(&scan))
	{
		Datum name = rc_access_get(&scan, PARKED_KIND, NULL);

		id = DatumGetInt64(rc_access_get(&scan, PARKED_CONFLICT, NULL));
		*kind = rc_conflict_kind_from_name(TextDatumGetCString(name));
	}
	rc_access_end(&scan);
	return id;
}

/* The last parked change that touches a key, or 0. */
int64
rc_parked_find_last(const RcSubscription *subscription, const RcSubscribedTable *table, const pg_uuid_t *key)
{
	RcTableScan scan = scan_key(subscription, table, key);
	int64 id = 0;

	while (rc_access_next(&scan))
		id = Max(id, DatumGetInt64(rc_access_get(&scan, PARKED_CONFLICT, NULL)));
	rc_access_end(&scan);
	return id;
}

/* A parked change as it is stored, or NULL if its record is gone. */
bytea *
rc_parked_change(int64 id)
{
	RcTableScan scan = rc_access_begin("conflict", NULL, 1, (Datum[]){Int64GetDatum(id)});
	bytea *stored = NULL;

	if (rc_access_next(&scan))
		stored = DatumGetByteaPCopy(rc_access_get(&scan, CONFLICT_CHANGE, NULL));
	rc_access_end(&scan);
	return stored;
}

/* Settle all of a table's parked changes, as the source has truncated it. */
void
rc_parked_supersede(const RcSubscription *subscription, const RcSubscribedTable *table)
{
	rc_query_rows("SELECT repcoord.supersede_parked($1::pg_catalog.uuid, $2::pg_catalog.oid)",
				  subscription->id_text, rc_oid_to_text(table->source_id));
}
