/*-------------------------------------------------------------------------
 *
 * pool.c
 *	  A member of a hub's pool, which applies the streams of many workers.
 *
 * The pool does only what never waits: it connects, and applies whole transactions of a moderate
 * size, a stream at a time in turns. The rest of a round is done by an apply worker, which the stream
 * has for as long as it needs one, and which leaves a *pass* that says what it has proven:
 *
 * 	              pass is valid, or the worker is down
 * 	                +-------------------------+
 * 	                v                         |
 * 	coordinator --> POOL ---------------------+
 * 	     ^          |  no pass, and the worker is up; a new round; an error;
 * 	     |          |  a large or slow transaction                             --> PROCESS
 * 	     |          |  a wait for a lock                                       --> PROCESS_IF_FREE
 * 	     |          v
 * 	     +--- apply worker: sets up, proves, copies, gets past the trouble, and leaves a pass
 *
 * Whoever lets go of a stream says in the registry whose turn it is, and placing.c acts on that.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "apply/xact.h"
#include "base/process.h"
#include "base/query.h"
#include "base/session.h"
#include "base/waits.h"
#include "catalog/installed.h"
#include "node/standing.h"
#include "subscribe/pooled.h"

/* The longest wait for a lock. */
#define LOCK_WAIT_MS 50

/* A member that has had no stream for this long exits. */
#define LINGER_MS 5000

#define MAX_EVENTS 64

static RcDatabase *database;
static int member;
static List *streams;
static RcPooled *current; /* whose turn it is */
static uint64 reviewed;	  /* the database's count of changes, as the streams have been shown them */

/* NULL if it has to be made anew, as a set cannot lose a socket. */
static WaitEventSet *sockets;

PGDLLEXPORT void rc_pool_main(Datum arg);

static void
forget_sockets(void)
{
	if (sockets != NULL)
		FreeWaitEventSet(sockets);
	sockets = NULL;
}

/* Take the streams that the coordinator has placed here. */
static void
claim_streams(void)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	for (int i = 0; database->holds == 0 && i < rc_registry->nstreams; i++)
	{
		RcStream *entry = &rc_registry->streams[i];

		if (entry->dboid != MyDatabaseId || entry->pool_member != member || entry->pid != 0)
			continue;
		streams = lappend(streams, rc_pooled_create(database, entry));
		entry->pid = MyProcPid;
		entry->latch = MyLatch;
	}
	LWLockRelease(rc_registry_lock);
	MemoryContextSwitchTo(caller);
}

/* One reading serves all streams. None has a transaction open, so this may wait for its locks. */
static void
review_streams(void)
{
	uint64 changes = pg_atomic_read_u64(&database->changes);
	List *subscriptions = NIL;
	ListCell *cell;

	if (changes == reviewed || streams == NIL)
		return;
	reviewed = changes;
	LockTimeout = 0;
	rc_standing_forget();
	rc_transaction_begin();
	if (rc_catalog_lock() && rc_text_to_bool(rc_query_value("SELECT is_active FROM repcoord.local_node")))
		subscriptions = rc_subscriptions_load();
	rc_transaction_commit();
	rc_writer_give_way(false);

	/* What a node has applied must stand still once it is drained for an upgrade. */
	if (subscriptions == NIL)
		proc_exit(0);
	foreach(cell, streams)
		rc_pooled_review(lfirst(cell), subscriptions, changes);
}

/* Give a turn to each stream that is due for one. Returns when the next is. */
static TimestampTz
take_turns(void)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz wake_at = DT_NOEND;
	ListCell *cell;

	foreach(cell, streams)
	{
		RcPooled *stream = lfirst(cell);
		RcPooledPhase before = stream->phase;

		if (before != RC_POOLED_RELEASED && (stream->is_ready || stream->wake_at <= now))
		{
			stream->is_ready = false;
			current = stream;
			rc_pooled_take_turn(stream);
			current = NULL;
			if (before <= RC_POOLED_CONNECTING)
				forget_sockets();
		}
		if (stream->phase != RC_POOLED_RELEASED)
			wake_at = Min(wake_at, stream->wake_at);
		else
		{
			forget_sockets();
			streams = foreach_delete_current(streams, cell);
			MemoryContextDelete(stream->context);
		}
	}
	return wake_at;
}

