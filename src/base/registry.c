/*-------------------------------------------------------------------------
 *
 * registry.c
 *	  What the launcher, the coordinators and the apply workers know of each other.
 *
 * Nobody polls our tables. A commit that changes the declared state raises its
 * database's "changes" and sets the latches of that database's workers, and each
 * of them then reads the part that concerns it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <signal.h>

#include "access/xact.h"
#include "access/xlog.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/shmem.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/process.h"
#include "base/query.h"
#include "base/registry.h"
#include "base/settings.h"

RcRegistry *rc_registry;
LWLock *rc_registry_lock;

static bool change_pending;

#define holds_lock(to_write) \
	((to_write) ? LWLockHeldByMeInMode(rc_registry_lock, LW_EXCLUSIVE) : LWLockHeldByMe(rc_registry_lock))

/* Every coordinator is a worker; the rest is room for held databases. */
static int
database_count(void)
{
	return max_worker_processes + 64;
}

/* The shared memory that the registry needs. */
Size
rc_registry_size(void)
{
	return MAXALIGN(sizeof(RcRegistry)) + MAXALIGN(sizeof(RcDatabase) * database_count()) +
		   sizeof(RcStream) * rc_max_subscriptions;
}

/* Find that memory, and lay it out if it is new. */
void
rc_registry_attach(LWLock *lock)
{
	bool found;
	char *next = ShmemInitStruct("repcoord registry", rc_registry_size(), &found);

	rc_registry = (RcRegistry *) next;
	rc_registry_lock = lock;
	if (found)
		return;

	memset(next, 0, rc_registry_size());

	rc_registry->ndatabases = database_count();
	rc_registry->nstreams = rc_max_subscriptions;
	next += MAXALIGN(sizeof(RcRegistry));
	rc_registry->databases = (RcDatabase *) next;
	next += MAXALIGN(sizeof(RcDatabase) * database_count());
	rc_registry->streams = (RcStream *) next;
	for (int i = 0; i < rc_registry->ndatabases; i++)
	{
		pg_atomic_init_u64(&rc_registry->databases[i].changes, 0);
		pg_atomic_init_u64(&rc_registry->databases[i].placements, 0);
		pg_atomic_init_u64(&rc_registry->databases[i].dispatcher.last_commit, 0);
	}
}

/* Do we have shared memory? Only a preloaded library does. */
bool
rc_shmem_ready(void)
{
	return rc_registry != NULL;
}

/* Raise an error, with the remedy, unless we have shared memory. */
void
rc_shmem_require(void)
{
	if (!rc_shmem_ready())
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("repcoord is not preloaded"),
				errhint("Add repcoord to shared_preload_libraries and restart the server."));
}

/* A database's entry, or NULL. With "create", a free one is taken if it has none. */
RcDatabase *
rc_database_find(Oid dboid, bool create)
{
	RcDatabase *unused = NULL;

	Assert(OidIsValid(dboid) && holds_lock(create));
	for (int i = 0; i < rc_registry->ndatabases; i++)
	{
		RcDatabase *database = &rc_registry->databases[i];

		if (database->dboid == dboid)
			return database;
		if (unused == NULL && !OidIsValid(database->dboid))
			unused = database;
	}
	if (!create || unused == NULL)
		return NULL;

	unused->dboid = dboid;
	unused->wanted = false;
	unused->starved = false;
	unused->has_queue = unused->wants_reports = false;
	unused->watched_at = 0;
	unused->failure[0] = unused->dispatcher.failure[0] = '\0';
	unused->settled = pg_atomic_read_u64(&unused->changes);
	return unused;
}

/*
 * The entry of one of the current database's streams, or NULL. With "create", a free one is taken
 * if it has none.
 */
RcStream *
rc_stream_find(const pg_uuid_t *id, bool create)
{
	RcStream *unused = NULL;

	Assert(holds_lock(create));
	for (int i = 0; i < rc_registry->nstreams; i++)
	{
		RcStream *stream = &rc_registry->streams[i];

		if (stream->dboid == MyDatabaseId && rc_uuid_equal(&stream->id, id))
			return stream;
		if (unused == NULL && !OidIsValid(stream->dboid))
			unused = stream;
	}
	if (!create || unused == NULL)
		return NULL;

	memset(unused, 0, sizeof(RcStream));
	unused->dboid = MyDatabaseId;
	unused->id = *id;
	return unused;
}

