/*-------------------------------------------------------------------------
 *
 * stream.c
 *	  The last phase of a round: receiving frames and acknowledging them.
 *
 * An apply worker runs one stream, and waits for its source. The pool gives each of its streams a
 * turn, and must not wait inside a transaction. So there, frames that are cut are held back
 * until their transaction's commit has come.
 *
 * The source hears of a position only after it is flushed here. Unless someone waits for
 * that, the flush is left to the WAL writer, so that no change queues behind it.
 *
 * A position that comes with no rows must be stored first, and that writes WAL, which every
 * stream in the other direction then has to pass. So such positions are stored sparingly.
 *
 * A standby that is promoted resumes from the position that it has replayed, so the slot
 * must not be past that. Where standbys are marked for failover, they flush first too.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/pg_type.h"
#include "pgstat.h"
#include "replication/walreceiver.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"

#include "apply/messages.h"
#include "base/names.h"
#include "base/process.h"
#include "base/query.h"
#include "base/registry.h"
#include "base/settings.h"
#include "base/standbys.h"
#include "remote/connection.h"
#include "subscribe/copy/copy.h"
#include "subscribe/reader.h"
#include "subscribe/replication.h"
#include "subscribe/stream.h"
#include "subscribe/streamed.h"

#define ACKNOWLEDGE_INTERVAL_MS 200

/*
 * A position without rows is stored soon if it is awaited or frees much WAL. Otherwise
 * it waits, and longer each time: two idle nodes would keep each other going. Each late
 * interval divides the next.
 */
#define STORE_SOON_BYTES (16 * 1024)
#define STORE_SOON_MS	 500
#define STORE_LATE_MS	 2000
#define STORE_LATEST_MS	 64000

/* A failing copy leaves the other tables' stream this long to get on. */
#define MIN_STREAMING_MS 1000

/* The most of a transaction that the pool holds back. A frame has about 64 KiB of messages. */
#define MAX_CUT_FRAMES 16

/* A turn in the pool ends at the first commit after this long. */
#define TURN_MS 20

/* What has needed a process of its own makes more likely, so an apply worker stays for this long. */
#define LINGER_MS 3000

struct RcStreaming
{
	RcRound *round;
	RcApplier *applier;
	XLogRecPtr start;
	TimestampTz copy_at;	 /* when a table's copy is due again */
	XLogRecPtr acknowledged; /* as flushed */
	XLogRecPtr unsafe;		 /* the next to be, once our WAL up to "unsafe_at" is safe */
	XLogRecPtr unsafe_at;
	XLogRecPtr reported; /* as applied */
	TimestampTz acknowledged_at;
	TimestampTz idle_since; /* when a position first went unstored, or 0 */
	int late_ms;
	TimestampTz heard_at;
	bool pinged;
	TimestampTz wake_at;

	int cut_frames; /* in a row */
	List *held;		/* copies of those, in the pool */
	TimestampTz troubled_at;
};

/* Is the time up? If not, the next sleep ends when it is. */
static bool
is_due(RcStreaming *stream, TimestampTz since, int delay_ms, TimestampTz now)
{
	TimestampTz due = TimestampTzPlusMilliseconds(since, delay_ms);

	if (due > now)
		stream->wake_at = Min(stream->wake_at, due);
	return due <= now;
}

/* wait_for_sync() takes "streaming" to mean that the list of tables is current. */
static void
publish_position(RcStreaming *stream)
{
	const RcApplier *applier = stream->applier;
	RcStreamStatus *status = stream->round->status;

	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	status->applied_lsn = applier->applied.lsn;
	status->changed_lsn = Max(status->changed_lsn, applier->changed_lsn);
	if (status->applied_lsn > status->stuck_lsn)
		status->stuck_lsn = InvalidXLogRecPtr;
	status->caught_up = applier->applied.caught_up;
	status->applied_time = Max(status->applied_time, applier->applied.sent_at);

	if (applier->needs_refresh)
		status->state = RC_STREAM_STARTING;
	else if (status->state != RC_STREAM_STREAMING &&
			 (status->failures == 0 || applier->applied.caught_up || applier->applied.lsn > status->careful_lsn))
	{
		status->state = RC_STREAM_STREAMING;
		status->reason[0] = '\0';
		status->failures = 0;
	}
	LWLockRelease(rc_registry_lock);
}

/* All that committed before this is applied. The transaction may take long, or be blocked. */
static void
publish_start(void *round, TimestampTz commit_time)
{
	RcStreamStatus *status = ((RcRound *) round)->status;

	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	status->caught_up = false;
	status->applied_time = Max(status->applied_time, commit_time);
	LWLockRelease(rc_registry_lock);
}

