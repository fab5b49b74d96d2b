/*-------------------------------------------------------------------------
 *
 * native.c
 *	  The format that subscribers read: frames of protocol messages.
 *
 * In a walsender, a frame holds as many transactions as fit, since a send() for
 * each message would cost more than the decoding. But the server never tells a
 * plugin that it is about to go idle, and what a plugin holds back then might wait
 * for ever. So this file wraps the walsender's WAL reader, and flushes before any
 * read that would wait. For the same reason a keepalive's LSN says nothing of what
 * has been sent, and positions travel in the frames.
 *
 * A frame costs the subscriber a wake-up, which a hub has from all of its workers. So while the WAL has
 * nothing for it, and nobody waits, a position alone is sent less and less often.
 *
 * A frame that ends inside a transaction is not a "last write", and so has no LSN in its header.
 * That transaction's commit ends another frame. A hub's pool thus knows when it has whole ones.
 *
 * Through the SQL interface, each commit ends its frame.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/commit_ts.h"
#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "access/xlogutils.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/latch.h"
#include "utils/hsearch.h"
#include "utils/timestamp.h"

#include "base/standbys.h"
#include "base/waits.h"
#include "publish/burst.h"
#include "publish/format.h"

/* The longest that a busy sender holds back a frame, and a position alone. */
#define FLUSH_INTERVAL_MS 100
#define MAX_QUIET_MS	  500

/* How long a server that is shutting down waits for its last acknowledgement. */
#define SHUTDOWN_GRACE_MS 2000

/* How long a sender waits for a synchronous standby. It hears of no shutdown meanwhile, and its subscriber of no cause. */
#define STANDBY_PATIENCE_MS 5000

/* The description of a table that the subscriber now has. */
typedef struct Described
{
	Oid id;
	uint64 era;
	StringInfoData message;
} Described;

typedef struct Native
{
	RcFormat format;
	LogicalDecodingContext *ctx;
	RcFrameWriter writer;
	RcFrameWriter block_writer; /* for the inside of "block" */
	RcFrameWriter *changes;		/* one of the two */
	RcStreamBlock block;
	bool in_transaction;
	bool is_cut; /* the last frame has ended inside a transaction */

	HTAB *described;
	uint64 serial; /* rises whenever a description is sent */
	uint64 era;	   /* and this when the subscriber may have lost them */

	XLogPageReadCB read_page;  /* the walsender's own, if we have wrapped it */
	XLogRecPtr readable;	   /* WAL known to be there */
	RcPosition position;	   /* the last one sent */
	bool has_sent;			   /* a frame has followed it */
	bool marked;			   /* a mark has been decoded since */
	bool has_local_commit;	   /* likewise, of one that may wait for a synchronous standby */
	TransactionId last_commit; /* in any database, as of then */
	TimestampTz passed_at;	   /* every commit from before this has been through the plugin */
	TimestampTz flushed_at;
	int quiet_ms; /* how long after that a position alone waits */
	TimestampTz stopping_since;
} Native;

static void
send_frame(void *arg, const char *frame, int length)
{
	Native *native = arg;

	native->is_cut = native->in_transaction;
	native->has_sent = true;
	OutputPluginPrepareWrite(native->ctx, !native->is_cut);
	appendBinaryStringInfoNT(native->ctx->out, frame, length);
	OutputPluginWrite(native->ctx, !native->is_cut);
}

/* Our own commits wait for no standby, so two nodes do not keep each other going. */
static bool
commit_waits_for_us(Native *native)
{
	TransactionId before = native->last_commit;
	RepOriginId origin = InvalidRepOriginId;

	if (MyWalSnd->sync_standby_priority == 0)
		return false;
	if (track_commit_timestamp)
		native->last_commit = GetLatestCommitTsData(NULL, &origin);
	return native->has_local_commit || (native->last_commit != before && origin == InvalidRepOriginId);
}

/* Would a frame now have nothing but a position, for which nobody waits? */
static bool
has_no_news(const Native *native)
{
	return native->writer.messages.len == 0 && !native->has_sent && !native->marked && MyWalSnd->sync_standby_priority == 0;
}

