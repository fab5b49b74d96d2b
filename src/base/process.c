/*-------------------------------------------------------------------------
 *
 * process.c
 *	  Starting our background workers, and what they have in common.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/latch.h"
#include "storage/lwlock.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "base/process.h"
#include "base/waits.h"

/* Before a shorter sleep, statistics that were reported a moment ago can wait for the next one. */
#define LONG_SLEEP_MS 1000

/*
 * Fill in what all our workers have in common. "role" gives the worker its type, and its entry
 * point rc_<role>_main.
 */
void
rc_process_describe(BackgroundWorker *worker, const char *role)
{
	memset(worker, 0, sizeof(BackgroundWorker));
	worker->bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION;
	worker->bgw_start_time = BgWorkerStart_RecoveryFinished;
	worker->bgw_restart_time = BGW_NEVER_RESTART;
	strlcpy(worker->bgw_library_name, "repcoord", sizeof(worker->bgw_library_name));
	snprintf(worker->bgw_function_name, BGW_MAXLEN, "rc_%s_main", role);
	snprintf(worker->bgw_type, BGW_MAXLEN, "repcoord %s", role);
	strlcpy(worker->bgw_name, worker->bgw_type, BGW_MAXLEN);
}

/*
 * Start a worker in a database, with "extra" as its bgw_extra. Returns NULL if no worker slot is
 * free. Our latch is set when the worker exits.
 */
BackgroundWorkerHandle *
rc_process_start(const char *role, const char *object, Oid dboid, const void *extra,
				 size_t extra_size)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	BackgroundWorker worker;
	BackgroundWorkerHandle *handle;
	bool started;

	Assert(extra_size <= BGW_EXTRALEN);
	rc_process_describe(&worker, role);
	snprintf(worker.bgw_name, BGW_MAXLEN, "repcoord %s for %s", role, object);
	worker.bgw_main_arg = ObjectIdGetDatum(dboid);
	worker.bgw_notify_pid = MyProcPid;
	if (extra != NULL)
		memcpy(worker.bgw_extra, extra, extra_size);

	started = RegisterDynamicBackgroundWorker(&worker, &handle);
	MemoryContextSwitchTo(caller);
	return started ? handle : NULL;
}

/* Is the worker starting or running? Once it has exited, this frees the handle and sets it to NULL. */
bool
rc_process_running(BackgroundWorkerHandle **handle)
{
	pid_t pid;

	if (*handle != NULL && GetBackgroundWorkerPid(*handle, &pid) == BGWH_STOPPED)
	{
		pfree(*handle);
		*handle = NULL;
	}
	return *handle != NULL;
}

/* Is this process one of our background workers, as against a session or another extension's? */
bool
rc_process_is_ours(void)
{
	return MyBgworkerEntry != NULL && strcmp(MyBgworkerEntry->bgw_library_name, "repcoord") == 0;
}

/* Sleep until our latch is set or the time is up.  A negative timeout means none. */
void
rc_process_sleep(long timeout_ms)
{
	/* Only a session reports its statistics by itself, and autovacuum goes by them. */
	if (rc_process_is_ours() && !IsTransactionOrTransactionBlock())
		(void) pgstat_report_stat(timeout_ms < 0 || timeout_ms > LONG_SLEEP_MS);
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | (timeout_ms >= 0 ? WL_TIMEOUT : 0),
					 timeout_ms, rc_wait_event(rc_process_is_ours() ? RC_WAIT_IDLE : RC_WAIT_SYNC));
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

/* Read the configuration again if asked to. Returns whether it did. */
bool
rc_process_reload(void)
{
	if (!ConfigReloadPending)
		return false;
	ConfigReloadPending = false;
	ProcessConfigFile(PGC_SIGHUP);
	return true;
}

/* An error on one line, for the status view. repcoord.redact() goes by the leading SQLSTATE. */
char *
rc_error_summary(const ErrorData *error)
{
	char *text = psprintf("[%s] %s%s%s%s%s", unpack_sql_state(error->sqlerrcode), error->message,
						  error->detail || error->hint ? "." : "",
						  error->detail ? psprintf(" %s", error->detail) : "",
						  error->hint ? " " : "", error->hint ? error->hint : "");

	for (char *c = text; *c != '\0'; c++)
	{
		if (*c == '\n' || *c == '\t')
			*c = ' ';
	}
	return text;
}

/* In PG_CATCH: take the error, and abort the transaction so that work can go on. */
ErrorData *
rc_error_catch(MemoryContext context)
{
	ErrorData *error;

	HOLD_INTERRUPTS();
	MemoryContextSwitchTo(context);
	error = CopyErrorData();
	FlushErrorState();
	AbortOutOfAnyTransaction();
	LWLockReleaseAll();
	MemoryContextSwitchTo(context);
	RESUME_INTERRUPTS();
	return error;
}
