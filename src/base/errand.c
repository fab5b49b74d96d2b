/*-------------------------------------------------------------------------
 *
 * errand.c
 *	  Errands: work of a coordinator that may have to wait, done by a process of its own.
 *
 * An application's nextval() fails if the coordinator is late to roll a range over.  So
 * whatever asks a peer, or takes as long as a table is large, is an errand.  Its process
 * ends with the work, or with the coordinator.  Where no worker slot is free, the
 * coordinator does what cannot wait itself.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "base/errand.h"
#include "base/process.h"
#include "base/session.h"

/* All that this process has ever started. */
static List *errands;

static void
end_errands(int code, Datum arg)
{
	ListCell *cell;

	foreach(cell, errands)
	{
		RcErrand *errand = lfirst(cell);

		if (errand->handle != NULL)
			TerminateBackgroundWorker(errand->handle);
	}
}

/* Start a static errand.  Returns false if no worker slot is free.  Our latch is set when it ends. */
bool
rc_errand_start(RcErrand *errand, const void *extra, size_t extra_size)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	Assert(errand->handle == NULL);
	if (errands == NIL)
		on_shmem_exit(end_errands, (Datum) 0);
	errands = list_append_unique_ptr(errands, errand);
	MemoryContextSwitchTo(caller);

	errand->handle = rc_process_start(errand->role, psprintf("database %u", MyDatabaseId), MyDatabaseId, extra, extra_size);
	return errand->handle != NULL;
}

/* Has the errand been started, and has it yet to end? */
bool
rc_errand_is_running(RcErrand *errand)
{
	return rc_process_running(&errand->handle);
}

static void
wake(pid_t pid)
{
	PGPROC *proc = BackendPidGetProc(pid);

	if (proc != NULL)
		SetLatch(&proc->procLatch);
}

/* Tell a running errand that there is more to do. */
void
rc_errand_wake(RcErrand *errand)
{
	pid_t pid;

	if (GetBackgroundWorkerPid(errand->handle, &pid) == BGWH_STARTED)
		wake(pid);
}

/* In an errand's process: tell the coordinator that some of the work is done. */
void
rc_errand_wake_coordinator(void)
{
	wake(MyBgworkerEntry->bgw_notify_pid);
}

/* Connect a coordinator, or the process of one of its errands, to its database. */
void
rc_coordinator_session_init(Oid dboid)
{
	rc_session_init_worker(dboid);

	/* Inserts wait for a rollover's commit.  Nothing we write is used without a later flush. */
	SetConfigOption("synchronous_commit", "off", PGC_SUSET, PGC_S_OVERRIDE);
}
