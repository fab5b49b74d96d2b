/*-------------------------------------------------------------------------
 *
 * tracked.c
 *	  A table whose rows have entries, and what its peers have had of it.
 *
 * conflict/05_tracking.sql keeps the tables that are read here.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "base/names.h"
#include "catalog/access.h"
#include "catalog/origin.h"
#include "catalog/policy.h"
#include "conflict/tracked.h"

/* The first columns of repcoord.tracked_table. */
enum
{
	TRACKED_RELID,
	TRACKED_KIND,
	TRACKED_SINCE,
	TRACKED_SETTLED_AT,
	TRACKED_COLUMNS,
	TRACKED_HAS_RELEASED,
	TRACKED_TENANT_COLUMN,
	TRACKED_LISTS_TENANTS,
	TRACKED_PLACES_TENANTS,
	TRACKED_DISTRIBUTED_TO,
};

/* The first columns of repcoord.table_peer. */
enum
{
	PEER_RELID,
	PEER_NODE,
	PEER_SEEN,
	PEER_SEEN_XID,
	PEER_WENT_BACK_AT,
};

static RcTracked *
read_tracked(const RcTableScan *scan, Relation rel)
{
	RcTracked *tracked = palloc0(sizeof(RcTracked));
	Datum kind = rc_access_get(scan, TRACKED_KIND, NULL);
	List *names = rc_text_array_to_list(rc_access_get(scan, TRACKED_COLUMNS, NULL));
	bool has_no_tenants;
	Datum tenant_column = rc_access_get(scan, TRACKED_TENANT_COLUMN, &has_no_tenants);

	tracked->relid = rc_access_relid(scan);
	tracked->kind = strcmp(TextDatumGetCString(kind), "versions") == 0 ? RC_TRACK_VERSIONS : RC_TRACK_EDITS;
	tracked->since = DatumGetTimestampTz(rc_access_get(scan, TRACKED_SINCE, NULL));
	tracked->settled_at = DatumGetTimestampTz(rc_access_get(scan, TRACKED_SETTLED_AT, NULL));
	tracked->has_released = DatumGetBool(rc_access_get(scan, TRACKED_HAS_RELEASED, NULL)) && tracked->settled_at < tracked->since;
	tracked->distributed_to = DatumGetInt32(rc_access_get(scan, TRACKED_DISTRIBUTED_TO, NULL));
	tracked->ncolumns = list_length(names);
	tracked->columns = palloc0(sizeof(RcColumn) * tracked->ncolumns);
	for (int i = 0; i < tracked->ncolumns; i++)
		tracked->columns[i].name = list_nth(names, i);
	if (!has_no_tenants)
		tracked->tenancy = rc_tenancy_create(RelationGetDescr(rel), TextDatumGetCString(tenant_column),
											 DatumGetBool(rc_access_get(scan, TRACKED_LISTS_TENANTS, NULL)),
											 DatumGetBool(rc_access_get(scan, TRACKED_PLACES_TENANTS, NULL)));
	return tracked;
}

/*
 * Prepare to use a table's entries, in the current memory context. Returns NULL if it has none. A
 * reader gives its snapshot.
 */
RcTracked *
rc_tracked_open(Relation rel, Snapshot snapshot)
{
	RcTableScan scan = rc_access_begin("tracked_table", snapshot, 1, (Datum[]){ObjectIdGetDatum(RelationGetRelid(rel))});
	RcTracked *tracked = rc_access_next(&scan) ? read_tracked(&scan, rel) : NULL;

	rc_access_end(&scan);
	if (tracked == NULL)
		return NULL;
	tracked->key = rc_key_shape(rel);
	tracked->counters = rc_policies_load(tracked->relid)->counters;
	tracked->local_node = rc_local_node_uuid();
	tracked->snapshot = snapshot;
	tracked->context = CurrentMemoryContext;
	return tracked;
}

/* The same for a writer of a table that may be a partition of the tracked one. */
RcTracked *
rc_tracked_open_above(Relation rel)
{
	RcTracked *tracked = rc_tracked_open(rel, NULL);
	ListCell *cell;

	foreach(cell, rel->rd_rel->relispartition ? get_partition_ancestors(RelationGetRelid(rel)) : NIL)
	{
		Relation ancestor;

		if (tracked != NULL)
			break;
		ancestor = RelationIdGetRelation(lfirst_oid(cell));
		tracked = rc_tracked_open(ancestor, NULL);
		RelationClose(ancestor);
	}
	return tracked;
}

/* How much we have had of what that node has stored for the table. */
RcSeen
rc_tracked_seen(const RcTracked *tracked, const pg_uuid_t *node)
{
	RcTableScan scan =
		rc_access_begin("table_peer", tracked->snapshot, 2, (Datum[]){ObjectIdGetDatum(tracked->relid), PointerGetDatum(node)});
	RcSeen seen = {0};

	if (rc_access_next(&scan))
		seen = (RcSeen){DatumGetTimestampTz(rc_access_get(&scan, PEER_SEEN, NULL)),
						DatumGetInt64(rc_access_get(&scan, PEER_SEEN_XID, NULL)),
						DatumGetTimestampTz(rc_access_get(&scan, PEER_WENT_BACK_AT, NULL))};
	rc_access_end(&scan);
	return seen;
}
