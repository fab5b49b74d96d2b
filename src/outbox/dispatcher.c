/*-------------------------------------------------------------------------
 *
 * dispatcher.c
 *	  The dispatcher, which decodes a hub's WAL once for all of its workers.
 *
 * 	WAL --> journal --+-- at once ---------> tail, in shared memory --+--> feed --> worker
 * 	                  +-- about each second --> repcoord.outbox ------+
 *
 * A worker's lane has what is routed to it, and one more lane has what goes to all. Only the feeds of
 * the lanes that a commit touches are woken. A worker's position is an LSN of the hub, as with a slot.
 *
 * The table's rows commit together with the position up to which they reach, and the slot moves only
 * once that commit is safe. So after a crash or a failover the rest is decoded again, and a worker that
 * has had some of it from the tail just starts further on. What a lane's readers have acknowledged by
 * the time of a store is never written.
 *
 * A new reader commits before its worker takes a snapshot, and we look for new readers after we have
 * read how far the WAL goes. So no commit after that snapshot is decoded without it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/pg_lsn.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/errand.h"
#include "base/process.h"
#include "base/query.h"
#include "base/registry.h"
#include "base/standbys.h"
#include "base/waits.h"
#include "catalog/installed.h"
#include "outbox/pack.h"
#include "publish/local.h"

/* The longest that what has been decoded waits behind a backlog, and the records between looks at the clock. */
#define BATCH_MS	   50
#define CLOCK_INTERVAL 256

/* A store writes WAL itself, so a position that has come alone waits for one of the last two. */
#define STORE_SOON_MS 200
#define STORE_MS	  1000
#define IDLE_BYTES	  (256 * 1024)
#define IDLE_MS		  60000

/* Nobody tells us when an asynchronous commit is flushed. */
#define FLUSH_POLL_MS 10

/* Waking a feed costs far more than a row. So a turn that has woken many is followed by a pause, in which commits gather. */
#define PAUSE_PER_FEED_US 250
#define MIN_PAUSE_US	  1000
#define MAX_PAUSE_US	  50000

/* A store deletes at most this many rows more than it inserts, so as not to hold up the next commits. */
#define SPARE_DELETES 256

/* What repcoord.advance_outbox() has said of the table. */
typedef enum Backlog
{
	BACKLOG_EMPTY,
	BACKLOG_HELD,
	BACKLOG_DUE,
} Backlog;

typedef struct Dispatcher
{
	RcDatabase *database;
	uint64 changes; /* the database's count of them, before the roster was read */
	RcRoster roster;
	RcTail *tail;
	RcJournal *journal;
	RcJournalNews news;
	LogicalDecodingContext *decoding;
	RcPosition position; /* all before it is in the journal or the table */

	int woken; /* feeds, in this turn */
	TimestampTz stored_at;
	bool is_awaited; /* a mark has passed since then */
	Backlog backlog;
	XLogRecPtr first_lsn; /* of the table, when we started */
	XLogRecPtr unsafe;	  /* where the slot goes next, once our WAL up to "unsafe_at" is safe */
	XLogRecPtr unsafe_at;
} Dispatcher;

/* For writing rows to the table. */
typedef struct Store
{
	SPIPlanPtr plan;
	RcFrameWriter writer;
	const RcPackedLane *lane;
	int rows;
} Store;

PGDLLEXPORT void rc_dispatcher_main(Datum arg);

/* Begin one of our own transactions. This exits if the extension is gone. */
static void
begin_transaction(void)
{
	InvalidateSystemCaches();
	rc_transaction_begin();
	if (!rc_catalog_lock())
		proc_exit(0);
}

static void
commit_transaction(void)
{
	rc_transaction_commit();
	InvalidateSystemCaches();
}

static RcLaneEnd *
end_of(const Dispatcher *self, const RcPackedLane *lane)
{
	return lane->member != NULL ? &lane->member->place->lane : &self->tail->all;
}

