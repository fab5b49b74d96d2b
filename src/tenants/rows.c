/*-------------------------------------------------------------------------
 *
 * rows.c
 *	  Sending a moving tenant's rows from the hub, and removing them from a worker.
 *
 * The rows travel in the stream, as notes, a chunk in each transaction.  So they keep their
 * place among the tenant's changes and the table's DDL, and need no slot or snapshot of their own.
 *
 * Their addresses are listed once, and each chunk reads those that are still current.  A row
 * that has been written since is skipped, as its change goes to the new worker too.  The list is
 * the process's own: another one starts the table again, which does no harm.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "executor/spi.h"
#include "executor/tstoreReceiver.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/arguments.h"
#include "base/names.h"
#include "base/query.h"
#include "base/session.h"
#include "conflict/version.h"

#define SENT_ROWS	 10000
#define SENT_BYTES	 (4 * 1024 * 1024)
#define REMOVED_ROWS 50000

/* A list that nobody has come back for is given up. */
#define LIST_LIFETIME_MS (10 * 60 * 1000)

/* The addresses of one table's rows that a job has yet to visit. */
typedef struct Listing
{
	MemoryContext context;
	pg_uuid_t job;
	Oid relid;
	uint32 storage; /* a hash of the files that they are in */
	Tuplestorestate *addresses;
	TupleTableSlot *address;
	TimestampTz used_at;
	bool is_in_use; /* so its last chunk has failed */
} Listing;

/* One chunk. */
typedef struct Visit
{
	Relation root;
	RcTracked *tracked;
	List *tenants;
	Snapshot snapshot;
	int64 rows;
	Size bytes;
	List *notes;

	Relation leaf;
	BlockNumber blocks;
	TupleTableSlot *row;
} Visit;

static List *listings;

PG_FUNCTION_INFO_V1(repcoord_send_tenant_rows);
PG_FUNCTION_INFO_V1(repcoord_remove_tenant_rows);

static uint32
hash_storage(Relation root)
{
	bool has_partitions = root->rd_rel->relkind == RELKIND_PARTITIONED_TABLE;
	uint32 hash = 0;
	ListCell *cell;

	foreach(cell, has_partitions ? find_all_inheritors(RelationGetRelid(root), AccessShareLock, NULL) : list_make1_oid(RelationGetRelid(root)))
	{
		Relation member = table_open(lfirst_oid(cell), NoLock);

		hash = hash_combine(hash_combine(hash, lfirst_oid(cell)), member->rd_rel->relfilenode);
		table_close(member, NoLock);
	}
	return hash;
}

static void
end_listing(Listing *listing)
{
	listings = list_delete_ptr(listings, listing);
	tuplestore_end(listing->addresses);
	MemoryContextDelete(listing->context);
}

static Listing *
find_listing(const pg_uuid_t *job, Oid relid, uint32 storage)
{
	Listing *found = NULL;
	ListCell *cell;

	foreach(cell, list_copy(listings))
	{
		Listing *listing = lfirst(cell);
		bool is_jobs = rc_uuid_equal(&listing->job, job);

		if (is_jobs && listing->relid == relid && listing->storage == storage && !listing->is_in_use)
			found = listing;
		else if (is_jobs || TimestampDifferenceExceeds(listing->used_at, GetCurrentTimestamp(), LIST_LIFETIME_MS))
			end_listing(listing);
	}
	return found;
}

static Listing *
make_listing(const pg_uuid_t *job, Relation root, uint32 storage, const char *rows)
{
	MemoryContext context = AllocSetContextCreate(TopMemoryContext, "repcoord tenant rows", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Listing *listing = palloc(sizeof(Listing));
	TupleDesc desc = CreateTemplateTupleDesc(2);
	DestReceiver *receiver = CreateTuplestoreDestReceiver();
	RcRoleScope scope;

	TupleDescInitEntry(desc, 1, "leaf", OIDOID, -1, 0);
	TupleDescInitEntry(desc, 2, "tid", TIDOID, -1, 0);
	*listing = (Listing){context, *job, RelationGetRelid(root), storage, tuplestore_begin_heap(false, true, work_mem),
						 MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple), .is_in_use = true};
	MemoryContextSwitchTo(TopMemoryContext);
	listings = lappend(listings, listing);
	MemoryContextSwitchTo(caller);

	SetTuplestoreDestReceiverParams(receiver, listing->addresses, context, false, NULL, NULL);
	rc_role_enter(root->rd_rel->relowner, &scope);
	SPI_connect();
	if (SPI_execute_extended(psprintf("SELECT tableoid, ctid FROM %s", rows), &(SPIExecuteOptions){.dest = receiver}) < 0)
		elog(ERROR, "could not list the rows of table \"%s\"", RelationGetRelationName(root));
	SPI_finish();
	rc_role_leave(&scope);
	return listing;
}

static void
leave_leaf(Visit *visit)
{
	if (visit->leaf == NULL)
		return;
	ExecDropSingleTupleTableSlot(visit->row);
	table_close(visit->leaf, NoLock);
	visit->leaf = NULL;
}