static bool
may_be_outdated(void *round)
{
	return rc_round_may_be_outdated(round);
}

static bool
is_safe(XLogRecPtr lsn)
{
	return lsn <= GetFlushRecPtr(NULL) && rc_standbys_have(lsn);
}

static void
advance_acknowledged(RcStreaming *stream)
{
	if (stream->unsafe > stream->acknowledged && is_safe(stream->unsafe_at))
		stream->acknowledged = stream->unsafe;
	if (stream->unsafe > stream->acknowledged)
		return;

	stream->unsafe = stream->applier->stored_lsn;
	stream->unsafe_at = Max(stream->unsafe_at, XactLastCommitEnd);
	if (is_safe(stream->unsafe_at))
		stream->acknowledged = stream->unsafe;
}

static void
acknowledge(RcStreaming *stream, bool ping, TimestampTz now)
{
	const RcApplier *applier = stream->applier;
	XLogRecPtr flushed;

	advance_acknowledged(stream);
	Assert(stream->acknowledged <= applier->stored_lsn);
	flushed = stream->acknowledged;
	if (applier->held_lsn != InvalidXLogRecPtr)
		flushed = Min(flushed, applier->held_lsn);
	if (stream->round->has_copier)
		flushed = Min(flushed, stream->round->status->held_lsn);

	/* A feed has no use for our clock, and is told how far we are by its own. */
	rc_stream_acknowledge(stream->round->connection, applier->applied.lsn, Max(flushed, stream->round->confirmed_lsn),
						  rc_subscription_reads_outbox(stream->round->subscription) ? stream->round->status->applied_time : now, ping);
	stream->reported = applier->applied.lsn;
	stream->acknowledged_at = now;
}

/*
 * Late stores fall on multiples of their interval. So a hub's idle streams all store at one
 * moment, and its senders wake once for all of them, and not once for each.
 */
static bool
is_store_due(RcStreaming *stream, bool soon, TimestampTz now)
{
	TimestampTz since = stream->idle_since;

	if (soon)
		return is_due(stream, since, STORE_SOON_MS, now);
	return is_due(stream, since - since % ((int64) stream->late_ms * 1000), stream->late_ms, now);
}

static void
report_progress(RcStreaming *stream, bool at_once, TimestampTz now)
{
	RcApplier *applier = stream->applier;
	uint64 unstored = applier->applied.lsn - applier->stored_lsn;
	bool soon = unstored >= STORE_SOON_BYTES || applier->awaited_lsn > applier->stored_lsn;

	at_once |= applier->urgent_lsn > stream->reported && !applier->writer->open;
	if (unstored == 0 || applier->writer->open)
		stream->idle_since = 0;
	else if (stream->idle_since == 0)
		stream->idle_since = now;

	if (applier->writer->open || soon)
		stream->late_ms = STORE_LATE_MS;
	if (stream->idle_since != 0 && (at_once || is_store_due(stream, soon, now)))
	{
		rc_applier_store_position(applier);
		stream->idle_since = 0;
		stream->late_ms = soon ? STORE_LATE_MS : Min(2 * stream->late_ms, STORE_LATEST_MS);
	}

	if (at_once || ((applier->stored_lsn > stream->acknowledged || applier->applied.lsn > stream->reported) &&
					is_due(stream, stream->acknowledged_at, ACKNOWLEDGE_INTERVAL_MS, now)))
	{
		if (at_once || applier->awaited_lsn > stream->acknowledged)
			XLogFlush(XactLastCommitEnd);
		acknowledge(stream, false, now);
		if (!applier->writer->open)
			pgstat_report_stat(true);
	}
	if (applier->stored_lsn > stream->acknowledged)
		(void) is_due(stream, stream->acknowledged_at, ACKNOWLEDGE_INTERVAL_MS, now);
}

static void
check_silence(RcStreaming *stream, TimestampTz now)
{
	if (wal_receiver_timeout <= 0)
		return;
	if (is_due(stream, stream->heard_at, wal_receiver_timeout, now))
		ereport(ERROR,
				errcode(ERRCODE_CONNECTION_FAILURE),
				errmsg("node \"%s\" has been silent for longer than wal_receiver_timeout",
					   stream->round->subscription->source));
	if (!stream->pinged && is_due(stream, stream->heard_at, wal_receiver_timeout / 2, now))
	{
		acknowledge(stream, true, now);
		stream->pinged = true;
	}
}