static void
make_sockets(void)
{
	ListCell *cell;

	sockets = rc_wait_set_create(list_length(streams) + 2);
	AddWaitEventToSet(sockets, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
	AddWaitEventToSet(sockets, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL, NULL);
	foreach(cell, streams)
	{
		RcAwaited awaited = rc_remote_awaited(((RcPooled *) lfirst(cell))->round.connection);

		AddWaitEventToSet(sockets, awaited.event, awaited.socket, NULL, lfirst(cell));
	}
}

/* Sleep until a stream is ready or due. */
static void
await_streams(TimestampTz wake_at)
{
	long timeout_ms = wake_at != DT_NOEND ? TimestampDifferenceMilliseconds(GetCurrentTimestamp(), wake_at) : -1;
	WaitEvent events[MAX_EVENTS];
	int count;

	if (sockets == NULL)
		make_sockets();
	count = WaitEventSetWait(sockets, timeout_ms, events, lengthof(events), rc_wait_event(RC_WAIT_RECEIVE));
	for (int i = 0; i < count; i++)
	{
		if (events[i].user_data != NULL)
			((RcPooled *) events[i].user_data)->is_ready = true;
		else
			ResetLatch(MyLatch);
	}

	/* A cancel is meant for a statement, and none runs. */
	QueryCancelPending = false;
	CHECK_FOR_INTERRUPTS();
}

/* The stream whose turn it was may have committed what ends its round. */
static void
release_streams(int code, Datum arg)
{
	ListCell *cell;

	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	foreach(cell, streams)
	{
		const RcPooled *stream = lfirst(cell);

		if (stream->entry->pid != MyProcPid)
			continue;
		stream->entry->pass.is_valid &= stream != current;
		rc_stream_release(database, stream->entry);
	}
	LWLockRelease(rc_registry_lock);
}

/* This precedes connecting, which a statement that holds the database would not see. */
static void
attach(Oid dboid)
{
	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	database = rc_database_find_unheld(dboid);
	LWLockRelease(rc_registry_lock);
	if (database == NULL)
		proc_exit(0);
	on_shmem_exit(release_streams, (Datum) 0);
}

/* A member's entry point. Its number is in bgw_extra. */
void
rc_pool_main(Datum arg)
{
	MemoryContext scratch = AllocSetContextCreate(TopMemoryContext, "repcoord pool", ALLOCSET_DEFAULT_SIZES);
	TimestampTz busy_at = GetCurrentTimestamp();
	uint64 placed = 0;

	memcpy(&member, MyBgworkerEntry->bgw_extra, sizeof(member));
	attach(DatumGetObjectId(arg));
	rc_session_init_replica(DatumGetObjectId(arg));
	rc_xact_init_origin();
	rc_writer_limit_waits(LOCK_WAIT_MS);
	pgstat_report_activity(STATE_RUNNING, "streaming");

	while (streams != NIL || !TimestampDifferenceExceeds(busy_at, GetCurrentTimestamp(), LINGER_MS))
	{
		TimestampTz wake_at;

		MemoryContextSwitchTo(scratch);
		if (rc_process_reload())
			rc_writer_give_way(false);
		if (placed != pg_atomic_read_u64(&database->placements))
		{
			placed = pg_atomic_read_u64(&database->placements);
			claim_streams();
		}
		if (streams != NIL)
			busy_at = GetCurrentTimestamp();
		review_streams();
		wake_at = take_turns();
		MemoryContextReset(scratch);

		/* A turn that has waited for a lock has reset our latch. */
		if (placed == pg_atomic_read_u64(&database->placements) && (streams == NIL || reviewed == pg_atomic_read_u64(&database->changes)))
			await_streams(streams != NIL ? wake_at : TimestampTzPlusMilliseconds(busy_at, LINGER_MS));
	}
}
