/*-------------------------------------------------------------------------
 *
 * report.c
 *	  What the mirror worker tells others, in its entry of the registry.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/timestamp.h"

#include "base/errors.h"
#include "base/retry.h"
#include "base/settings.h"
#include "mirror/report.h"

static RcMirrorEntry *entry;

/*
 * Show what the worker is doing. After a failure, its cause stays in view until the mirror
 * is streaming again.
 */
void
rc_mirror_report(RcStreamState state, const char *reason)
{
	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	if (state == RC_STREAM_STREAMING)
		entry->failures = 0;
	if (entry->failures == 0)
		rc_mirror_entry_set(entry, state, reason);
	LWLockRelease(rc_registry_lock);
}

/* Show how far a batch has got, which our tables may not say if it had no changes. */
void
rc_mirror_report_capture(TimestampTz captured_at, bool behind)
{
	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	entry->captured_at = captured_at;
	entry->behind = behind;
	LWLockRelease(rc_registry_lock);
}

/* Show the error that ends the worker, and tell the coordinator when to start another, if ever. */
void
rc_mirror_report_error(const ErrorData *error)
{
	bool lost = error->sqlerrcode == RC_ERRCODE_MIRROR_LOST;
	bool stopped = lost || error->sqlerrcode == RC_ERRCODE_MIRROR_STOPPED;

	/* Any other error may quote a row or name a host, and repcoord.redact() goes by its code. */
	const char *reason = stopped ? error->message : psprintf("[%s] %s", unpack_sql_state(error->sqlerrcode), error->message);

	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	rc_mirror_entry_set(entry, stopped ? RC_STREAM_STOPPED : RC_STREAM_RETRYING, reason);
	rc_reason_set(entry->detail, error->detail != NULL ? error->detail : "");
	rc_reason_set(entry->hint, error->hint != NULL ? error->hint : "");
	entry->lost = lost;
	entry->errors++;
	entry->retry_at = TimestampTzPlusMilliseconds(GetCurrentTimestamp(),
												  rc_retry_delay(++entry->failures, rc_max_retry_interval));
	LWLockRelease(rc_registry_lock);
}

static void
detach(int code, Datum arg)
{
	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	entry->pid = 0;
	entry->latch = NULL;
	if (entry->failures == 0)
		rc_mirror_entry_set(entry, RC_STREAM_STARTING, "");
	LWLockRelease(rc_registry_lock);
}

/*
 * List this process as the mirror's worker and return its entry, or exit if it is not
 * wanted. It stays listed until its slot is released, which the server does before
 * on_shmem_exit().
 */
RcMirrorEntry *
rc_mirror_attach(const pg_uuid_t *id)
{
	const RcDatabase *database;
	bool welcome;

	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	database = rc_database_find_unheld(MyDatabaseId);
	entry = rc_mirror_entry(id, false);
	welcome = entry != NULL && entry->pid == 0 && database != NULL;
	if (welcome)
	{
		entry->pid = MyProcPid;
		entry->latch = MyLatch;
	}
	LWLockRelease(rc_registry_lock);

	if (!welcome)
		proc_exit(0);
	on_shmem_exit(detach, (Datum) 0);
	return entry;
}