/* Between source transactions: commit, and see whether the round is over. */
static bool
must_end(RcStreaming *stream)
{
	if (rc_applier_in_transaction(stream->applier))
		return false;

	rc_applier_commit(stream->applier);
	publish_position(stream);
	rc_process_reload();
	return stream->applier->needs_refresh || rc_round_is_outdated(stream->round);
}

static RcStreamOutcome
apply_frame(RcStreaming *stream, const char *frame, int length)
{
	RcApplierStop stop;

	rc_applier_set_frame(stream->applier, frame, length);
	while ((stop = rc_applier_run(stream->applier)) != RC_STOP_FRAME_END)
	{
		if (stop == RC_STOP_STREAMED && stream->round->process == RC_ROUND_POOL)
			return RC_OUTCOME_TOO_LARGE;
		if (stop == RC_STOP_STREAMED)
			rc_streamed_take_message(stream->round);
		else if (must_end(stream))
			return RC_OUTCOME_OVER;
	}
	publish_position(stream);
	return RC_OUTCOME_BUSY;
}

static RcStreamOutcome
take_frame(RcStreaming *stream, const char *frame, int length, bool is_cut)
{
	RcStreamOutcome outcome = RC_OUTCOME_BUSY;

	stream->cut_frames = is_cut ? stream->cut_frames + 1 : 0;
	if (stream->round->process != RC_ROUND_POOL)
		return apply_frame(stream, frame, length);
	if (stream->cut_frames > MAX_CUT_FRAMES)
		return RC_OUTCOME_TOO_LARGE;
	if (is_cut)
	{
		stream->held = lappend(stream->held, cstring_to_text_with_len(frame, length));
		return RC_OUTCOME_BUSY;
	}

	for (int i = 0; i < list_length(stream->held) && outcome == RC_OUTCOME_BUSY; i++)
		outcome = apply_frame(stream, VARDATA(list_nth(stream->held, i)), (int) VARSIZE(list_nth(stream->held, i)) - VARHDRSZ);
	list_free_deep(stream->held);
	stream->held = NIL;
	if (outcome == RC_OUTCOME_BUSY)
		outcome = apply_frame(stream, frame, length);
	if (rc_applier_in_transaction(stream->applier))
		rc_wire_damaged("A frame that is not cut ends inside a transaction.");
	return outcome;
}

/* Make the stream of a round whose position is proven. "command" gets what starts it at a slot. */
RcStreaming *
rc_streaming_create(RcRound *round, char **command)
{
	RcStreaming *stream = palloc0(sizeof(RcStreaming));
	RcWriter *writer = rc_round_create_writer(round);
	RcApplier *applier = rc_applier_create(writer, round->tables, round->position);
	TimestampTz now = GetCurrentTimestamp();
	List *options;

	Assert(rc_round_has_origin(round) && round->snapshot_lsn == InvalidXLogRecPtr);

	rc_transaction_begin();
	options = rc_text_array_to_list(OidInputFunctionCall(F_ARRAY_IN, round->options, TEXTOID, -1));
	rc_transaction_commit();
	if (rc_max_parallel_apply_workers > 0)
		options = lappend(lappend(options, "streaming"), "on");
	*command = rc_stream_command(round->subscription->slot_name, applier->stored_lsn, options);

	writer->counted = round->status->counted;
	if (round->has_copier)
		round->status->held_lsn = Min(round->status->held_lsn, applier->stored_lsn);
	applier->manifest_lsn = round->manifest_lsn;
	applier->careful_lsn = round->status->careful_lsn;
	applier->subxact_lsn = round->status->subxact_lsn;
	applier->must_yield = may_be_outdated;
	applier->on_group = publish_start;
	applier->arg = round;
	round->applier = applier;

	stream->round = round;
	stream->applier = applier;
	stream->start = round->position;
	stream->copy_at = Max(round->has_copier ? DT_NOEND : rc_round_next_copy(round), TimestampTzPlusMilliseconds(now, MIN_STREAMING_MS));
	stream->late_ms = STORE_LATE_MS;
	stream->heard_at = stream->troubled_at = now;

	/* Another process has stored the position, which is flushed by now. */
	stream->unsafe_at = GetFlushRecPtr(NULL);
	return stream;
}

