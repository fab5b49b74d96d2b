/*-------------------------------------------------------------------------
 *
 * feed.c
 *	  A source table's changes on their way in: each is applied, decided or parked.
 *
 * A parked change is stored in the transaction that applies the rest, so it is never
 * both, and never neither. Later changes to its key are parked behind it.
 *
 * A guarded writer gives each change a subtransaction, and opens its tables inside it,
 * so that a change which fails can be undone alone. That is slow, and is used only
 * after a change has failed without it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"

#include "apply/change.h"
#include "apply/conflict.h"
#include "apply/feed.h"
#include "apply/json.h"
#include "apply/open.h"
#include "apply/park.h"
#include "apply/tally.h"
#include "base/errors.h"
#include "catalog/note.h"
#include "catalog/policy.h"
#include "conflict/record.h"
#include "conflict/winner.h"
#include "wire/parcel.h"

static void
hold_stream(RcWriter *writer, RcFeed *feed, Jsonb *key)
{
	const RcAttempt *attempt = &writer->attempt;

	rc_tally_hold(writer, feed->subscribed->target, attempt->kind);
	ereport(ERROR,
			errcode(RC_ERRCODE_HOLD),
			errmsg("conflict %s on table %s%s%s", rc_conflict_kind_name(attempt->kind),
				   feed->subscribed->source_name, attempt->error ? ": " : "",
				   attempt->error ? attempt->error : ""),
			errdetail("The source's row has key %s.", JsonbToCString(NULL, &key->root, 0)),
			errhint("Mend the table here, change its conflict policy, or call "
					"repcoord.skip_transaction()."));
}

/* Store what the attempt came to. Each local row that it removed gets a record. */
void
rc_feed_record(RcWriter *writer, RcFeed *feed)
{
	const RcAttempt *attempt = &writer->attempt;
	const RcChange *change = attempt->change;
	bool applied = attempt->action == RC_ACTION_APPLY || attempt->action == RC_ACTION_RESOLVE;
	RcConflictRecord record = {
		.kind = attempt->kind,
		.resolution = attempt->kind == RC_DELETE_MISSING && attempt->action <= RC_ACTION_KEEP
						  ? "skipped"
						  : rc_action_name(attempt->action),
		.key = rc_json_of_values(feed->table, change->key ? change->key : change->row, true,
								 writer->encoding),
		.remote_row = rc_json_of_values(feed->table, change->row, false, writer->encoding),
		.remote_version = attempt->version,
		.error = attempt->error,
	};
	int first = applied ? 0 : Max(list_length(attempt->local_rows) - 1, 0);

	if (attempt->action == RC_ACTION_HOLD)
		hold_stream(writer, feed, record.key);
	if (attempt->action == RC_ACTION_PARK)
		rc_park_make_room(writer);
	if (!applied)
		record.change = rc_parcel_pack(&(RcParcel){
			writer->encoding, change->type == RC_MSG_TRUNCATE ? NULL : feed->table, *change});

	for (int i = first; i == first || i < list_length(attempt->local_rows); i++)
	{
		int64 id;

		if (i < list_length(attempt->local_rows))
		{
			record.local_row = ((RcLocalRow *) list_nth(attempt->local_rows, i))->row;
			record.local_time = ((RcLocalRow *) list_nth(attempt->local_rows, i))->time;
		}
		id = rc_conflict_insert(writer->subscription, feed->subscribed, &record);
		if (attempt->action == RC_ACTION_PARK)
			rc_park_add_keys(writer, feed, id);
	}
	rc_writer_next_command();
}

static bool
was_refused(const RcAttempt *attempt)
{
	return attempt->conflicted && !attempt->partly_written &&
		   attempt->action != RC_ACTION_APPLY && attempt->action != RC_ACTION_RESOLVE;
}

static void
undo_subtransaction(RcWriter *writer, int deferred_before)
{
	RollbackAndReleaseCurrentSubTransaction();
	rc_writer_abandon_targets(writer);
	writer->deferred = list_truncate(writer->deferred, deferred_before);
}

