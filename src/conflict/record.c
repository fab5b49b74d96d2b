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

#define CONFLICT_NATTS	17
#define CONFLICT_CHANGE (CONFLICT_NATTS - 1)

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

typedef struct Fields
{
	Datum values[CONFLICT_NATTS];
	bool nulls[CONFLICT_NATTS];
	int count;
} Fields;

static void
add(Fields *fields, Datum value, bool present)
{
	fields->values[fields->count] = value;
	fields->nulls[fields->count++] = !present;
}

static void
add_pointer(Fields *fields, const void *pointer)
{
	add(fields, PointerGetDatum(pointer), pointer != NULL);
}

static void
add_text(Fields *fields, const char *string)
{
	add_pointer(fields, string != NULL ? cstring_to_text(string) : NULL);
}

static void
add_time(Fields *fields, TimestampTz time)
{
	add(fields, TimestampTzGetDatum(time), time != 0);
}

/* Put a conflict on record. Returns its id. */
int64
rc_conflict_insert(const RcSubscription *subscription, const RcSubscribedTable *table,
				   const RcConflictRecord *record)
{
	int64 id = nextval_internal(rc_catalog_relid("conflict_id_seq"), false);
	Fields fields = {0};

	add(&fields, Int64GetDatum(id), true);
	add_time(&fields, GetCurrentTimestamp());
	add_pointer(&fields, &subscription->id);
	add_text(&fields, subscription->name);
	add(&fields, ObjectIdGetDatum(table->source_id), true);
	add_text(&fields, table->source_name);
	add(&fields, ObjectIdGetDatum(table->target), true);
	add_text(&fields, rc_conflict_kind_name(record->kind));
	add_text(&fields, record->resolution);
	add_pointer(&fields, record->key);
	add_pointer(&fields, record->local_row);
	add_pointer(&fields, record->remote_row);
	add_time(&fields, record->local_time);
	add_time(&fields, record->remote_version.time);
	add_pointer(&fields, &record->remote_version.author);
	add_text(&fields, record->error);
	add_pointer(&fields, record->change);
	rc_access_insert("conflict", fields.count, fields.values, fields.nulls, true);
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
		PointerGetDatum(&subscription->id), ObjectIdGetDatum(table->source_id), PointerGetDatum(key),
		Int64GetDatum(id), CStringGetTextDatum(rc_conflict_kind_name(kind))};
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
