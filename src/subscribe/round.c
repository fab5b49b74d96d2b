/*-------------------------------------------------------------------------
 *
 * round.c
 *	  The state of a round, and whether its subscription has changed since it began.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "pgstat.h"
#include "utils/memutils.h"

#include "apply/refusal.h"
#include "apply/writer.h"
#include "base/query.h"
#include "catalog/subscription.h"
#include "conflict/record.h"
#include "subscribe/round.h"

/* Show the stream's state in the registry and in pg_stat_activity. "reason" may be NULL. */
void
rc_round_report(RcRound *round, RcStreamState state, const char *reason)
{
	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	round->status->state = state;
	rc_reason_set(round->status->reason, reason != NULL ? reason : "");
	LWLockRelease(rc_registry_lock);
	pgstat_report_activity(STATE_RUNNING, rc_stream_state_name(state));
}

/* Make a writer that suits this process, and keep it in the round for the sake of error handling. */
RcWriter *
rc_round_create_writer(RcRound *round)
{
	RcWriter *writer = rc_writer_create(round->subscription, round->origin,
										rc_round_has_origin(round) ? RC_XACT_ORIGIN : RC_XACT_NO_ORIGIN);

	writer->log_budget = &round->status->log_budget;
	rc_transaction_begin();
	writer->parked = rc_parked_count(round->subscription);
	writer->tables = round->tables;
	writer->snapshot_lsn = round->snapshot_lsn;
	rc_refusals_load(writer);
	rc_transaction_commit();
	round->writer = writer;
	return writer;
}

static RcSubscription *
read_subscription(RcRound *round, const pg_uuid_t *id)
{
	bool own_transaction = !IsTransactionState();
	RcSubscription *subscription;

	round->changes_seen = pg_atomic_read_u64(&round->database->changes);
	if (own_transaction)
		rc_transaction_begin();
	subscription = rc_subscription_serve(id);
	if (own_transaction)
		rc_transaction_commit();
	return subscription;
}

/* Load the subscription of a round that is to stream. Returns false if it has ended or is paused. */
bool
rc_round_load_subscription(RcRound *round, const pg_uuid_t *id)
{
	round->subscription = read_subscription(round, id);
	return round->subscription != NULL && round->subscription->enabled;
}

/* May the round go on, with its subscription as that is now? NULL is one that has ended. */
bool
rc_round_suits(const RcRound *round, const RcSubscription *now)
{
	return now != NULL && now->enabled && !now->worker_outdated && rc_subscription_digest(now) == rc_subscription_digest(round->subscription);
}

/* Has the subscription changed, ended or been paused? */
bool
rc_round_is_outdated(RcRound *round)
{
	MemoryContext caller;
	bool suits;

	Assert(rc_round_has_origin(round));

	if (!rc_round_may_be_outdated(round))
		return false;

	caller = MemoryContextSwitchTo(AllocSetContextCreate(CurrentMemoryContext, "repcoord check", ALLOCSET_SMALL_SIZES));
	suits = rc_round_suits(round, read_subscription(round, &round->subscription->id));
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	return !suits;
}