/* Every record before the one being read has been through the plugin. */
static void
send_position(Native *native, XLogRecPtr lsn, bool caught_up, TimestampTz now)
{
	LogicalDecodingContext *ctx = native->ctx;

	if (lsn == native->position.lsn && caught_up == native->position.caught_up &&
		native->writer.messages.len == 0)
		return;

	if (native->marked || TimestampDifferenceExceeds(native->flushed_at, now, 2 * MAX_QUIET_MS))
		native->quiet_ms = 0;
	else if (has_no_news(native))
		native->quiet_ms = Min(2 * native->quiet_ms + 1, MAX_QUIET_MS);

	native->position = (RcPosition){lsn, caught_up ? now : native->passed_at, caught_up,
									native->marked || MyWalSnd->sync_standby_priority > 0, commit_waits_for_us(native)};
	native->marked = native->has_local_commit = false;
	native->flushed_at = GetCurrentTimestamp();
	rc_write_position(&native->writer, &native->position);

	ctx->accept_writes = true;
	ctx->write_xid = InvalidTransactionId;
	ctx->write_location = lsn;
	rc_frame_flush(&native->writer);
	ctx->accept_writes = native->has_sent = false;
}

/* Having caught up again, wait for more WAL for as long as a position alone may. Returns whether it has come. */
static bool
await_wal(Native *native, XLogRecPtr wanted, TimestampTz now)
{
	long timeout_ms = TimestampDifferenceMilliseconds(now, TimestampTzPlusMilliseconds(native->flushed_at, native->quiet_ms));

	if (timeout_ms == 0 || !native->position.caught_up || !has_no_news(native) || RecoveryInProgress())
		return false;
	native->passed_at = now;
	ResetLatch(MyLatch);
	rc_walsender_watch_flushes();
	if (GetFlushRecPtr(NULL) < wanted)
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, Min(timeout_ms, MAX_QUIET_MS), rc_wait_event(RC_WAIT_IDLE));
	ConditionVariableCancelSleep();
	native->readable = GetFlushRecPtr(NULL);
	return native->readable >= wanted;
}

/*
 * A walsender that is told to stop waits until its subscriber has acknowledged
 * everything, and holds up the shutdown meanwhile. The slot keeps what is not
 * acknowledged, so there is no need to wait long.
 */
static void
limit_shutdown_wait(Native *native, TimestampTz now)
{
	if (native->stopping_since == 0)
		native->stopping_since = now;
	else if (TimestampDifferenceExceeds(native->stopping_since, now, SHUTDOWN_GRACE_MS))
		ereport(FATAL,
				errcode(ERRCODE_ADMIN_SHUTDOWN),
				errmsg("terminating repcoord sender before its subscriber has caught up"));
}

/* Wait until the synchronous standbys have the WAL up to "wanted". Returns how far they have it. */
static XLogRecPtr
await_standbys(XLogRecPtr wanted)
{
	TimestampTz started = GetCurrentTimestamp();
	XLogRecPtr end;

	while ((end = rc_synchronous_end(wanted)) < wanted)
	{
		if (TimestampDifferenceExceeds(started, GetCurrentTimestamp(), STANDBY_PATIENCE_MS))
			ereport(ERROR,
					errcode(ERRCODE_CANNOT_CONNECT_NOW),
					errmsg("the source's synchronous standby does not have its latest commits"),
					errhint("Start that standby, or take it out of synchronous_standby_names."));
		rc_standbys_pause(started);
	}
	return end;
}

