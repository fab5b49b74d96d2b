/*-------------------------------------------------------------------------
 *
 * parallel.c
 *	  The parallel apply worker, which applies a large transaction before it commits.
 *
 * Its work is disposable, as the apply worker keeps a spool of the same blocks. So it takes
 * only the plain path, and gives up at anything else: a conflict, DDL, an error, a wait for
 * a lock. It also gives up when another process waits for one of its locks. The source may
 * leave the transaction open for hours. And the apply worker may be behind that process, in
 * a deadlock that the server would not see, since we wait for data and not for a lock.
 *
 * The apply worker lends it the origin for the commit, and waits. The origin's position
 * then says whether it committed, whatever has become of the process.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/dsm.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "storage/shm_mq.h"
#include "utils/array.h"
#include "utils/fmgrprotos.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "apply/messages.h"
#include "apply/writer.h"
#include "apply/xact.h"
#include "base/process.h"
#include "base/query.h"
#include "base/session.h"
#include "catalog/subscribed.h"
#include "catalog/subscription.h"
#include "subscribe/parallel.h"

#define QUEUE_SIZE ((Size) 4 * 1024 * 1024)

/* The start of the shared segment, which the queue follows. */
typedef struct Shared
{
	pg_uuid_t subscription;
	RepOriginId origin;
	int encoding;
	RcBegin begin;
} Shared;

/* What precedes each frame in the queue. The commit has no frame. */
typedef struct Header
{
	RcBegin begin;
	int64 parked;
	XLogRecPtr end_lsn;	 /* valid in the commit */
	XLogRecPtr progress; /* the origin's, which nothing else may have moved */
} Header;

struct RcParallel
{
	RepOriginId origin;
	dsm_segment *segment;
	shm_mq_handle *queue;
	BackgroundWorkerHandle *handle;
	MemoryContextCallback on_reset;
};

PGDLLEXPORT void rc_parallel_main(Datum arg);

static shm_mq *
queue_of(Shared *shared)
{
	return (shm_mq *) ((char *) shared + MAXALIGN(sizeof(Shared)));
}

static void
release(void *arg)
{
	RcParallel *parallel = arg;

	TerminateBackgroundWorker(parallel->handle);
	dsm_detach(parallel->segment);
	pfree(parallel->handle);
}

/*
 * Start a worker for the streamed transaction whose first block this is. Returns NULL if the
 * server has no worker or segment to spare.
 */
RcParallel *
rc_parallel_start(RcRound *round, const RcStreamBlock *first)
{
	RcParallel *parallel = palloc(sizeof(RcParallel));
	Shared *shared;
	shm_mq *queue;
	dsm_handle handle;

	Assert(!IsTransactionState() && rc_round_has_origin(round));

	parallel->origin = round->origin;
	parallel->segment = dsm_create(MAXALIGN(sizeof(Shared)) + QUEUE_SIZE, DSM_CREATE_NULL_IF_MAXSEGMENTS);
	if (parallel->segment == NULL)
		return NULL;

	shared = dsm_segment_address(parallel->segment);
	*shared = (Shared){round->subscription->id, round->origin, round->writer->encoding, first->begin};
	queue = shm_mq_create(queue_of(shared), QUEUE_SIZE);
	shm_mq_set_sender(queue, MyProc);

	handle = dsm_segment_handle(parallel->segment);
	parallel->handle = rc_process_start("parallel", round->subscription->name, MyDatabaseId, &handle, sizeof(handle));
	if (parallel->handle == NULL)
	{
		dsm_detach(parallel->segment);
		return NULL;
	}
	parallel->queue = shm_mq_attach(queue, parallel->segment, parallel->handle);
	parallel->on_reset.func = release;
	parallel->on_reset.arg = parallel;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &parallel->on_reset);
	return parallel;
}

static bool
send_message(RcParallel *parallel, const Header *header, const char *frame, int length)
{
	shm_mq_iovec pieces[] = {{(const char *) header, sizeof(Header)}, {frame, length}};

	return shm_mq_sendv(parallel->queue, pieces, length > 0 ? 2 : 1, false, true) == SHM_MQ_SUCCESS;
}

/* Pass a block to the worker, with our count of parked changes. Returns false if it has given up. */
bool
rc_parallel_send(RcParallel *parallel, const RcStreamBlock *block, int64 parked)
{
	return send_message(parallel, &(Header){block->begin, parked}, block->frame, block->length);
}

static void
await_exit(RcParallel *parallel)
{
	if (WaitForBackgroundWorkerShutdown(parallel->handle) != BGWH_STOPPED)
		proc_exit(1);
}

/* End the worker, and wait until it and its locks are gone. */
void
rc_parallel_stop(RcParallel *parallel)
{
	TerminateBackgroundWorker(parallel->handle);
	await_exit(parallel);
}

/* Lend the worker the origin, and have it commit. Returns whether it did. */
bool
rc_parallel_commit(RcParallel *parallel, const RcBegin *begin, XLogRecPtr end_lsn)
{
	Header header = {*begin, 0, end_lsn, replorigin_session_get_progress(false)};

	Assert(!IsTransactionState());

	replorigin_session_reset();
	(void) send_message(parallel, &header, NULL, 0);
	await_exit(parallel);
	rc_origin_session_setup(parallel->origin);
	if (replorigin_session_get_progress(true) != end_lsn)
		return false;

	/* That has flushed it. An acknowledgement waits for the standbys as if the commit were ours. */
	XactLastCommitEnd = GetFlushRecPtr(NULL);
	return true;
}

