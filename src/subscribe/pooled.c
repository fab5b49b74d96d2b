/*-------------------------------------------------------------------------
 *
 * pooled.c
 *	  One stream in the pool, from when a member takes it until it lets go.
 *
 * No turn waits for the network, and none leaves a transaction open. All that a stream has is in its
 * memory context, so an error costs only that stream its connection.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "apply/xact.h"
#include "base/principal.h"
#include "base/process.h"
#include "base/query.h"
#include "base/settings.h"
#include "catalog/note.h"
#include "catalog/origin.h"
#include "schema/log.h"
#include "subscribe/copy/copy.h"
#include "subscribe/failure.h"
#include "subscribe/pass.h"
#include "subscribe/pooled.h"
#include "subscribe/source.h"

/* A turn that takes longer, as in a trigger, is undone, and left to a process of its own. */
#define LONGEST_TURN_MS 1000

/* How long the sender of the last connection may take to notice that it has gone. */
#define SLOT_POLL_MS 5
#define SLOT_POLLS	 40

static bool has_origin;

static void
take_origin(const RcRound *round)
{
	rc_origin_session_setup(round->origin);
	has_origin = true;
}

static void
return_origin(void)
{
	if (has_origin)
		replorigin_session_reset();
	has_origin = false;
}

/* The coordinator finds whose turn it is. An apply worker gives the stream a new pass. */
static void
release(RcPooled *stream, RcStreamTurn turn, bool keeps_pass)
{
	RcStream *entry = stream->entry;

	return_origin();
	if (stream->round.connection != NULL)
		rc_remote_close(stream->round.connection);
	stream->phase = RC_POOLED_RELEASED;

	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	entry->turn = turn;
	entry->pass.is_valid &= keeps_pass;
	rc_stream_release(stream->round.database, entry);
	LWLockRelease(rc_registry_lock);
}

/* Read what the stream needs of this database. Returns false if it is no longer as the pass has it. */
static bool
load_round(RcRound *round, const RcStreamPass *pass)
{
	const RcSubscription *subscription = round->subscription;

	if (subscription->worker_outdated || rc_subscription_digest(subscription) != pass->subscription)
		return false;
	round->origin = replorigin_by_name(rc_origin_name(&subscription->id), true);
	round->tables = rc_tables_load(subscription);
	round->manifest_lsn = pass->manifest_lsn;
	if (round->origin == InvalidRepOriginId)
		return false;
	take_origin(round);
	round->position = Max(replorigin_session_get_progress(true), subscription->start_lsn);
	return true;
}

static void
begin(RcPooled *stream)
{
	RcRound *round = &stream->round;
	const RcStreamPass *pass = &stream->entry->pass;
	bool is_wanted;
	bool is_current;

	rc_transaction_begin();
	is_wanted = rc_round_load_subscription(round, &stream->entry->id);
	is_current = is_wanted && (!pass->is_valid || load_round(round, pass));
	rc_transaction_commit();
	if (!is_current)
	{
		release(stream, is_wanted ? RC_TURN_PROCESS : RC_TURN_POOL, !is_wanted);
		return;
	}

	/* A worker that has no sender to spare can still be set up. */
	rc_round_plan_connection(round);
	round->connect_options.replication = pass->is_valid;
	round->connection = rc_remote_begin(&round->connect_options);
	stream->phase = RC_POOLED_CONNECTING;
}

static void
ask(RcPooled *stream)
{
	rc_remote_ask(stream->round.connection, rc_pass_question(&stream->round), rc_connect_timeout);
	stream->questions++;
	stream->phase = RC_POOLED_CHECKING;
}

static void
take_answer(RcPooled *stream, List *answer)
{
	RcRound *round = &stream->round;
	RcPassVerdict verdict = rc_pass_judge(round, &stream->entry->pass, answer);
	char *command;

	if (verdict == RC_PASS_SLOT_IN_USE && stream->questions < SLOT_POLLS)
		stream->phase = RC_POOLED_PAUSING;
	else if (verdict != RC_PASS_HOLDS)
		release(stream, RC_TURN_PROCESS, false);
	else
	{
		stream->streaming = rc_streaming_create(round, &command);
		round->status->sender_pid = rc_remote_pid(round->connection);
		rc_remote_ask(round->connection, command, rc_connect_timeout);
		stream->phase = RC_POOLED_STARTING;
	}
}

