/*-------------------------------------------------------------------------
 *
 * supervisor.c
 *	  Starting the dispatcher, and waking it.
 *
 * The server wakes only walsenders when WAL is flushed. So each transaction of a hub's database that
 * has written some wakes the dispatcher as it ends.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "base/errand.h"
#include "base/process.h"
#include "base/query.h"
#include "base/registry.h"
#include "base/retry.h"
#include "catalog/installed.h"
#include "outbox/supervisor.h"

static RcErrand errand = {"dispatcher"};

static void
report(const char *failure)
{
	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	rc_reason_set(rc_database_find(MyDatabaseId, false)->dispatcher.failure, failure);
	LWLockRelease(rc_registry_lock);
}

/* In the coordinator: see that it runs. Returns when to call again. Once it "has_ended", it may be needed no more. */
TimestampTz
rc_dispatcher_keep(bool *has_ended)
{
	static TimestampTz started_at;
	static TimestampTz start_at;
	static int failures;
	bool was_running = errand.handle != NULL;
	TimestampTz now = GetCurrentTimestamp();

	if (rc_errand_is_running(&errand))
		return DT_NOEND;
	if (was_running)
	{
		*has_ended = true;
		failures = TimestampDifferenceExceeds(started_at, now, rc_max_retry_interval) ? 1 : failures + 1;
		start_at = TimestampTzPlusMilliseconds(now, rc_retry_delay(failures, rc_max_retry_interval));
	}
	if (start_at > now)
		return start_at;

	started_at = now;
	if (rc_errand_start(&errand, NULL, 0))
		return DT_NOEND;
	report(RC_NO_WORKER_SLOT);
	return TimestampTzPlusMilliseconds(now, Min(RC_SLOT_RETRY_MS, rc_max_retry_interval));
}

/* In the coordinator: end it, and then remove its slot and rows if asked to. Returns false until that is done. */
bool
rc_dispatcher_dismiss(bool drops_outbox)
{
	if (rc_errand_is_running(&errand))
	{
		TerminateBackgroundWorker(errand.handle);
		return false;
	}
	report("");
	if (drops_outbox)
	{
		rc_transaction_begin();
		if (rc_catalog_lock())
			rc_query_rows("SELECT repcoord.close_outbox() WHERE repcoord.has_spare_outbox()");
		rc_transaction_commit();
	}
	return true;
}

static void
after_commit(XactEvent event, void *arg)
{
	static XLogRecPtr announced;

	if (event != XACT_EVENT_COMMIT || ProcLastRecPtr == announced || !rc_registry->has_had_dispatcher)
		return;
	announced = ProcLastRecPtr;
	rc_dispatcher_wake();
}

/* Call once, in the postmaster. */
void
rc_dispatcher_watch_commits(void)
{
	RegisterXactCallback(after_commit, NULL);
}