static int
read_page(XLogReaderState *reader, XLogRecPtr page, int length, XLogRecPtr record, char *buffer)
{
	Native *native = (Native *) *rc_plugin_format(reader->private_data);
	TimestampTz now = GetCurrentTimestamp();
	XLogRecPtr wanted = page + length;
	bool caught_up;
	int result;

	if (wanted > native->readable)
		native->readable = RecoveryInProgress() ? GetXLogReplayRecPtr(NULL) : GetFlushRecPtr(NULL);
	caught_up = wanted > native->readable && !await_wal(native, wanted, now);

	/* We also wait for standbys. The sender of a failover slot does until they have all that is flushed. */
	if (caught_up || TimestampDifferenceExceeds(native->flushed_at, now, has_no_news(native) ? MAX_QUIET_MS : FLUSH_INTERVAL_MS) ||
		rc_synchronous_end(wanted) < wanted ||
		(rc_slot_fails_over(native->ctx->slot) && !RecoveryInProgress() && !rc_standby_slots_have(GetFlushRecPtr(NULL))))
		send_position(native, reader->EndRecPtr, caught_up, now);

	result = native->read_page(reader, page, length, record, buffer);
	if (caught_up)
		native->passed_at = GetCurrentTimestamp();
	if (result < 0)
		limit_shutdown_wait(native, now);
	else if (!RecoveryInProgress())
	{
		uint64 safe = await_standbys(wanted) - page;

		result = (int) Min((uint64) result, safe);
	}
	return result;
}

/* Inside a long transaction, a progress report shows that we are alive. */
static void
native_still_working(RcFormat *format)
{
	Native *native = (Native *) format;
	TimestampTz now = GetCurrentTimestamp();

	if (native->read_page == NULL ||
		!TimestampDifferenceExceeds(native->flushed_at, now, 10 * FLUSH_INTERVAL_MS))
		return;

	rc_write_scanned(&native->writer, 0, 0);
	rc_frame_flush(&native->writer);
	native->flushed_at = now;
}

static void
native_begin(RcFormat *format, ReorderBufferTXN *txn, const pg_uuid_t *author)
{
	RcBegin begin = rc_format_begin_of(txn, author);

	((Native *) format)->in_transaction = true;
	rc_write_begin(&((Native *) format)->writer, &begin);
}

/* Partitions share their root's description unless their keys differ. */
static void
describe_table(Native *native, RcCachedTable *table)
{
	const StringInfoData *message = &table->source->description;
	bool found;
	Described *known = hash_search(native->described, &table->source->table.id, HASH_ENTER, &found);

	if (!found)
	{
		MemoryContext caller = MemoryContextSwitchTo(native->ctx->context);

		initStringInfo(&known->message);
		MemoryContextSwitchTo(caller);
	}
	if (known->message.len != message->len || known->era != native->era ||
		memcmp(known->message.data, message->data, message->len) != 0)
	{
		resetStringInfo(&known->message);
		appendBinaryStringInfo(&known->message, message->data, message->len);
		appendBinaryStringInfo(&native->changes->messages, message->data, message->len);
		rc_frame_end_message(native->changes);
		known->era = native->era;
		native->serial++;
	}
	table->described = native->serial;
}

static void
native_gap(RcFormat *format, const RcGap *gap)
{
	rc_write_gap(((Native *) format)->changes, gap);
}

static void
native_clearing(RcFormat *format, RcCachedTable *table, const RcClearing *clearing)
{
	Native *native = (Native *) format;

	if (table->described != native->serial)
		describe_table(native, table);
	rc_write_clearing(native->changes, clearing);
}

static void
native_change(RcFormat *format, ReorderBufferTXN *txn, XLogRecPtr lsn, RcCachedTable *table,
			  const RcSourceChange *change)
{
	Native *native = (Native *) format;

	if (change->type != RC_MSG_GAP && table->described != native->serial)
		describe_table(native, table);
	rc_source_write(native->changes, table->source, change);
}

static void
native_truncate(RcFormat *format, ReorderBufferTXN *txn, XLogRecPtr lsn, List *tables)
{
	rc_write_truncate(((Native *) format)->changes, tables);
}

static void
native_rules_changed(RcFormat *format, Oid relid)
{
	rc_write_rules_changed(((Native *) format)->changes, relid);
}

static void
native_ddl(RcFormat *format, const char *step)
{
	rc_write_ddl(((Native *) format)->changes, step);
}