/* Say how far the lanes and the marks have got, and wake the feeds that this concerns. The lock is held, and is released. */
static void
announce(Dispatcher *self, List *lanes)
{
	RcTail *tail = self->tail;
	bool wakes_all = self->news.is_marked;
	List *woken = self->news.marked;
	ListCell *cell;

	tail->position = self->position;
	if (self->news.is_marked)
		tail->all.marked = self->position.lsn;
	foreach(cell, self->news.marked)
		((RcMember *) lfirst(cell))->place->lane.marked = self->position.lsn;
	foreach(cell, lanes)
	{
		const RcPackedLane *lane = lfirst(cell);
		RcLaneEnd *end = end_of(self, lane);

		end->in_tail = tail->used > 0 ? end->in_tail + lane->size : 0;
		if (tail->stored_lsn == self->position.lsn)
			end->stored = Max(end->stored, lane->packed);
		if (lane->given <= end->given)
			continue;
		end->given = lane->given;
		if (lane->member != NULL)
			woken = lappend(woken, lane->member);
		else
			wakes_all = true;
	}
	LWLockRelease(rc_tail_lock);

	for (int i = 0; i < (wakes_all ? self->roster.count : list_length(woken)); i++)
		rc_tail_wake(wakes_all ? self->roster.members[i].place : ((RcMember *) list_nth(woken, i))->place);
	self->woken += wakes_all ? self->roster.count : list_length(woken);
	list_free(woken);
	self->is_awaited |= self->news.is_marked;
	self->news.marked = NIL;
	self->news.is_marked = false;
}