/* Tell a stream's loaders to exit. Returns whether it has any. */
bool
rc_stream_terminate_loaders(const RcStreamStatus *status)
{
	bool any = false;

	Assert(holds_lock(false));
	for (size_t i = 0; i < lengthof(status->copies); i++)
	{
		if (status->copies[i].pid != 0)
			kill(status->copies[i].pid, SIGTERM);
		any |= status->copies[i].pid != 0;
	}
	return any;
}

/* Tell a stream's processes to exit. Returns whether it has any. The pool lets go of a stream by itself. */
bool
rc_stream_terminate(const RcStream *stream)
{
	if (stream->pid != 0 && stream->pool_member == 0)
		kill(stream->pid, SIGTERM);
	if (stream->status.copier_pid != 0)
		kill(stream->status.copier_pid, SIGTERM);
	return rc_stream_terminate_loaders(&stream->status) || stream->pid != 0 || stream->status.copier_pid != 0;
}

/* The entry of a database in which a process may start, as no statement holds it; or NULL. */
RcDatabase *
rc_database_find_unheld(Oid dboid)
{
	RcDatabase *database = rc_database_find(dboid, false);

	return database != NULL && database->holds == 0 ? database : NULL;
}

/* Give up the stream that this process has applied, and tell the coordinator. */
void
rc_stream_release(RcDatabase *database, RcStream *stream)
{
	RcStreamStatus *status = &stream->status;

	Assert(holds_lock(true));
	stream->pid = 0;
	stream->latch = NULL;
	stream->pool_member = 0;
	if (status->copier_pid == 0)
	{
		status->copies[0].table = InvalidOid;
		(void) rc_stream_terminate_loaders(status);
	}
	if (status->caught_up)
		status->applied_time = GetCurrentTimestamp();
	status->caught_up = false;
	if (status->state == RC_STREAM_COPYING || status->state == RC_STREAM_STREAMING)
		status->state = RC_STREAM_STARTING;
	if (database->latch != NULL)
		SetLatch(database->latch);
}

/* Set the launcher's latch, if it runs. */
void
rc_launcher_wake(void)
{
	if (rc_registry->launcher_latch != NULL)
		SetLatch(rc_registry->launcher_latch);
}

/* Count a change of a database's declared state, and wake its workers, or the launcher for it. */
void
rc_database_changed(Oid dboid)
{
	RcDatabase *database;

	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	database = rc_database_find(dboid, true);
	if (database == NULL)
		rc_registry->rescan = true;
	else
	{
		database->wanted = true;
		pg_atomic_fetch_add_u64(&database->changes, 1);
	}

	if (database != NULL && database->latch != NULL)
		SetLatch(database->latch);
	else
		rc_launcher_wake();

	for (int i = 0; i < rc_registry->nstreams; i++)
	{
		if (rc_registry->streams[i].dboid == dboid && rc_registry->streams[i].latch != NULL)
			SetLatch(rc_registry->streams[i].latch);
	}
	LWLockRelease(rc_registry_lock);
}

static void
announce_change(XactEvent event, void *arg)
{
	if (!change_pending)
		return;

	if (event == XACT_EVENT_PRE_PREPARE)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot PREPARE a transaction that has configured repcoord"),
				errhint("Commit the repcoord calls in a transaction of their own."));
	if (event == XACT_EVENT_COMMIT)
		rc_database_changed(MyDatabaseId);
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT)
		change_pending = false;
}

/*
 * Have this transaction's commit count as such a change. The workers hear of the change before the
 * client hears of the commit.
 */
void
rc_database_changed_at_commit(void)
{
	static bool registered;

	if (!rc_shmem_ready())
		return;
	if (!registered)
		RegisterXactCallback(announce_change, NULL);
	registered = true;
	change_pending = true;
}