static void
note_error(RcWriter *writer, RcFeed *feed, const ErrorData *error)
{
	RcAttempt *attempt = &writer->attempt;

	*attempt = (RcAttempt){
		.change = attempt->change,
		.version = attempt->version,
		.conflicted = true,
		.kind = RC_APPLY_ERROR,
		.action = rc_decide(rc_policies_load(feed->subscribed->target)->by_kind[RC_APPLY_ERROR],
							RC_APPLY_ERROR, RC_UNORDERED, true),
		.error = error->message,
	};
	writer->collisions++;
}

static void
attempt_guarded(RcWriter *writer, RcFeed *feed)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	int deferred_before = list_length(writer->deferred);
	ErrorData *volatile error = NULL;

	rc_writer_close_targets(writer);
	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(caller);
	PushActiveSnapshot(GetTransactionSnapshot());
	PG_TRY();
	{
		if (writer->by_hand)
			rc_neutral_xid_add(feed->subscribed->target, &writer->subscription->id);
		rc_change_apply(rc_feed_target(writer, feed), writer->attempt.change);
		rc_writer_close_targets(writer);
		PopActiveSnapshot();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();

	if (error != NULL || was_refused(&writer->attempt))
		undo_subtransaction(writer, deferred_before);
	else
		ReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = owner;
	rc_writer_next_command();

	if (error != NULL && !rc_error_blames_row(error->sqlerrcode))
		ReThrowError(error);
	if (error != NULL)
		note_error(writer, feed, error);
}

/* Try the change in writer->attempt, and leave the outcome there. */
void
rc_feed_attempt(RcWriter *writer, RcFeed *feed)
{
	if (writer->guarded)
	{
		attempt_guarded(writer, feed);
		return;
	}

	rc_change_apply(rc_feed_target(writer, feed), writer->attempt.change);
	if (unlikely(writer->attempt.touched && was_refused(&writer->attempt)) && !writer->copying)
		ereport(ERROR,
				errcode(ERRCODE_TRIGGERED_ACTION_EXCEPTION),
				errmsg("a change that is not applied has had effects that must be undone"));
}

static void
park(RcWriter *writer, RcFeed *feed, RcConflictKind kind, const char *reason)
{
	rc_writer_require_commit(writer, "has a change that waits behind a parked one");
	writer->attempt.kind = kind;
	writer->attempt.action = RC_ACTION_PARK;
	writer->attempt.error = reason;
	rc_feed_record(writer, feed);
}

/* Park a change without trying it. */
void
rc_feed_park(RcWriter *writer, RcFeed *feed, const RcChange *change, const RcVersion *version,
			 const char *reason)
{
	writer->attempt = (RcAttempt){.change = change, .version = *version};
	park(writer, feed, RC_APPLY_ERROR, reason);
}

void
rc_feed_change(RcWriter *writer, RcFeed *feed, const RcChange *change, const RcVersion *version)
{
	RcAttempt *attempt = &writer->attempt;
	RcConflictKind kind = RC_APPLY_ERROR;
	int64 blocker = likely(writer->parked == 0) ? 0 : rc_park_find_blocker(writer, feed, change, &kind);

	*attempt = (RcAttempt){.change = change, .version = *version};
	if (unlikely(blocker != 0))
	{
		/* Without a key, equal rows are different rows. */
		if (!writer->copying || feed->table->keyless || !rc_park_has_row(writer, feed, change->row))
			park(writer, feed, kind, psprintf("it waits behind conflict " INT64_FORMAT, blocker));
		return;
	}

	rc_feed_attempt(writer, feed);
	if (likely(!attempt->conflicted) || (attempt->identical && writer->copying))
		return;
	rc_writer_require_commit(writer, "has met a conflict");
	if (!attempt->identical)
		rc_feed_record(writer, feed);
	rc_tally_add(writer, feed->subscribed->target, attempt->kind);
}
