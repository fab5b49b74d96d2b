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
#include "storage/ipc.h"
#include "utils/memutils.h"

#include "apply/refusal.h"
#include "apply/writer.h"
#include "base/query.h"
#include "catalog/subscription.h"
#include "conflict/record.h"
#include "subscribe/round.h"

/* In an apply worker. */
static RcDatabase *watched_database;
static pg_uuid_t watched_id;
static uint64 changes_seen;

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

/* Name the subscription that this apply worker serves, for the three functions below. */
void
rc_round_watch(RcDatabase *database, const pg_uuid_t *id)
{
	watched_database = database;
	watched_id = *id;
}

/*
 * Has the database's declared state changed since we loaded the subscription? This is cheap
 * enough to ask before every transaction.
 */
bool
rc_round_may_be_outdated(void)
{
	return pg_atomic_read_u64(&watched_database->changes) != changes_seen;
}

/* Load the subscription that we watch. If it has ended or is paused, this exits. */
RcSubscription *
rc_round_load_subscription(void)
{
	bool own_transaction = !IsTransactionState();
	RcSubscription *subscription;

	changes_seen = pg_atomic_read_u64(&watched_database->changes);
	if (own_transaction)
		rc_transaction_begin();
	subscription = rc_subscription_serve(&watched_id);
	if (own_transaction)
		rc_transaction_commit();

	if (subscription == NULL || !subscription->enabled)
		proc_exit(0);
	return subscription;
}

/* Has the subscription changed? If it has ended or is paused, this exits. */
bool
rc_round_is_outdated(RcRound *round)
{
	const RcSubscription *then = round->subscription;
	const RcSubscription *now;
	MemoryContext caller;
	bool outdated;

	Assert(round->process == RC_ROUND_APPLY_WORKER && watched_database != NULL);

	if (!rc_round_may_be_outdated())
		return false;

	caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "repcoord check", ALLOCSET_SMALL_SIZES));
	now = rc_round_load_subscription();
	outdated = now->worker_outdated || now->resumes != then->resumes || now->owner != then->owner ||
			   strcmp(now->dsn, then->dsn) != 0 || strcmp(now->options, then->options) != 0;
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	return outdated;
}