/* Has the coordinator acted on every committed change? */
bool
rc_database_settled(Oid dboid)
{
	RcDatabase *database;
	bool settled;

	LWLockAcquire(rc_registry_lock, LW_SHARED);
	database = rc_database_find(dboid, false);
	settled = database == NULL || !database->wanted ||
			  database->settled == pg_atomic_read_u64(&database->changes);
	LWLockRelease(rc_registry_lock);
	return settled;
}

/*
 * Tell a database's workers to exit, and start none until the release.
 * Returns false if there is nothing to release.
 */
bool
rc_database_hold(Oid dboid)
{
	RcDatabase *database;

	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	database = rc_database_find(dboid, true);
	if (database != NULL)
	{
		database->holds++;
		if (database->pid != 0)
			kill(database->pid, SIGTERM);
	}
	for (int i = 0; i < rc_registry->nstreams; i++)
	{
		if (rc_registry->streams[i].dboid == dboid)
			(void) rc_stream_terminate(&rc_registry->streams[i]);
	}
	LWLockRelease(rc_registry_lock);
	return database != NULL;
}

/* Undo rc_database_hold(), so that the database's workers come back. */
void
rc_database_release(Oid dboid)
{
	RcDatabase *database;

	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	database = rc_database_find(dboid, false);
	Assert(database == NULL || database->holds > 0);
	if (database != NULL)
		database->holds--;
	rc_launcher_wake();
	LWLockRelease(rc_registry_lock);
}

/* Copy a stream's status. Without an entry, it is that of a new stream. */
bool
rc_stream_read(const pg_uuid_t *id, RcStreamStatus *status)
{
	RcStream *stream;

	memset(status, 0, sizeof(RcStreamStatus));
	LWLockAcquire(rc_registry_lock, LW_SHARED);
	stream = rc_stream_find(id, false);
	if (stream != NULL)
		*status = stream->status;
	LWLockRelease(rc_registry_lock);
	return stream != NULL;
}

/* Reset the status of a stream that starts anew, perhaps in another history. The lock is held. */
void
rc_stream_forget_positions(RcStreamStatus *status)
{
	RcStreamStatus fresh = {.resumes = status->resumes, .copier_pid = status->copier_pid};

	Assert(holds_lock(true));
	if (status->copier_pid != 0)
		kill(status->copier_pid, SIGTERM);
	memcpy(fresh.copies, status->copies, sizeof(fresh.copies));
	*status = fresh;
}

/* A stream's state as the views give it. */
const char *
rc_stream_state_name(RcStreamState state)
{
	static const char *const names[] = {
		[RC_STREAM_STARTING] = "starting",
		[RC_STREAM_COPYING] = "copying",
		[RC_STREAM_STREAMING] = "streaming",
		[RC_STREAM_RETRYING] = "retrying",
		[RC_STREAM_STOPPED] = "stopped",
	};

	return names[state];
}

/* Store text in a buffer of RC_REASON_SIZE, cut at a character's end. */
void
rc_reason_set(char *reason, const char *text)
{
	int length = pg_mbcliplen(text, (int) strlen(text), RC_REASON_SIZE - 1);

	strlcpy(reason, text, length + 1);
}

/* In a PG_CATCH that throws again: leave the error's summary in one of the registry's buffers. */
void
rc_failure_record(char *failure)
{
	MemoryContextSwitchTo(TopMemoryContext);
	LWLockReleaseAll();
	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	rc_reason_set(failure, rc_error_summary(CopyErrorData()));
	LWLockRelease(rc_registry_lock);
}

/* Have this database's dispatcher, if it has one, decode all that this process has committed or flushed. */
void
rc_dispatcher_wake(void)
{
	/* An entry that is in use stays where it is, so this needs no lock. */
	for (int i = 0; i < rc_registry->ndatabases; i++)
	{
		volatile RcDatabase *database = &rc_registry->databases[i];
		Latch *latch;
		uint64 last;

		if (database->dboid != MyDatabaseId || (latch = database->dispatcher.latch) == NULL)
			continue;
		last = pg_atomic_read_u64(&database->dispatcher.last_commit);
		while (last < XactLastCommitEnd && !pg_atomic_compare_exchange_u64(&database->dispatcher.last_commit, &last, XactLastCommitEnd))
			;
		SetLatch(latch);
	}
}