static void
apply(RcPooled *stream)
{
	RcRound *round = &stream->round;
	RcStreamOutcome outcome;

	take_origin(round);
	enable_timeout_after(STATEMENT_TIMEOUT, LONGEST_TURN_MS);
	outcome = rc_streaming_take_turn(stream->streaming, &stream->wake_at);
	if (outcome == RC_OUTCOME_BUSY || outcome == RC_OUTCOME_IDLE)
		return;

	/* If the subscription has changed, the pass does not match it. */
	rc_streaming_finish(stream->streaming);
	stream->entry->needs_process = outcome == RC_OUTCOME_TOO_LARGE;
	if (outcome == RC_OUTCOME_TOO_LARGE || round->applier->needs_refresh || rc_round_first_due(round) != NULL)
		release(stream, RC_TURN_PROCESS, false);
	else
		release(stream, RC_TURN_POOL, true);
}

/* Go as far as the connection allows. */
static void
advance(RcPooled *stream)
{
	RcRound *round = &stream->round;
	List *answer;

	if (round->subscription != NULL)
		(void) rc_principal_set(round->subscription->owner);
	if (stream->phase == RC_POOLED_NEW)
		begin(stream);
	if (stream->phase == RC_POOLED_CONNECTING && rc_remote_is_open(round->connection))
	{
		if (stream->entry->pass.is_valid)
			ask(stream);
		else
			release(stream, RC_TURN_PROCESS, false);
	}
	else if (stream->phase == RC_POOLED_PAUSING)
		ask(stream);
	else if (stream->phase == RC_POOLED_CHECKING && rc_remote_has_answered(round->connection, &answer))
		take_answer(stream, answer);
	else if (stream->phase == RC_POOLED_STARTING && rc_remote_has_answered(round->connection, &answer))
		stream->phase = RC_POOLED_STREAMING;

	if (stream->phase == RC_POOLED_STREAMING)
		apply(stream);
	else if (stream->phase == RC_POOLED_PAUSING)
		stream->wake_at = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), SLOT_POLL_MS);
	else if (stream->phase != RC_POOLED_RELEASED)
		stream->wake_at = rc_remote_awaited(round->connection).deadline;
}

static void
end_turn(void)
{
	disable_timeout(STATEMENT_TIMEOUT, false);
	QueryCancelPending = false;
	return_origin();
}

/* A worker that has gone is tried here until it answers. Whatever else has failed is for an apply worker to try. */
static void
recover(RcPooled *stream, ErrorData *error)
{
	RcRound *round = &stream->round;
	bool has_given_up = rc_round_has_given_up_waiting(round, error);
	bool is_gone = ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_CONNECTION_EXCEPTION && error->sqlerrcode != ERRCODE_PROTOCOL_VIOLATION;
	bool is_fresh = round->applier == NULL || !round->applier->needs_refresh;

	rc_notes_discard();
	rc_round_fail(round, error);
	rc_step_forget();
	rc_writer_give_way(false);
	stream->entry->needs_process |= has_given_up;
	if (is_gone)
		release(stream, RC_TURN_POOL, is_fresh);
	else if (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE)
		release(stream, RC_TURN_PROCESS_IF_FREE, is_fresh);
	else
		release(stream, RC_TURN_PROCESS, false);
}

/* Make the state of a stream that this process has claimed in the registry. */
RcPooled *
rc_pooled_create(RcDatabase *database, RcStream *entry)
{
	MemoryContext context = AllocSetContextCreate(TopMemoryContext, "repcoord stream", ALLOCSET_SMALL_SIZES);
	RcPooled *stream = MemoryContextAlloc(context, sizeof(RcPooled));

	*stream = (RcPooled){entry, context, RC_POOLED_NEW, {.process = RC_ROUND_POOL, .database = database, .status = &entry->status}};
	return stream;
}

/* Give a stream a turn. If that releases it, the caller deletes its memory context. */
void
rc_pooled_take_turn(RcPooled *stream)
{
	MemoryContext caller = MemoryContextSwitchTo(stream->context);

	PG_TRY();
	{
		advance(stream);
		end_turn();
	}
	PG_CATCH();
	{
		ErrorData *error;

		rc_xact_forget_origin();
		disable_all_timeouts(false);
		error = rc_error_catch(stream->context);
		end_turn();
		recover(stream, error);
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
}

/* Show a stream the subscriptions as they were after that many changes. If its own is the same, it need not read that itself. */
void
rc_pooled_review(RcPooled *stream, List *subscriptions, uint64 changes)
{
	RcRound *round = &stream->round;
	const RcSubscription *now = rc_subscription_among(subscriptions, &stream->entry->id);

	if (stream->phase == RC_POOLED_NEW)
		return;
	if (rc_round_suits(round, now))
		round->changes_seen = Max(round->changes_seen, changes);
	else if (stream->phase == RC_POOLED_STREAMING)
		stream->is_ready = true;
	else if (now == NULL || !now->enabled || stream->entry->pass.is_valid || strcmp(now->dsn, round->subscription->dsn) != 0)
		release(stream, RC_TURN_POOL, true);
}