static void
insert_frame(void *arg, const char *frame, int length)
{
	Store *store = arg;
	text *bytes = cstring_to_text_with_len(frame, length);
	Datum values[] = {Int32GetDatum(store->lane->lane), LSNGetDatum(store->lane->last_lsn), Int64GetDatum(store->lane->last_ordinal),
					  PointerGetDatum(bytes)};
	MemoryContext caller = CurrentMemoryContext;

	if (store->plan == NULL)
		store->plan = SPI_prepare("SELECT repcoord.store_outbox_row($1, $2, $3, $4)", lengthof(values), (Oid[]){INT4OID, PG_LSNOID, INT8OID, BYTEAOID});
	if (SPI_execute_plan(store->plan, values, NULL, false, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not store a row of the outbox");
	SPI_freetuptable(SPI_tuptable);
	MemoryContextSwitchTo(caller);
	pfree(bytes);
	store->rows++;
}

static void
insert_row(void *arg, const RcPackedLane *lane)
{
	Store *store = arg;

	store->lane = lane;
	appendBinaryStringInfoNT(&store->writer.messages, lane->bytes.data, lane->bytes.len);
	rc_frame_flush(&store->writer);
}

static Backlog
advance_table(const Dispatcher *self, int room)
{
	StringInfoData names;
	StringInfoData positions;
	const char *verdict;

	initStringInfo(&names);
	initStringInfo(&positions);
	for (int i = 0; i < self->roster.count; i++)
	{
		appendStringInfo(&names, "%s ", self->roster.members[i].slot_name);
		appendStringInfo(&positions, "%X/%X ", LSN_FORMAT_ARGS(self->roster.members[i].acknowledged));
	}
	verdict = rc_query_value("SELECT repcoord.advance_outbox($1::pg_lsn, string_to_array(rtrim($2), ' '), string_to_array(rtrim($3), ' ')::pg_lsn[], $4::int)",
							 rc_lsn_to_text(self->position.lsn), names.data, positions.data, rc_int_to_text(room));
	return strcmp(verdict, "empty") == 0 ? BACKLOG_EMPTY : strcmp(verdict, "held") == 0 ? BACKLOG_HELD
																						: BACKLOG_DUE;
}

/* Move the journal to the table, and empty the tail. */
static void
store_journal(Dispatcher *self)
{
	MemoryContext caller = CurrentMemoryContext;
	Store store = {0};
	List *lanes;

	rc_frame_writer_init(&store.writer, true, insert_frame, &store);
	(void) rc_roster_read_acknowledged(&self->roster);
	begin_transaction();
	SPI_connect();
	PushActiveSnapshot(GetTransactionSnapshot());
	MemoryContextSwitchTo(caller);
	lanes = rc_pack_journal(self->journal, RC_JOURNAL_ALL, &self->roster, insert_row, &store);
	PopActiveSnapshot();
	SPI_finish();
	MemoryContextSwitchTo(caller);
	self->backlog = advance_table(self, store.rows + SPARE_DELETES);
	commit_transaction();

	LWLockAcquire(rc_tail_lock, LW_EXCLUSIVE);
	self->tail->stored_lsn = self->position.lsn;
	self->tail->used = 0;
	announce(self, lanes);
	rc_journal_clear(self->journal);
	self->stored_at = GetCurrentTimestamp();
	self->is_awaited = false;
}

static void
append_row(void *rows, const RcPackedLane *lane)
{
	appendBinaryStringInfoNT(rows, (const char *) &(RcTailRow){lane->lane, lane->bytes.len}, sizeof(RcTailRow));
	appendBinaryStringInfoNT(rows, lane->bytes.data, lane->bytes.len);
}

/* Put what is new into the tail. Returns false if it does not fit. */
static bool
extend_tail(Dispatcher *self)
{
	RcTail *tail = self->tail;
	StringInfoData rows;
	List *lanes;
	ListCell *cell;

	if (self->news.bytes > RC_TAIL_SIZE)
		return false;
	initStringInfo(&rows);
	lanes = rc_pack_journal(self->journal, RC_JOURNAL_NEW, &self->roster, append_row, &rows);
	if (rows.len > RC_TAIL_SIZE - tail->used)
		return false;
	foreach(cell, lanes)
	{
		if (end_of(self, lfirst(cell))->in_tail + ((const RcPackedLane *) lfirst(cell))->size > RC_TAIL_LANE_SIZE)
			return false;
	}

	LWLockAcquire(rc_tail_lock, LW_EXCLUSIVE);
	memcpy(tail->rows + tail->used, rows.data, rows.len);
	tail->used += rows.len;
	announce(self, lanes);
	return true;
}

/* Decode up to "end", or as much as makes a batch. */
static void
decode(Dispatcher *self, XLogRecPtr end, TimestampTz started)
{
	const XLogReaderState *reader = self->decoding->reader;
	bool caught_up;

	for (int records = 1; reader->EndRecPtr < end && self->news.bytes <= RC_TAIL_SIZE; records++)
	{
		rc_local_decode_record(self->decoding);
		if (records % CLOCK_INTERVAL == 0 && TimestampDifferenceExceeds(started, GetCurrentTimestamp(), BATCH_MS))
			break;
	}
	caught_up = reader->EndRecPtr >= end;
	self->position = (RcPosition){Max(self->position.lsn, reader->EndRecPtr),
								  caught_up ? started : Max(self->position.sent_at, self->news.passed_at), caught_up};
}

/* As with a sender, no worker gets ahead of the synchronous standbys, or of those that are listed for a failover slot. */
static void
await_standbys(XLogRecPtr lsn)
{
	TimestampTz started = GetCurrentTimestamp();

	while (rc_synchronous_end(lsn) < lsn)
		rc_standbys_pause(started);
	while (rc_slot_fails_over(MyReplicationSlot) && !rc_standby_slots_have(lsn))
	{
		rc_standby_slots_await(STORE_MS, rc_wait_event(RC_WAIT_SYNC));
		(void) rc_process_reload();
	}
	ConditionVariableCancelSleep();
}

/* An earlier dispatcher's last store may not be safe, so the slot waits for one of ours. */
static void
advance_slot(Dispatcher *self)
{
	if (self->unsafe <= MyReplicationSlot->data.confirmed_flush && self->tail->stored_lsn > self->first_lsn)
	{
		self->unsafe = self->tail->stored_lsn;
		self->unsafe_at = XactLastCommitEnd;
	}
	if (self->unsafe > MyReplicationSlot->data.confirmed_flush && self->unsafe_at <= GetFlushRecPtr(NULL) && rc_standbys_have(self->unsafe_at))
		LogicalConfirmReceivedLocation(self->unsafe);
}

/* How long after the last store the next is due, or -1 if none is. */
static int
store_interval(const Dispatcher *self)
{
	uint64 unstored = self->position.lsn - self->tail->stored_lsn;

	if (self->is_awaited || self->backlog == BACKLOG_DUE)
		return STORE_SOON_MS;
	if (self->news.bytes > 0 || unstored >= IDLE_BYTES)
		return STORE_MS;
	return unstored > 0 ? IDLE_MS : -1;
}

static bool
is_store_due(Dispatcher *self, TimestampTz now)
{
	int interval = store_interval(self);

	return (interval >= 0 && TimestampDifferenceExceeds(self->stored_at, now, interval)) ||
		   (self->backlog == BACKLOG_HELD && TimestampDifferenceExceeds(self->stored_at, now, STORE_MS) && rc_roster_read_acknowledged(&self->roster));
}

static void
load_roster(Dispatcher *self)
{
	if (self->news.bytes > 0)
		store_journal(self);
	rc_journal_clear(self->journal);
	self->changes = pg_atomic_read_u64(&self->database->changes);
	begin_transaction();
	rc_roster_load(&self->roster, self->tail);
	commit_transaction();

	/* A reader that has gone leaves its rows. */
	self->backlog = self->backlog != BACKLOG_EMPTY ? BACKLOG_DUE : BACKLOG_EMPTY;
}

static void
take_turn(Dispatcher *self)
{
	TimestampTz now = GetCurrentTimestamp();
	XLogRecPtr end = GetFlushRecPtr(NULL);

	pg_read_barrier();
	if (self->changes != pg_atomic_read_u64(&self->database->changes))
		load_roster(self);
	rc_slot_set_fails_over(rc_failover_slots);
	decode(self, end, now);
	await_standbys(self->position.lsn);
	if (!extend_tail(self) || is_store_due(self, now))
		store_journal(self);
	advance_slot(self);
}

static void
rest(Dispatcher *self)
{
	long pause_us = Min(self->woken * PAUSE_PER_FEED_US, MAX_PAUSE_US);
	XLogRecPtr flushed;

	self->woken = 0;
	if (self->position.caught_up && pause_us >= MIN_PAUSE_US)
		pg_usleep(pause_us);
	flushed = GetFlushRecPtr(NULL);
	if (self->decoding->reader->EndRecPtr < flushed)
		return;
	if (pg_atomic_read_u64(&self->database->dispatcher.last_commit) > flushed)
		rc_process_sleep(FLUSH_POLL_MS);
	else if (store_interval(self) == STORE_SOON_MS || self->tail->stored_lsn > Max(self->first_lsn, MyReplicationSlot->data.confirmed_flush))
		rc_process_sleep(STORE_SOON_MS / 2);
	else
		rc_process_sleep(STORE_MS);
}

/* Acquire the slot, or make one. Returns the position of the table. This exits if no dispatcher is needed after all. */
static XLogRecPtr
take_slot(void)
{
	const char *name;
	XLogRecPtr start;

	CheckLogicalDecodingRequirements();
	begin_transaction();
	if (!rc_text_to_bool(rc_query_value("SELECT repcoord.needs_dispatcher()")))
		proc_exit(0);
	name = rc_query_value("SELECT repcoord.outbox_slot(), repcoord.take_over_slots()");
	commit_transaction();

	begin_transaction();
	start = rc_text_to_lsn(rc_query_value("SELECT repcoord.resume_outbox()"));
	commit_transaction();

	begin_transaction();
	if (start != InvalidXLogRecPtr)
		rc_local_slot_acquire(name);
	else
	{
		rc_local_slot_make(name);
		ReplicationSlotPersist();
		start = MyReplicationSlot->data.confirmed_flush;
		rc_query_rows("INSERT INTO repcoord.outbox_position VALUES ($1::pg_lsn)", rc_lsn_to_text(start));
	}
	commit_transaction();
	return start;
}

static void
run(Dispatcher *self)
{
	MemoryContext scratch = AllocSetContextCreate(TopMemoryContext, "repcoord dispatcher", ALLOCSET_DEFAULT_SIZES);

	MemoryContextSwitchTo(TopMemoryContext);
	self->position.lsn = self->first_lsn = take_slot();
	self->backlog = BACKLOG_DUE;
	self->tail = rc_tail_create(self->position.lsn);
	self->journal = rc_journal_create(&self->roster, &self->news);
	begin_transaction();
	self->decoding = rc_local_decoding_begin(self->position.lsn, list_make1("repcoord_distributed"), rc_journal_format(self->journal));
	commit_transaction();
	load_roster(self);
	rc_tail_open();
	pgstat_report_activity(STATE_RUNNING, "dispatching");

	for (;;)
	{
		MemoryContextSwitchTo(scratch);
		rc_process_reload();
		take_turn(self);
		MemoryContextReset(scratch);
		rest(self);
	}
}

static void
detach(int code, Datum arg)
{
	RcDatabase *database = (RcDatabase *) DatumGetPointer(arg);

	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	database->dispatcher.latch = NULL;
	database->dispatcher.tail = DSM_HANDLE_INVALID;
	LWLockRelease(rc_registry_lock);
}

/* One that an earlier coordinator has started may still be storing. */
static RcDatabase *
attach(Oid dboid)
{
	RcDatabase *database;
	bool welcome;

	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	database = rc_database_find_unheld(dboid);
	welcome = database != NULL && database->dispatcher.latch == NULL;
	if (welcome)
		database->dispatcher.latch = MyLatch;
	rc_registry->has_had_dispatcher = true;
	LWLockRelease(rc_registry_lock);

	if (!welcome)
		proc_exit(0);
	on_shmem_exit(detach, PointerGetDatum(database));
	return database;
}

/* The dispatcher's process. On an error it leaves the cause in the registry, and the coordinator starts another. */
void
rc_dispatcher_main(Datum arg)
{
	static Dispatcher self;

	self.database = attach(DatumGetObjectId(arg));
	rc_coordinator_session_init(DatumGetObjectId(arg));
	SetConfigOption("application_name", "repcoord dispatcher", PGC_USERSET, PGC_S_OVERRIDE);

	PG_TRY();
	{
		run(&self);
	}
	PG_CATCH();
	{
		rc_failure_record(self.database->dispatcher.failure);
		PG_RE_THROW();
	}
	PG_END_TRY();
}
