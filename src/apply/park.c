/*-------------------------------------------------------------------------
 *
 * park.c
 *	  The keys of parked changes, behind which later changes to those keys wait.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "apply/park.h"
#include "base/errors.h"
#include "base/query.h"
#include "base/settings.h"
#include "conflict/key.h"
#include "conflict/record.h"
#include "wire/stored.h"

/* A truncate is parked under a key of its own, which stands for every key of its table. */
static const pg_uuid_t whole_table = {{0}};

static void
put_value(StringInfo bytes, const RcColumn *column, const RcValue *value)
{
	rc_put_uint(bytes, value->state);
	if (value->state == RC_VALUE_PRESENT && column->form == RC_FORM_INTEGER)
		rc_put_int(bytes, value->integer);
	else if (value->state == RC_VALUE_PRESENT)
		rc_put_bytes(bytes, value->data, value->length);
}

/* The key is taken as it was sent, which needs no target and cannot fail. */
static pg_uuid_t
key_digest(const RcTable *table, const RcValue *values, const RcValue *fallback)
{
	StringInfoData bytes;

	initStringInfo(&bytes);
	for (int i = 0; i < table->ncolumns; i++)
	{
		const RcValue *value = values[i].state == RC_VALUE_UNCHANGED ? &fallback[i] : &values[i];

		if (table->columns[i].is_key)
			put_value(&bytes, &table->columns[i], value);
	}
	return rc_digest(&bytes);
}

/* The digest under which a change is parked whose key has these values: those of a row's "columns", by their places. */
pg_uuid_t
rc_park_digest(const RcTable *table, const RcValue *row, List *columns)
{
	StringInfoData bytes;
	ListCell *cell;

	initStringInfo(&bytes);
	foreach(cell, columns)
		put_value(&bytes, &table->columns[lfirst_int(cell)], &row[lfirst_int(cell)]);
	return rc_digest(&bytes);
}

/* Fills in the one or two keys that a change touches, and returns their number. */
static int
touched_keys(const RcTable *table, const RcChange *change, pg_uuid_t *keys)
{
	const RcValue *first = change->key != NULL ? change->key : change->row;

	keys[0] = first != NULL ? key_digest(table, first, first) : whole_table;
	if (change->key == NULL || change->row == NULL)
		return 1;
	keys[1] = key_digest(table, change->row, change->key);
	return rc_uuid_equal(&keys[0], &keys[1]) ? 1 : 2;
}

/* A row with a version is whole, so it does not wait behind those of its key that the table has refused. */
static void
supersede_versions(RcWriter *writer, RcRemoteRel *remote, const RcChange *change, const pg_uuid_t *key)
{
	RcConflictKind kind;

	if (change->state == NULL || change->state->stamps != NIL || rc_parked_find(writer->subscription, remote->subscribed, key, &kind) == 0)
		return;
	rc_writer_require_commit(writer, "has a change that waits behind a parked one");
	rc_writer_drop_role(writer);
	rc_query_rows("SELECT repcoord.supersede_versions($1::uuid, $2::oid, $3::uuid)", writer->subscription->id_text,
				  rc_oid_to_text(remote->subscribed->source_id), rc_uuid_to_text(key));
	rc_writer_next_command();
}

/* With no key, a row was parked under all the columns that it had then, and new ones come last. */
static int64
find_by_old_row(RcWriter *writer, RcRemoteRel *remote, const RcValue *old, pg_uuid_t *key)
{
	RcTable table = *remote->table;
	RcConflictKind kind;
	int64 id;

	do
	{
		*key = key_digest(&table, old, old);
		id = rc_parked_find(writer->subscription, remote->subscribed, key, &kind);
	} while (id == 0 && table.keyless && --table.ncolumns > 0);
	return id;
}

/*
 * A worker's row may have been parked for lack of what a backfill now brings. Returns the change to
 * try: the insert of the new row in that case, and NULL if the backfill deletes it.
 */
const RcChange *
rc_park_complete(RcWriter *writer, RcRemoteRel *remote, const RcChange *backfill)
{
	pg_uuid_t key;
	int64 id = backfill->key != NULL ? find_by_old_row(writer, remote, backfill->key, &key) : 0;
	RcChange *insert;

	if (id == 0 || rc_stored_change_unpack(rc_parked_change(id)).change.type != RC_MSG_INSERT)
		return backfill;
	rc_writer_require_commit(writer, "has a change that waits behind a parked one");
	rc_writer_drop_role(writer);
	rc_query_rows("SELECT repcoord.supersede_insert($1::bigint, $2::uuid, $3::boolean)", rc_int_to_text(id), rc_uuid_to_text(&key),
				  remote->table->keyless ? "false" : "true");
	rc_writer_next_command();
	if (backfill->row == NULL)
		return NULL;
	insert = palloc(sizeof(RcChange));
	*insert = (RcChange){RC_MSG_INSERT, .row = backfill->row};
	return insert;
}

