/*-------------------------------------------------------------------------
 *
 * stream.c
 *	  The last phase of a round: receiving frames and acknowledging them.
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

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_type.h"
#include "pgstat.h"
#include "replication/walreceiver.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"

#include "apply/applier.h"
#include "base/names.h"
#include "base/process.h"
#include "base/query.h"
#include "base/registry.h"
#include "base/settings.h"
#include "base/standbys.h"
#include "remote/connection.h"
#include "subscribe/copy/copy.h"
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

typedef struct Stream
{
	RcRound *round;
	RcApplier *applier;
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
} Stream;

/* Is the time up? If not, the next sleep ends when it is. */
static bool
is_due(Stream *stream, TimestampTz since, int delay_ms, TimestampTz now)
{
	TimestampTz due = TimestampTzPlusMilliseconds(since, delay_ms);

	if (due > now)
		stream->wake_at = Min(stream->wake_at, due);
	return due <= now;
}

/* wait_for_sync() takes "streaming" to mean that the list of tables is current. */
static void
publish_position(Stream *stream)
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
publish_start(void *arg, TimestampTz commit_time)
{
	RcStreamStatus *status = arg;

	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	status->caught_up = false;
	status->applied_time = Max(status->applied_time, commit_time);
	LWLockRelease(rc_registry_lock);
}

static bool
is_safe(XLogRecPtr lsn)
{
	return lsn <= GetFlushRecPtr(NULL) && rc_standbys_have(lsn);
}

static void
advance_acknowledged(Stream *stream)
{
	if (stream->unsafe > stream->acknowledged && is_safe(stream->unsafe_at))
		stream->acknowledged = stream->unsafe;
	if (stream->unsafe > stream->acknowledged)
		return;

	/* An earlier worker may have stored the position. */
	stream->unsafe = stream->applier->stored_lsn;
	stream->unsafe_at = XactLastCommitEnd != InvalidXLogRecPtr ? XactLastCommitEnd : GetFlushRecPtr(NULL);
	if (is_safe(stream->unsafe_at))
		stream->acknowledged = stream->unsafe;
}

static void
acknowledge(Stream *stream, bool ping, TimestampTz now)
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
	rc_stream_acknowledge(stream->round->connection, applier->applied.lsn,
						  Max(flushed, stream->round->confirmed_lsn), ping);
	stream->reported = applier->applied.lsn;
	stream->acknowledged_at = now;
}

/*
 * Late stores fall on multiples of their interval. So a hub's idle streams all store at one
 * moment, and its senders wake once for all of them, and not once for each.
 */
static bool
is_store_due(Stream *stream, bool soon, TimestampTz now)
{
	TimestampTz since = stream->idle_since;

	if (soon)
		return is_due(stream, since, STORE_SOON_MS, now);
	return is_due(stream, since - since % ((int64) stream->late_ms * 1000), stream->late_ms, now);
}

static void
report_progress(Stream *stream, bool at_once, TimestampTz now)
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
check_silence(Stream *stream, TimestampTz now)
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
must_end(Stream *stream)
{
	if (rc_applier_in_transaction(stream->applier))
		return false;

	rc_applier_commit(stream->applier);
	publish_position(stream);
	rc_process_reload();
	return stream->applier->needs_refresh || rc_round_is_outdated(stream->round);
}

/* Returns false if the round is over. */
static bool
apply_frame(Stream *stream, const char *frame, int length)
{
	RcApplierStop stop;

	rc_applier_set_frame(stream->applier, frame, length);
	while ((stop = rc_applier_run(stream->applier)) != RC_STOP_FRAME_END)
	{
		if (stop == RC_STOP_STREAMED)
			rc_streamed_take_message(stream->round);
		else if (must_end(stream))
			return false;
	}
	publish_position(stream);
	return true;
}

static void
start_stream(Stream *stream, RcRound *round)
{
	RcWriter *writer = rc_round_create_writer(round);
	List *options;

	rc_transaction_begin();
	options = rc_text_array_to_list(OidInputFunctionCall(F_ARRAY_IN, round->options, TEXTOID, -1));
	rc_transaction_commit();

	if (rc_max_parallel_apply_workers > 0)
		options = lappend(lappend(options, "streaming"), "on");
	writer->counted = round->status->counted;
	stream->round = round;
	stream->applier = rc_applier_create(writer, round->tables, round->position);
	if (round->has_copier)
		round->status->held_lsn = Min(round->status->held_lsn, stream->applier->stored_lsn);
	stream->applier->manifest_lsn = round->manifest_lsn;
	stream->applier->careful_lsn = round->status->careful_lsn;
	stream->applier->subxact_lsn = round->status->subxact_lsn;
	stream->applier->must_yield = rc_round_may_be_outdated;
	stream->applier->on_group = publish_start;
	stream->applier->on_group_arg = round->status;
	stream->late_ms = STORE_LATE_MS;
	stream->heard_at = GetCurrentTimestamp();

	rc_stream_start(round->connection, round->subscription->slot_name, stream->applier->stored_lsn, options);
	round->applier = stream->applier;
	pgstat_report_activity(STATE_RUNNING, "streaming");
}

/* Receive, apply and acknowledge the stream, until the round has to start over. */
void
rc_round_stream(RcRound *round)
{
	Stream stream = {0};
	TimestampTz copy_at = Max(round->has_copier ? DT_NOEND : rc_round_next_copy(round),
							  TimestampTzPlusMilliseconds(GetCurrentTimestamp(), MIN_STREAMING_MS));
	XLogRecPtr start = round->position;

	Assert(round->process == RC_ROUND_APPLY_WORKER);
	Assert(round->snapshot_lsn == InvalidXLogRecPtr);

	start_stream(&stream, round);
	for (;;)
	{
		const char *frame;
		int length;
		RcReceived received = rc_stream_receive(round->connection, &frame, &length);
		TimestampTz now;

		if (received == RC_RECEIVED_END)
			ereport(ERROR,
					errcode(ERRCODE_CONNECTION_FAILURE),
					errmsg("node \"%s\" has ended the stream", round->subscription->source));
		if (received == RC_RECEIVED_FRAME && !apply_frame(&stream, frame, length))
			break;
		if (received != RC_RECEIVED_FRAME && must_end(&stream))
			break;

		if (round->has_copier && round->status->copier_pid == 0 && !rc_applier_in_transaction(stream.applier))
			break;

		now = GetCurrentTimestamp();
		stream.wake_at = DT_NOEND;
		report_progress(&stream, received == RC_RECEIVED_PING, now);

		/* Starting over before the source has reached our position would get nowhere. */
		if (copy_at != DT_NOEND && !rc_applier_in_transaction(stream.applier) &&
			(stream.applier->received.lsn > start || stream.applier->received.caught_up) &&
			is_due(&stream, copy_at, 0, now))
			break;

		if (received != RC_RECEIVED_NOTHING)
		{
			stream.heard_at = now;
			stream.pinged = false;
			continue;
		}
		check_silence(&stream, now);
		rc_remote_wait(round->connection,
					   stream.wake_at == DT_NOEND ? -1
												  : TimestampDifferenceMilliseconds(now, stream.wake_at));
	}

	rc_applier_commit(stream.applier);
	report_progress(&stream, true, GetCurrentTimestamp());
}