/* Take one message, if one has come, and acknowledge what is due. */
static RcStreamOutcome
take_step(RcStreaming *stream, TimestampTz *now)
{
	const RcRound *round = stream->round;
	const RcApplier *applier = stream->applier;
	const char *frame;
	int length;
	RcReceived received = rc_stream_receive(round->connection, &frame, &length);
	RcStreamOutcome outcome = RC_OUTCOME_BUSY;

	if (received == RC_RECEIVED_END)
		ereport(ERROR,
				errcode(ERRCODE_CONNECTION_FAILURE),
				errmsg("node \"%s\" has ended the stream", round->subscription->source));
	if (received == RC_RECEIVED_FRAME || received == RC_RECEIVED_CUT_FRAME)
		outcome = take_frame(stream, frame, length, received == RC_RECEIVED_CUT_FRAME);
	else if (must_end(stream))
		outcome = RC_OUTCOME_OVER;
	if (outcome != RC_OUTCOME_BUSY)
		return outcome;
	if (round->has_copier && round->status->copier_pid == 0 && !rc_applier_in_transaction(applier))
		return RC_OUTCOME_OVER;

	*now = GetCurrentTimestamp();
	stream->wake_at = DT_NOEND;
	report_progress(stream, received == RC_RECEIVED_PING, *now);

	/* Starting over before the source has reached our position would get nowhere. */
	if (stream->copy_at != DT_NOEND && !rc_applier_in_transaction(applier) &&
		(applier->received.lsn > stream->start || applier->received.caught_up) && is_due(stream, stream->copy_at, 0, *now))
		return RC_OUTCOME_OVER;

	if (received == RC_RECEIVED_NOTHING)
	{
		check_silence(stream, *now);
		return RC_OUTCOME_IDLE;
	}
	stream->heard_at = *now;
	stream->pinged = false;
	return RC_OUTCOME_BUSY;
}

/* Commit and acknowledge what a stream that is ending has applied. */
void
rc_streaming_finish(RcStreaming *stream)
{
	rc_applier_commit(stream->applier);
	report_progress(stream, true, GetCurrentTimestamp());
}

/* In the pool: take what has come, for a short while, and commit it. "wake_at" gets when the next turn is due at the latest. */
RcStreamOutcome
rc_streaming_take_turn(RcStreaming *stream, TimestampTz *wake_at)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz end = TimestampTzPlusMilliseconds(now, TURN_MS);
	RcStreamOutcome outcome;

	do
		outcome = take_step(stream, &now);
	while (outcome == RC_OUTCOME_BUSY && now < end);
	if (outcome == RC_OUTCOME_BUSY && must_end(stream))
		outcome = RC_OUTCOME_OVER;
	*wake_at = outcome == RC_OUTCOME_BUSY ? now : stream->wake_at;
	return outcome;
}

/* Is the stream one that the pool could go on with, and past what the pool could not? */
static bool
suits_pool(RcStreaming *stream, TimestampTz now)
{
	const RcRound *round = stream->round;
	const RcApplier *applier = stream->applier;

	if (stream->cut_frames > MAX_CUT_FRAMES || round->streamed != NIL || applier->careful_until > now)
		stream->troubled_at = now;
	if (rc_applier_in_transaction(applier) || round->streamed != NIL || round->has_copier || applier->behind != NIL ||
		(!applier->received.caught_up && (applier->changed_lsn < stream->start || applier->received.lsn <= applier->careful_lsn)))
		return false;
	return round->database->has_queue || is_due(stream, stream->troubled_at, LINGER_MS, now);
}

/* Receive, apply and acknowledge the stream. Returns true if the pool is to go on with it, and false if the round is over. */
bool
rc_round_stream(RcRound *round)
{
	char *command;
	RcStreaming *stream = rc_streaming_create(round, &command);
	RcStreamOutcome outcome;
	TimestampTz now;

	Assert(round->process == RC_ROUND_APPLY_WORKER);

	if (rc_subscription_reads_outbox(round->subscription))
	{
		RcConnection *feed = rc_reader_feed(round, stream->applier->stored_lsn, InvalidXLogRecPtr);

		rc_remote_close(round->connection);
		round->connection = feed;
		round->status->sender_pid = rc_remote_pid(feed);
	}
	else
		rc_remote_start_copy(round->connection, command);
	pgstat_report_activity(STATE_RUNNING, "streaming");

	while ((outcome = take_step(stream, &now)) != RC_OUTCOME_OVER && !(round->subscription->from_worker && suits_pool(stream, now)))
	{
		if (outcome == RC_OUTCOME_IDLE)
			rc_remote_wait(round->connection, stream->wake_at == DT_NOEND ? -1 : TimestampDifferenceMilliseconds(now, stream->wake_at));
	}
	rc_streaming_finish(stream);
	return outcome != RC_OUTCOME_OVER && !stream->applier->needs_refresh;
}
