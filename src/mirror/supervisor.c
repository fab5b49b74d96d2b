/*-------------------------------------------------------------------------
 *
 * supervisor.c
 *	  The coordinator's care of the mirror workers.
 *
 * A worker never reads its mirror's settings again. When a call changes them, the
 * mirror's version rises, and the worker is replaced.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <signal.h>

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/process.h"
#include "base/query.h"
#include "base/settings.h"
#include "catalog/installed.h"
#include "mirror/registry.h"
#include "mirror/supervisor.h"

/* How often to look for a stopping worker that will not signal us. */
#define EXIT_POLL_MS 20

typedef struct Declared
{
	pg_uuid_t id;
	const char *name;
	int64 version;
} Declared;

static MemoryContext context;
static List *declared;

/* By the index of the registry's entry. */
static BackgroundWorkerHandle **handles;

/* The extension may have been created by a build that left the mirror out. */
static bool
has_mirror_tables(void)
{
	return rc_catalog_lock() && rc_query_value("SELECT to_regclass('repcoord.mirror')") != NULL;
}

static void
read_declared(void)
{
	static uint64 seen;
	MemoryContext caller;
	uint64 changes;
	ListCell *cell;

	LWLockAcquire(rc_registry_lock, LW_SHARED);
	changes = pg_atomic_read_u64(&rc_database_find(MyDatabaseId, false)->changes);
	LWLockRelease(rc_registry_lock);
	if (context != NULL && changes == seen)
		return;

	if (context == NULL)
	{
		context = AllocSetContextCreate(TopMemoryContext, "repcoord mirrors", ALLOCSET_SMALL_SIZES);
		handles = MemoryContextAllocZero(TopMemoryContext, sizeof(BackgroundWorkerHandle *) * rc_mirror_entry_count());
	}
	MemoryContextReset(context);
	caller = MemoryContextSwitchTo(context);
	seen = changes;
	declared = NIL;

	rc_transaction_begin();
	foreach(cell, has_mirror_tables() ? rc_query_records("SELECT id, name, version FROM repcoord.mirror") : NIL)
	{
		const RcRecord *row = lfirst(cell);
		Declared *mirror = palloc(sizeof(Declared));

		*mirror = (Declared){rc_text_to_uuid(rc_field(row, "id")), rc_field(row, "name"),
							 pg_strtoint64(rc_field(row, "version"))};
		declared = lappend(declared, mirror);
	}
	rc_transaction_commit();
	MemoryContextSwitchTo(caller);
}

static const Declared *
find_declared(const pg_uuid_t *id)
{
	ListCell *cell;

	foreach(cell, declared)
	{
		if (rc_uuid_equal(&((Declared *) lfirst(cell))->id, id))
			return lfirst(cell);
	}
	return NULL;
}

/* Returns in how many milliseconds to look again, or -1. */
static int
tend(RcMirrorEntry *entry)
{
	BackgroundWorkerHandle **handle = &handles[entry - rc_mirror_entries];
	const Declared *mirror = find_declared(&entry->id);
	bool running = rc_process_running(handle) || entry->pid != 0;
	int pace = Min(RC_SLOT_RETRY_MS, rc_max_retry_interval);
	TimestampTz now = GetCurrentTimestamp();

	if (mirror == NULL || mirror->version != entry->version)
	{
		if (entry->pid != 0)
			kill(entry->pid, SIGTERM);
		if (running)
			return EXIT_POLL_MS;
		if (mirror == NULL)
		{
			entry->dboid = InvalidOid;
			return -1;
		}
		rc_mirror_entry_set(entry, RC_STREAM_STARTING, "");
		entry->version = mirror->version;
		entry->failures = 0;
		entry->retry_at = 0;
	}

	/* A worker that an earlier coordinator started does not wake us when it exits. */
	if (running)
		return *handle == NULL ? RC_SLOT_RETRY_MS : -1;
	if (entry->state == RC_STREAM_STOPPED)
		return -1;
	if (entry->retry_at > now)
		return (int) TimestampDifferenceMilliseconds(now, entry->retry_at);

	/* This paces a worker that dies before it can say when to try again. */
	entry->retry_at = TimestampTzPlusMilliseconds(now, pace);
	*handle = rc_process_start("mirror", mirror->name, MyDatabaseId, &mirror->id, sizeof(pg_uuid_t));
	if (*handle != NULL)
		return -1;
	rc_mirror_entry_set(entry, RC_STREAM_RETRYING, RC_NO_WORKER_SLOT);
	return pace;
}

static TimestampTz
sooner(TimestampTz time, int delay_ms)
{
	return delay_ms < 0 ? time : Min(time, TimestampTzPlusMilliseconds(GetCurrentTimestamp(), delay_ms));
}

/*
 * Start, replace and stop workers so that each of the database's mirrors has one. Returns
 * when to call again, which is no later than "wake_at".
 */
TimestampTz
rc_mirrors_run(TimestampTz wake_at)
{
	ListCell *cell;

	read_declared();
	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	foreach(cell, declared)
	{
		if (rc_mirror_entry(&((Declared *) lfirst(cell))->id, true) == NULL)
			wake_at = sooner(wake_at, RC_SLOT_RETRY_MS);
	}
	for (int i = 0; i < rc_mirror_entry_count(); i++)
	{
		if (rc_mirror_entries[i].dboid == MyDatabaseId)
			wake_at = sooner(wake_at, tend(&rc_mirror_entries[i]));
	}
	LWLockRelease(rc_registry_lock);
	return wake_at;
}