static void
native_passed(RcFormat *format, ReorderBufferTXN *txn)
{
	Native *native = (Native *) format;

	native->passed_at = Max(native->passed_at, txn->xact_time.commit_time);
	native->has_local_commit |= txn->origin_id == InvalidRepOriginId;
}

static void
native_marked(RcFormat *format, const pg_uuid_t *node)
{
	((Native *) format)->marked = true;
}

static void
native_commit(RcFormat *format, ReorderBufferTXN *txn)
{
	Native *native = (Native *) format;

	native->in_transaction = false;
	rc_write_commit(&native->writer, txn->end_lsn - txn->final_lsn);
	if (native->read_page == NULL || native->is_cut)
		rc_frame_flush(&native->writer);
}

/* Each block describes its own tables, for whichever process reads it and whenever. */
static void
forget_descriptions(Native *native)
{
	native->era++;
	native->serial++;
}

static void
send_block(void *arg, const char *frame, int length)
{
	Native *native = arg;

	native->block.frame = frame;
	native->block.length = length;
	rc_write_stream_block(&native->writer, &native->block);
}

static void
native_block_begin(RcFormat *format, ReorderBufferTXN *txn, const pg_uuid_t *author)
{
	Native *native = (Native *) format;

	native->block = (RcStreamBlock){txn->xid, rc_format_begin_of(txn, author)};
	native->block.begin.commit_lsn = native->ctx->reader->ReadRecPtr;
	native->changes = &native->block_writer;
	forget_descriptions(native);
}

static void
native_block_subxact(RcFormat *format, TransactionId subxid)
{
	rc_write_subxact(((Native *) format)->changes, subxid);
}

static void
native_block_end(RcFormat *format)
{
	Native *native = (Native *) format;

	rc_frame_flush(&native->block_writer);
	native->changes = &native->writer;
	forget_descriptions(native);
}

static void
native_stream_commit(RcFormat *format, ReorderBufferTXN *txn, const pg_uuid_t *author)
{
	Native *native = (Native *) format;
	RcBegin begin = rc_format_begin_of(txn, author);

	rc_write_stream_commit(&native->writer, txn->xid, &begin, txn->end_lsn - txn->final_lsn);
	rc_frame_flush(&native->writer);
	forget_descriptions(native);
}

static void
native_stream_abort(RcFormat *format, TransactionId xid, TransactionId subxid)
{
	Native *native = (Native *) format;

	rc_write_stream_abort(&native->writer, xid, subxid);
	if (native->read_page == NULL)
		rc_frame_flush(&native->writer);
}

/* Make the format that writes the protocol's frames. */
RcFormat *
rc_native_format(LogicalDecodingContext *ctx, const RcOutputOptions *options)
{
	Native *native = palloc0(sizeof(Native));
	HASHCTL control = {
		.keysize = sizeof(Oid),
		.entrysize = sizeof(Described),
		.hcxt = ctx->context,
	};

	native->format = (RcFormat){native_begin, native_change, native_truncate, native_commit,
								native_rules_changed, native_ddl, native_marked, native_passed, native_still_working,
								native_block_begin, native_block_subxact, native_block_end, native_stream_commit,
								native_stream_abort, native_gap, native_clearing};
	native->ctx = ctx;
	native->serial = 1;
	native->described = hash_create("repcoord descriptions", 128, &control,
									HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	rc_frame_writer_init(&native->writer, options->compress, send_frame, native);
	rc_frame_writer_init(&native->block_writer, options->compress, send_block, native);
	native->changes = &native->writer;
	rc_write_hello(&native->writer, RC_PROTOCOL_VERSION, GetDatabaseEncoding());

	/* A replication connection can use the SQL interface too. */
	if (am_walsender && ctx->reader->routine.page_read != read_local_xlog_page)
	{
		native->read_page = ctx->reader->routine.page_read;
		ctx->reader->routine.page_read = read_page;
		rc_bursts_begin(ctx, &native->readable);
	}
	return &native->format;
}
