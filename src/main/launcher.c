/*-------------------------------------------------------------------------
 *
 * launcher.c
 *	  The launcher, which starts a coordinator for each database that has a node.
 *
 * It cannot see into the databases. So when the server starts, it sends a coordinator
 * into each in turn, which leaves if it finds no node. After that, a database asks
 * for its coordinator through the registry.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/process.h"
#include "base/query.h"
#include "base/registry.h"
#include "base/session.h"
#include "conflict/counters.h"
#include "main/launcher.h"
#include "node/runs.h"
#include "node/seal.h"

#define RESTART_SECONDS 1

/* Our own notes on the registry's database entry of the same index. */
typedef struct Coordinator
{
	BackgroundWorkerHandle *handle;
	TimestampTz started_at;
} Coordinator;

static Coordinator *coordinators;

/* Have the postmaster start the launcher, and start it again if it fails. */
void
rc_launcher_init(void)
{
	BackgroundWorker worker;

	rc_process_describe(&worker, "launcher");
	worker.bgw_restart_time = RESTART_SECONDS;
	RegisterBackgroundWorker(&worker);
}

/* The OIDs of all databases, or of those that take connections. */
static List *
list_databases(bool connectable_only)
{
	List *oids = NIL;
	Relation catalog;
	TableScanDesc scan;
	HeapTuple tuple;

	rc_transaction_begin();
	catalog = table_open(DatabaseRelationId, AccessShareLock);
	scan = table_beginscan_catalog(catalog, 0, NULL);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);

		if (!connectable_only || (database->datallowconn && !database_is_invalid_form(database)))
			oids = lappend_oid(oids, database->oid);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	rc_transaction_commit();
	return oids;
}

static void
forget_dropped_database(Oid dboid)
{
	for (int i = 0; i < rc_registry->nstreams; i++)
	{
		if (rc_registry->streams[i].dboid == dboid)
			rc_registry->streams[i].dboid = InvalidOid;
	}
	rc_counters_reset(dboid, NULL);
}

/* Returns true if the entry needs another look soon. The lock is held. */
static bool
tend_database(RcDatabase *database, Coordinator *coordinator, bool exists)
{
	TimestampTz now = GetCurrentTimestamp();

	if (rc_process_running(&coordinator->handle) || database->holds > 0)
		return false;

	/* The coordinator of an earlier launcher does not tell us when it exits. */
	if (database->pid != 0)
		return true;

	if (!exists)
		forget_dropped_database(database->dboid);
	if (!exists || !database->wanted)
	{
		database->dboid = InvalidOid;
		coordinator->started_at = 0;
		return false;
	}

	if (!TimestampDifferenceExceeds(coordinator->started_at, now, RC_SLOT_RETRY_MS))
		return true;
	coordinator->started_at = now;
	coordinator->handle = rc_process_start("coordinator", psprintf("database %u", database->dboid),
										   database->dboid, NULL, 0);
	if (coordinator->handle == NULL && !database->starved)
		ereport(WARNING, errmsg("repcoord cannot start in database %u: " RC_NO_WORKER_SLOT,
								database->dboid));
	database->starved = coordinator->handle == NULL;
	return database->starved;
}

/* Returns true if anything needs another look soon. */
static bool
tend_databases(void)
{
	Oid *known = palloc(sizeof(Oid) * rc_registry->ndatabases);
	List *existing;
	bool unfinished = false;

	/* An entry made after the catalog is read is not that of a dropped database. */
	LWLockAcquire(rc_registry_lock, LW_SHARED);
	for (int i = 0; i < rc_registry->ndatabases; i++)
		known[i] = rc_registry->databases[i].dboid;
	LWLockRelease(rc_registry_lock);
	existing = list_databases(false);

	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	for (int i = 0; i < rc_registry->ndatabases; i++)
	{
		RcDatabase *database = &rc_registry->databases[i];

		if (OidIsValid(database->dboid) && database->dboid == known[i])
			unfinished |= tend_database(database, &coordinators[i],
										list_member_oid(existing, database->dboid));
	}
	LWLockRelease(rc_registry_lock);
	return unfinished;
}

/* Has this database's coordinator yet to report? One that is stuck is not waited for. */
static bool
is_being_probed(Oid dboid, TimestampTz since)
{
	RcDatabase *database;
	bool probing;

	LWLockAcquire(rc_registry_lock, LW_SHARED);
	database = OidIsValid(dboid) ? rc_database_find(dboid, false) : NULL;
	probing = database != NULL &&
			  (!database->wanted || database->settled != pg_atomic_read_u64(&database->changes));
	LWLockRelease(rc_registry_lock);
	return probing && !TimestampDifferenceExceeds(since, GetCurrentTimestamp(), RC_SLOT_RETRY_MS);
}

static bool
take_rescan_request(void)
{
	bool requested;

	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	requested = rc_registry->rescan;
	rc_registry->rescan = false;
	LWLockRelease(rc_registry_lock);
	return requested;
}

static void
set_latch_pointer(int code, Datum latch)
{
	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	rc_registry->launcher_latch = (Latch *) DatumGetPointer(latch);
	rc_registry->rescan = true;
	LWLockRelease(rc_registry_lock);
}

/* The launcher's process. */
void
rc_launcher_main(Datum arg)
{
	MemoryContext scratch;
	List *unprobed = NIL;
	Oid probed = InvalidOid;
	TimestampTz probed_at = 0;

	rc_session_init_worker(InvalidOid);
	on_shmem_exit(set_latch_pointer, PointerGetDatum(NULL));
	set_latch_pointer(0, PointerGetDatum(MyLatch));

	/* A restart before these are on disk would date them too late. */
	(void) rc_seal();
	rc_runs_record_start();
	coordinators = MemoryContextAllocZero(TopMemoryContext,
										  sizeof(Coordinator) * rc_registry->ndatabases);
	scratch = AllocSetContextCreate(TopMemoryContext, "repcoord launcher", ALLOCSET_SMALL_SIZES);

	for (;;)
	{
		bool unfinished;

		rc_process_reload();
		MemoryContextSwitchTo(TopMemoryContext);
		if (unprobed == NIL && take_rescan_request())
			unprobed = list_databases(true);

		MemoryContextSwitchTo(scratch);
		unfinished = tend_databases();
		MemoryContextReset(scratch);

		if (unprobed != NIL && !is_being_probed(probed, probed_at))
		{
			probed = llast_oid(unprobed);
			probed_at = GetCurrentTimestamp();
			unprobed = list_delete_last(unprobed);
			rc_database_changed(probed);
			SetLatch(MyLatch);
		}
		rc_process_sleep(unfinished || unprobed != NIL ? RC_SLOT_RETRY_MS / 4 : -1);
	}
}