/* Return the id of the parked change that this one has to wait behind, and its "kind"; or 0. */
int64
rc_park_find_blocker(RcWriter *writer, RcRemoteRel *remote, const RcChange *change, RcConflictKind *kind)
{
	pg_uuid_t keys[2];
	int64 id;

	if (remote->checked_in != writer->transactions)
		remote->has_parked = rc_parked_any(writer->subscription, remote->subscribed);
	remote->checked_in = writer->transactions;
	if (!remote->has_parked)
		return 0;

	id = rc_parked_find(writer->subscription, remote->subscribed, &whole_table, kind);
	for (int i = touched_keys(remote->table, change, keys); i > 0 && id == 0; i--)
	{
		supersede_versions(writer, remote, change, &keys[i - 1]);
		id = rc_parked_find(writer->subscription, remote->subscribed, &keys[i - 1], kind);
	}
	return id;
}

static pg_uuid_t
row_digest(const RcTable *table, const RcValue *values)
{
	StringInfoData bytes;

	initStringInfo(&bytes);
	for (int i = 0; i < table->ncolumns; i++)
	{
		rc_put_bytes(&bytes, table->columns[i].name, strlen(table->columns[i].name));
		rc_put_uint(&bytes, table->columns[i].type);
		put_value(&bytes, &table->columns[i], &values[i]);
	}
	return rc_digest(&bytes);
}

/* Does the last change that is parked for a copied row's key write that very row? */
bool
rc_park_has_row(RcWriter *writer, RcRemoteRel *remote, const RcValue *row)
{
	pg_uuid_t key = key_digest(remote->table, row, row);
	int64 on_key = rc_parked_find_last(writer->subscription, remote->subscribed, &key);
	int64 truncate = rc_parked_find_last(writer->subscription, remote->subscribed, &whole_table);
	bytea *bytes = rc_parked_change(Max(on_key, truncate));
	RcStoredChange last;
	pg_uuid_t digests[2];

	if (bytes == NULL)
		return false;
	last = rc_stored_change_unpack(bytes);
	if (last.change.row == NULL)
		return false;
	digests[0] = row_digest(last.table, last.change.row);
	digests[1] = row_digest(remote->table, row);
	return rc_uuid_equal(&digests[0], &digests[1]);
}

/*
 * Count one more parked change, or stop the stream at repcoord.max_parked_rows. Our count can
 * only be too high, as others may have settled some meanwhile.
 */
void
rc_park_make_room(RcWriter *writer)
{
	if (writer->parked >= rc_max_parked_rows && !writer->attempt.skipped)
	{
		rc_writer_drop_role(writer);
		writer->parked = rc_parked_count(writer->subscription);
		if (writer->parked >= rc_max_parked_rows)
			ereport(ERROR,
					errcode(RC_ERRCODE_STOP),
					errmsg("more rows would be parked than repcoord.max_parked_rows (%d) allows",
						   rc_max_parked_rows),
					errhint("Settle the rows in repcoord.conflicts, or raise the setting, and call "
							"repcoord.resume()."));
	}
	writer->parked++;
}

/* Note that later changes to the keys of the writer's attempt wait behind conflict "id". */
void
rc_park_add_keys(RcWriter *writer, RcRemoteRel *remote, int64 id)
{
	pg_uuid_t keys[2];

	Assert(writer->attempt.action == RC_ACTION_PARK && writer->parked > 0);

	for (int i = touched_keys(remote->table, writer->attempt.change, keys); i > 0; i--)
		rc_parked_add_key(writer->subscription, remote->subscribed, &keys[i - 1], id,
						  writer->attempt.kind);
	if (OidIsValid(writer->attempt.parent_source_id))
		rc_parked_add_key(writer->subscription, &(RcSubscribedTable){writer->attempt.parent_source_id}, &writer->attempt.parent_key, id,
						  writer->attempt.kind);
	remote->has_parked = true;
	remote->checked_in = writer->transactions;
}