/* Fetch the row at an address. A vacuum may have given that to another tenant's, or to none. */
static bool
fetch_row(Visit *visit, TupleTableSlot *address)
{
	ItemPointer tid;
	const char *tenant;

	slot_getallattrs(address);
	tid = (ItemPointer) DatumGetPointer(address->tts_values[1]);
	if (visit->leaf == NULL || RelationGetRelid(visit->leaf) != DatumGetObjectId(address->tts_values[0]))
	{
		leave_leaf(visit);
		visit->leaf = table_open(DatumGetObjectId(address->tts_values[0]), visit->tracked->snapshot != NULL ? AccessShareLock : RowExclusiveLock);
		visit->blocks = RelationGetNumberOfBlocks(visit->leaf);
		visit->row = table_slot_create(visit->leaf, NULL);
	}
	if (ItemPointerGetBlockNumber(tid) >= visit->blocks || !table_tuple_fetch_row_version(visit->leaf, tid, visit->snapshot, visit->row))
		return false;
	tenant = rc_tenant_of(visit->tracked->tenancy, visit->row);
	return tenant != NULL && rc_name_listed(visit->tenants, tenant);
}

static void
add_note(Visit *visit, RcNote note)
{
	visit->notes = lappend(visit->notes, memcpy(palloc(sizeof(RcNote)), &note, sizeof(RcNote)));
	visit->bytes += (note.new_row != NULL ? note.new_row : note.old_row)->t_len;
}

/*
 * Act on the next chunk of the rows that a function's first four arguments name: the job, the table,
 * the tenants, and what follows FROM in a query for them. Returns their number, or -1 if none was left.
 */
static int64
visit_chunk(FunctionCallInfo fcinfo, LOCKMODE lock, int64 limit, void (*act)(Visit *visit, FunctionCallInfo fcinfo))
{
	Visit visit = {rc_argument_table(PG_GETARG_OID(1), lock), .tenants = rc_text_array_to_list(PG_GETARG_DATUM(2))};
	uint32 storage = hash_storage(visit.root);
	Listing *listing = find_listing(PG_GETARG_UUID_P(0), PG_GETARG_OID(1), storage);
	int64 addresses = 0;

	if (listing == NULL)
		listing = make_listing(PG_GETARG_UUID_P(0), visit.root, storage, text_to_cstring(PG_GETARG_TEXT_PP(3)));
	listing->is_in_use = true;
	listing->used_at = GetCurrentTimestamp();
	visit.snapshot = RegisterSnapshot(GetLatestSnapshot());
	visit.tracked = rc_tracked_open(visit.root, lock == AccessShareLock ? visit.snapshot : NULL);

	while (visit.tracked != NULL && visit.tracked->tenancy != NULL && visit.tracked->key != NULL && addresses < limit && visit.bytes < SENT_BYTES &&
		   tuplestore_gettupleslot(listing->addresses, true, false, listing->address))
	{
		CHECK_FOR_INTERRUPTS();
		addresses++;
		if (!fetch_row(&visit, listing->address))
			continue;
		act(&visit, fcinfo);
		visit.rows++;
	}
	ExecClearTuple(listing->address);
	rc_notes_write(visit.notes);

	leave_leaf(&visit);
	if (visit.tracked != NULL)
		rc_entries_close(visit.tracked);
	UnregisterSnapshot(visit.snapshot);
	table_close(visit.root, NoLock);
	listing->is_in_use = false;
	if (addresses == 0)
		end_listing(listing);
	return addresses > 0 ? visit.rows : -1;
}

static void
send_row(Visit *visit, FunctionCallInfo fcinfo)
{
	RcRowState state = visit->tracked->counters != NIL ? rc_entry_read(visit->tracked, visit->row).state : (RcRowState){0};
	RcNote note = rc_version_note(visit->tracked, visit->leaf, NULL, visit->row, &(RcRowState){state.version, .totals = state.totals, .is_moving = true},
								  RC_REACH_ALL, false);

	note.new_route.workers[0] = PG_GETARG_INT32(4);
	add_note(visit, note);
}

/* Send a chunk to the worker whose id is the last argument. */
Datum
repcoord_send_tenant_rows(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(visit_chunk(fcinfo, AccessShareLock, SENT_ROWS, send_row));
}

/* No trigger fires, so nothing says that the row was deleted. */
static void
remove_row(Visit *visit, FunctionCallInfo fcinfo)
{
	RcEntry entry = rc_entry_read(visit->tracked, visit->row);

	if (entry.exists)
		rc_entry_remove(visit->tracked, &entry);
	if (!PG_ARGISNULL(4))
	{
		RcRowState state = rc_version_next(visit->tracked, entry.state.version.time);

		add_note(visit, rc_version_note(visit->tracked, visit->leaf, visit->row, NULL, &state, RC_REACH_OTHERS, true));
	}
	simple_table_tuple_delete(visit->leaf, &visit->row->tts_tid, visit->snapshot);
}

/* Remove a chunk. If the worker has subscribers of its own, the last argument is its hub, the one node not to be told. */
Datum
repcoord_remove_tenant_rows(PG_FUNCTION_ARGS)
{
	int64 rows;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(1) || PG_ARGISNULL(2) || PG_ARGISNULL(3))
		PG_RETURN_NULL();
	if (!PG_ARGISNULL(4))
		rc_note_write(&(RcNote){RC_NOTE_PROVENANCE, .provenance = &(RcProvenance){*PG_GETARG_UUID_P(4), *PG_GETARG_UUID_P(4)}});
	rows = visit_chunk(fcinfo, RowExclusiveLock, REMOVED_ROWS, remove_row);
	if (!PG_ARGISNULL(4))
		rc_note_write(&(RcNote){RC_NOTE_PROVENANCE});
	PG_RETURN_INT64(rows);
}
