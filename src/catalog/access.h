/*-------------------------------------------------------------------------
 *
 * access.h
 *	  Reading and writing our tables without SPI or privilege checks.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_CATALOG_ACCESS_H
#define RC_CATALOG_ACCESS_H

#include "access/genam.h"
#include "access/htup_details.h"
#include "utils/rel.h"

#define RC_MAX_SCAN_KEYS 3

/* The rows of one of our tables whose first indexed columns have given values. */
typedef struct RcTableScan
{
	Relation table;
	SysScanDesc scan;
	HeapTuple tuple;
} RcTableScan;

/* The index is named <table>_pkey. A NULL snapshot is the latest, or the historic one. */
extern RcTableScan rc_access_begin(const char *table, Snapshot snapshot, int nkeys,
								   const Datum *keys);
extern bool rc_access_next(RcTableScan *scan);
extern Datum rc_access_get(const RcTableScan *scan, int column, bool *isnull);
extern Oid rc_access_relid(const RcTableScan *scan);
extern void rc_access_end(RcTableScan *scan);

extern bool rc_access_exists(const char *table, int nkeys, const Datum *keys);
extern void rc_access_insert(const char *table, int count, Datum *values, bool *nulls, bool keep);

#endif /* RC_CATALOG_ACCESS_H */
