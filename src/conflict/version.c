/*-------------------------------------------------------------------------
 *
 * version.c
 *	  The versions of rows, and of deletes, on tables whose policy compares times.
 *
 * A row written on this node needs no record: its version is the commit time of its
 * xmin, which outlives freezing. repcoord.row_version holds the rest, by key:
 *
 * 	a row that came from elsewhere   its time and author, and its xmin here
 * 	a delete from elsewhere          its time and author
 * 	a delete on this node            nothing; the entry's own commit time counts
 *
 * Applications only ever add entries, so they never wait for each other or for us.
 * An entry is purged once no older change can arrive any more. A row from elsewhere
 * that has none is therefore older than anything it could meet.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/commit_ts.h"
#include "access/sysattr.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "common/hashfn.h"
#include "parser/parse_relation.h"
#include "storage/lmgr.h"
#include "utils/timestamp.h"
#include "utils/xid8.h"

#include "base/compat.h"
#include "catalog/access.h"
#include "catalog/installed.h"
#include "catalog/origin.h"
#include "conflict/version.h"
#include "node/standing.h"
#include "publish/projection.h"

/* The columns of repcoord.row_version. */
enum
{
	VERSION_RELID,
	VERSION_KEY,
	VERSION_TIME,
	VERSION_AUTHOR,
	VERSION_ROW_XID,
	VERSION_WRITTEN_BY,
	VERSION_NATTS,
};

/*
 * Take the lock under which row versions are written. Apply workers take turns, to the commit. A
 * delete that finds no row has nothing else to lock against an insert that another of them has
 * under way.
 */
void
rc_versions_lock(void)
{
	LockDatabaseObject(RelationRelationId, rc_catalog_relid("row_version"), 0, ExclusiveLock);
}

/* Prepare to read and write the versions of a table's rows. It must have a key. */
RcVersions *
rc_versions_open(Relation rel)
{
	RcVersions *versions = palloc0(sizeof(RcVersions));
	List *keys = rc_unique_keys(rel);
	const Bitmapset *columns;

	if (keys == NIL)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("table \"%s\" needs a key for its conflict policy", RelationGetRelationName(rel)),
				errhint("Add a primary key, or choose a policy that does not compare times."));

	versions->relid = RelationGetRelid(rel);
	versions->local_node = rc_local_node_uuid();
	columns = ((RcUniqueKey *) linitial(keys))->columns;
	for (int attnum = -1; (attnum = bms_next_member(columns, attnum)) >= 0;)
		versions->key = lappend(versions->key, pstrdup(NameStr(*attnumAttName(rel, attnum))));
	return versions;
}

/* A 128-bit hash of the bytes. It is stored, so it must never change. */
pg_uuid_t
rc_digest(const StringInfoData *bytes)
{
	uint64 halves[2];
	pg_uuid_t digest;

	halves[0] = hash_bytes_extended((const unsigned char *) bytes->data, bytes->len, 1);
	halves[1] = hash_bytes_extended((const unsigned char *) bytes->data, bytes->len, halves[0]);
	memcpy(digest.data, halves, UUID_LEN);
	return digest;
}

static void
append_value(StringInfo bytes, TupleTableSlot *row, Form_pg_attribute column)
{
	bool isnull;
	Datum value = slot_getattr(row, column->attnum, &isnull);
	char word[sizeof(Datum)] pg_attribute_aligned(8);
	const char *data = word;
	int32 length = isnull ? 0 : column->attlen;

	if (!isnull && column->attbyval)
		store_att_byval(word, value, column->attlen);
	else if (!isnull && column->attlen == -1)
	{
		struct varlena *plain = PG_DETOAST_DATUM_PACKED(value);

		data = VARDATA_ANY(plain);
		length = (int32) VARSIZE_ANY_EXHDR(plain);
	}
	else if (!isnull)
		data = DatumGetPointer(value);

	appendBinaryStringInfo(bytes, (const char *) &length, sizeof(length));
	appendBinaryStringInfo(bytes, data, length);
}

/* The digest of a row's key. The row may have the layout of the table or of one of its partitions. */
pg_uuid_t
rc_versions_key(const RcVersions *versions, TupleTableSlot *row)
{
	TupleDesc desc = row->tts_tupleDescriptor;
	StringInfoData bytes;
	ListCell *cell;

	initStringInfo(&bytes);
	foreach(cell, versions->key)
	{
		for (int i = 0; i < desc->natts; i++)
		{
			if (strcmp(NameStr(TupleDescAttr(desc, i)->attname), lfirst(cell)) == 0)
				append_value(&bytes, row, TupleDescAttr(desc, i));
		}
	}
	return rc_digest(&bytes);
}

/* The transaction that wrote a stored row. */
TransactionId
rc_row_xmin(TupleTableSlot *row)
{
	bool isnull;

	return DatumGetTransactionId(slot_getsysattr(row, MinTransactionIdAttributeNumber, &isnull));
}

