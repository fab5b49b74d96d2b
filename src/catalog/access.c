/*-------------------------------------------------------------------------
 *
 * access.c
 *	  Reading and writing our tables without SPI or privilege checks.
 *
 * This serves what runs for each row, as a table's owner or during decoding. The
 * tables that it writes have only plain indexes, and no triggers or defaults.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_type.h"
#include "utils/fmgroids.h"

#include "catalog/access.h"
#include "catalog/installed.h"

static RegProcedure
equality_of(Oid type)
{
	switch (type)
	{
		case UUIDOID:
			return F_UUID_EQ;
		case TEXTOID:
			return F_TEXTEQ;
		case INT8OID:
			return F_INT8EQ;
		default:
			Assert(type == OIDOID || type == REGCLASSOID);
			return F_OIDEQ;
	}
}

/* Start to scan the rows of one of our tables whose first "nkeys" columns equal "keys". */
RcTableScan
rc_access_begin(const char *table, Snapshot snapshot, int nkeys, const Datum *keys)
{
	RcTableScan scan = {table_open(rc_catalog_relid(table), AccessShareLock), NULL, NULL};
	ScanKeyData scan_keys[RC_MAX_SCAN_KEYS];
	char index[NAMEDATALEN];

	Assert(nkeys <= RC_MAX_SCAN_KEYS);
	for (int i = 0; i < nkeys; i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(scan.table), i);

		ScanKeyInit(&scan_keys[i], column->attnum, BTEqualStrategyNumber,
					equality_of(column->atttypid), keys[i]);
		scan_keys[i].sk_collation = column->attcollation;
	}
	snprintf(index, sizeof(index), "%s_pkey", table);
	scan.scan = systable_beginscan(scan.table, rc_catalog_relid(index), true, snapshot, nkeys,
								   scan_keys);
	return scan;
}

/* Move to the scan's next row. Returns false at the end. */
bool
rc_access_next(RcTableScan *scan)
{
	scan->tuple = systable_getnext(scan->scan);
	return scan->tuple != NULL;
}

/* A value of the scan's row. Columns count from zero. "isnull" may be NULL for one that cannot be null. */
Datum
rc_access_get(const RcTableScan *scan, int column, bool *isnull)
{
	bool is_null;
	Datum value;

	Assert(scan->tuple != NULL && column >= 0 && column < RelationGetNumberOfAttributes(scan->table));
	value = heap_getattr(scan->tuple, column + 1, RelationGetDescr(scan->table), &is_null);
	Assert(isnull != NULL || !is_null);
	if (isnull != NULL)
		*isnull = is_null;
	return value;
}

/* The relation that the scan's row is about, in a table whose first column names one. */
Oid
rc_access_relid(const RcTableScan *scan)
{
	if (TupleDescAttr(RelationGetDescr(scan->table), 0)->atttypid != REGCLASSOID)
		elog(ERROR, "table \"%s\" does not match the repcoord library", RelationGetRelationName(scan->table));
	return DatumGetObjectId(rc_access_get(scan, 0, NULL));
}

/* End the scan, and give up the table's lock. */
void
rc_access_end(RcTableScan *scan)
{
	systable_endscan(scan->scan);
	table_close(scan->table, AccessShareLock);
}

/* Does one of our tables have a row whose first "nkeys" columns equal "keys"? */
bool
rc_access_exists(const char *table, int nkeys, const Datum *keys)
{
	RcTableScan scan = rc_access_begin(table, NULL, nkeys, keys);
	bool found = rc_access_next(&scan);

	rc_access_end(&scan);
	return found;
}

/*
 * Insert a row of "count" values into one of our tables. A row that is not kept is only for the
 * WAL. The caller ends the command.
 */
void
rc_access_insert(const char *table, int count, Datum *values, bool *nulls, bool keep)
{
	Relation rel = table_open(rc_catalog_relid(table), RowExclusiveLock);
	HeapTuple tuple;

	if (RelationGetNumberOfAttributes(rel) != count)
		elog(ERROR, "repcoord.%s does not match the repcoord library", table);

	tuple = heap_form_tuple(RelationGetDescr(rel), values, nulls);
	CatalogTupleInsert(rel, tuple);
	if (!keep)
	{
		CommandCounterIncrement();
		CatalogTupleDelete(rel, &tuple->t_self);
	}
	heap_freetuple(tuple);
	table_close(rel, NoLock);
}