static bool
is_blocking(int pid)
{
	ArrayType *blockers = DatumGetArrayTypeP(DirectFunctionCall1(pg_blocking_pids, Int32GetDatum(pid)));

	for (int i = 0; i < ArrayGetNItems(ARR_NDIM(blockers), ARR_DIMS(blockers)); i++)
	{
		if (((const int32 *) ARR_DATA_PTR(blockers))[i] == MyProcPid)
			return true;
	}
	return false;
}

/* The wait events are read with no lock, as they only say whom to ask about. */
static void
yield_to_waiters(void)
{
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "repcoord waiters", ALLOCSET_SMALL_SIZES));

	for (uint32 i = 0; i < ProcGlobal->allProcCount; i++)
	{
		const volatile PGPROC *proc = &ProcGlobal->allProcs[i];
		int pid = proc->pid;

		if ((proc->wait_event_info & 0xFF000000) == PG_WAIT_LOCK && is_blocking(pid))
			ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE), errmsg("it holds a lock that process %d waits for", pid));
	}
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

/* Returns the next message's size. */
static Size
await_message(shm_mq_handle *queue, char **message)
{
	static TimestampTz look_at;
	shm_mq_result result;
	Size size;

	for (;;)
	{
		TimestampTz now = GetCurrentTimestamp();

		if (now >= look_at)
		{
			yield_to_waiters();
			look_at = TimestampTzPlusMilliseconds(now, DeadlockTimeout);
		}
		result = shm_mq_receive(queue, &size, (void **) message, true);
		if (result != SHM_MQ_WOULD_BLOCK)
			break;
		rc_process_sleep(TimestampDifferenceMilliseconds(now, look_at));
	}
	if (result != SHM_MQ_SUCCESS)
		proc_exit(0);
	return size;
}

static RcApplier *
create_applier(const Shared *shared)
{
	RcSubscription *subscription;
	RcWriter *writer;
	List *tables;

	rc_transaction_begin();
	subscription = rc_subscription_serve(&shared->subscription);
	if (subscription == NULL)
		proc_exit(0);
	tables = rc_tables_load(subscription);
	rc_transaction_commit();

	SetConfigOption("application_name", subscription->name, PGC_USERSET, PGC_S_OVERRIDE);
	writer = rc_writer_create(subscription, shared->origin, RC_XACT_TENTATIVE);
	writer->encoding = shared->encoding;
	writer->tables = tables;
	return rc_applier_create(writer, tables, InvalidXLogRecPtr);
}

static void
apply_transaction(const Shared *shared, shm_mq_handle *queue)
{
	RcApplier *applier = create_applier(shared);
	RcWriter *writer = applier->writer;
	Header header;

	/* Tables that are behind are the apply worker's to catch up. */
	applier->behind = NIL;
	rc_applier_begin(applier, &shared->begin);
	for (;;)
	{
		char *message;
		Size size = await_message(queue, &message);

		memcpy(&header, message, sizeof(Header));
		applier->begin = header.begin;
		if (header.end_lsn != InvalidXLogRecPtr)
			break;

		/* The apply worker has committed rows that these may change, and may have parked some. */
		writer->parked = header.parked;
		writer->transactions++;
		if (writer->open)
			rc_writer_new_snapshot();
		rc_applier_apply_block(applier, message + sizeof(Header), (int) (size - sizeof(Header)), NULL);
	}

	rc_origin_session_setup(shared->origin);
	if (replorigin_session_get_progress(false) != header.progress)
		proc_exit(0);
	rc_applier_end(applier, header.end_lsn);
	rc_applier_commit(applier);
}

/* A parallel apply worker's entry point: apply one streamed transaction, or log why not. */
void
rc_parallel_main(Datum arg)
{
	MemoryContext context;
	dsm_segment *segment;
	dsm_handle handle;
	Shared *shared;

	rc_session_init_replica(DatumGetObjectId(arg));
	rc_xact_init_origin();
	rc_session_set_lock_timeout(Max(DeadlockTimeout / 2, 1));
	context = AllocSetContextCreate(TopMemoryContext, "repcoord parallel apply", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(context);

	memcpy(&handle, MyBgworkerEntry->bgw_extra, sizeof(handle));
	segment = dsm_attach(handle);
	if (segment == NULL)
		return;
	shared = dsm_segment_address(segment);
	shm_mq_set_receiver(queue_of(shared), MyProc);
	pgstat_report_activity(STATE_RUNNING, "applying a transaction that has yet to commit");

	PG_TRY();
	{
		apply_transaction(shared, shm_mq_attach(queue_of(shared), segment, NULL));
	}
	PG_CATCH();
	{
		const ErrorData *error;

		rc_xact_forget_origin();
		error = rc_error_catch(context);
		ereport(LOG, errmsg("repcoord will apply a large transaction after its commit: %s", error->message));
	}
	PG_END_TRY();
}
