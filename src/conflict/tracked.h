/*-------------------------------------------------------------------------
 *
 * tracked.h
 *	  A table whose rows have entries, and what its peers have had of it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_CONFLICT_TRACKED_H
#define RC_CONFLICT_TRACKED_H

#include "access/genam.h"
#include "utils/snapshot.h"

#include "conflict/key.h"
#include "placement/name.h"
#include "wire/state.h"

typedef enum RcTracking
{
	RC_TRACK_VERSIONS, /* a policy compares times */
	RC_TRACK_EDITS,	   /* it is collected */
} RcTracking;

#define RC_RECENT_ENTRIES 64

typedef struct RcTracked
{
	Oid relid;
	RcTracking kind;
	TimestampTz since;
	TimestampTz settled_at; /* the entries that were made before may be gone */
	bool has_released;		/* some may be of release 1.0, and filed otherwise */
	int32 distributed_to;	/* on a hub: the workers up to this id have had it as a distributed table */
	RcColumn *columns;		/* only their names, by which entries number them */
	int ncolumns;
	RcKeyShape *key;	/* NULL if it has none, and so no entries */
	List *counters;		/* column names */
	RcTenancy *tenancy; /* if it is colocated */
	pg_uuid_t local_node;
	Snapshot snapshot; /* NULL for a writer, which sees the latest */

	/* For entry.c, from its first use until rc_entries_close(). */
	MemoryContext context;
	Relation table;
	Relation index;
	IndexScanDesc scan;
	TupleTableSlot *found;
	TupleTableSlot *formed;
	SnapshotData dirty;
	ItemPointerData recent[RC_RECENT_ENTRIES];
	struct RcEntryBatch *batch;
} RcTracked;

/* We have had all that a node stored for a table before this time, and before this transaction. */
typedef struct RcSeen
{
	TimestampTz time; /* 0 if we have never had its rows */
	uint64 xid;
	TimestampTz went_back_at; /* it may have lost any edit of its own from before */
} RcSeen;

extern RcTracked *rc_tracked_open(Relation rel, Snapshot snapshot);
extern RcTracked *rc_tracked_open_above(Relation rel);
extern RcSeen rc_tracked_seen(const RcTracked *tracked, const pg_uuid_t *node);

#endif /* RC_CONFLICT_TRACKED_H */