static RcTableScan
scan_entries(const RcVersions *versions, const pg_uuid_t *key, Snapshot snapshot)
{
	return rc_access_begin("row_version", snapshot, 2,
						   (Datum[]){ObjectIdGetDatum(versions->relid), PointerGetDatum(key)});
}

static RcVersion
version_of_commit(const RcVersions *versions, TransactionId xid)
{
	RcVersion version = {0, versions->local_node};
	RepOriginId origin = InvalidRepOriginId;
	char *name;

	if (TransactionIdIsCurrentTransactionId(xid))
		version.time = GetCurrentTimestamp();
	else if (!TransactionIdGetCommitTsData(xid, &version.time, &origin) || version.time < rc_restored_at())
		version.time = 0;

	if (origin != InvalidRepOriginId && replorigin_by_oid(origin, true, &name) &&
		rc_origin_is_ours(name))
		return (RcVersion){0};
	return version;
}

static RcVersion
version_of_entry(const RcVersions *versions, const RcTableScan *scan)
{
	bool is_local;
	Datum time = rc_access_get(scan, VERSION_TIME, &is_local);

	if (is_local)
		return version_of_commit(versions, HeapTupleHeaderGetRawXmin(scan->tuple->t_data));
	return (RcVersion){DatumGetTimestampTz(time),
					   *DatumGetUUIDP(rc_access_get(scan, VERSION_AUTHOR, NULL))};
}

/* When and where a stored row was written, as far as "snapshot" can tell. */
RcVersion
rc_version_of_row(const RcVersions *versions, TupleTableSlot *row, Snapshot snapshot)
{
	TransactionId xmin = rc_row_xmin(row);
	pg_uuid_t key = rc_versions_key(versions, row);
	RcTableScan scan = scan_entries(versions, &key, snapshot);
	RcVersion version;
	bool found = false;

	while (!found && rc_access_next(&scan))
	{
		bool deleted;
		Datum xid = rc_access_get(&scan, VERSION_ROW_XID, &deleted);

		found = !deleted && DatumGetTransactionId(xid) == xmin;
	}
	version = found ? version_of_entry(versions, &scan) : version_of_commit(versions, xmin);
	rc_access_end(&scan);
	return version;
}

/* The latest delete of a key. Returns false if none is known. */
bool
rc_version_of_delete(const RcVersions *versions, const pg_uuid_t *key, RcVersion *version)
{
	RcTableScan scan = scan_entries(versions, key, NULL);
	bool found = false;

	while (rc_access_next(&scan))
	{
		RcVersion entry;
		bool deleted;

		(void) rc_access_get(&scan, VERSION_ROW_XID, &deleted);
		if (!deleted)
			continue;
		entry = version_of_entry(versions, &scan);
		if (!found || rc_version_compare(&entry, version) > 0)
			*version = entry;
		found = true;
	}
	rc_access_end(&scan);
	return found;
}

static void
add_entry(const RcVersions *versions, const pg_uuid_t *key, const RcVersion *version, bool deleted)
{
	Datum values[VERSION_NATTS] = {
		[VERSION_RELID] = ObjectIdGetDatum(versions->relid),
		[VERSION_KEY] = PointerGetDatum(key),
		[VERSION_TIME] = TimestampTzGetDatum(version != NULL ? version->time : 0),
		[VERSION_AUTHOR] = PointerGetDatum(version != NULL ? &version->author : NULL),
		[VERSION_ROW_XID] = TransactionIdGetDatum(GetCurrentTransactionId()),
		[VERSION_WRITTEN_BY] = FullTransactionIdGetDatum(GetTopFullTransactionId()),
	};
	bool nulls[VERSION_NATTS] = {
		[VERSION_TIME] = version == NULL,
		[VERSION_AUTHOR] = version == NULL,
		[VERSION_ROW_XID] = deleted,
	};

	rc_access_insert("row_version", VERSION_NATTS, values, nulls, true);
}

/*
 * Record what this subtransaction has just done to a key, holding the lock. A
 * delete that is later than this version stays on record.
 */
void
rc_version_store(const RcVersions *versions, const pg_uuid_t *key, const RcVersion *version,
				 bool deleted)
{
	RcTableScan scan = scan_entries(versions, key, NULL);

	while (rc_access_next(&scan))
	{
		RcVersion entry = version_of_entry(versions, &scan);
		bool was_deleted;

		(void) rc_access_get(&scan, VERSION_ROW_XID, &was_deleted);
		if (!was_deleted || rc_version_order(version, &entry, true) == RC_REMOTE_LATER)
			CatalogTupleDelete(scan.table, &scan.tuple->t_self);
	}
	rc_access_end(&scan);
	add_entry(versions, key, version, deleted);
}

/* Record that this transaction deletes a key, of its own accord. */
void
rc_version_note_local_delete(const RcVersions *versions, const pg_uuid_t *key)
{
	add_entry(versions, key, NULL, true);
}
