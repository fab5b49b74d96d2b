/*-------------------------------------------------------------------------
 *
 * failure.c
 *	  The end of a round that has failed: what the next one must know, and when it starts.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/proc.h"
#include "utils/timestamp.h"

#include "apply/applier.h"
#include "apply/refusal.h"
#include "apply/tally.h"
#include "base/errors.h"
#include "base/process.h"
#include "base/query.h"
#include "base/registry.h"
#include "base/retry.h"
#include "base/settings.h"
#include "catalog/installed.h"
#include "catalog/subscribed.h"
#include "schema/log.h"
#include "subscribe/failure.h"

/* Only this table waits for its next try. The others go on at once. */
static void
record_failed_copy(RcRound *round, const char *summary)
{
	RcSubscribedTable *table = round->copying;

	if (round->writer != NULL)
		table->conflicts_counted = (int64) round->writer->counted.ordinal;
	rc_transaction_begin();
	if (rc_catalog_lock())
		rc_table_set_failed(round->subscription, table, summary,
							rc_retry_delay(table->failures + 1, rc_max_retry_interval));
	rc_transaction_commit();
}

/* Has the pool left a stream because it waited for a lock, or took too long? */
bool
rc_round_has_given_up_waiting(const RcRound *round, const ErrorData *error)
{
	return round->process == RC_ROUND_POOL && (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE || error->sqlerrcode == ERRCODE_QUERY_CANCELED);
}

/* Returns false if the error is only a reason to look more closely. */
static bool
record_failed_stream(RcRound *round, const ErrorData *error)
{
	const RcApplier *applier = round->applier;
	RcStreamStatus *status = round->status;
	XLogRecPtr lsn;
	bool try_care;
	bool gave_way;

	if (applier == NULL || !applier->writer->open)
		return !rc_round_has_given_up_waiting(round, error);

	lsn = applier->begin.commit_lsn;
	try_care = error->sqlerrcode == ERRCODE_UNIQUE_VIOLATION && lsn > status->careful_lsn;

	/* Alone and unbatched, the same transaction will wait for as long as it has to. */
	gave_way = rc_round_has_given_up_waiting(round, error) ||
			   (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE && LockTimeout != rc_lock_timeout) ||
			   (error->sqlerrcode == ERRCODE_T_R_SERIALIZATION_FAILURE && lsn > status->careful_lsn);
	status->careful_lsn = Max(status->careful_lsn, lsn);
	status->counted = applier->writer->counted;
	if (gave_way)
		return false;
	if (rc_error_blames_row(error->sqlerrcode) && !rc_step_is_running() && lsn > status->subxact_lsn)
	{
		if (!try_care)
			status->subxact_lsn = lsn;
		return false;
	}

	/* The fault of a group may be that of an earlier transaction in it. */
	status->stuck_lsn = applier->group.transactions <= !rc_applier_in_transaction(applier) ? lsn : InvalidXLogRecPtr;
	return true;
}

/* This is no failure: the next process parks what has been refused, and goes on. */
static void
try_again_without_refused(RcRound *round)
{
	rc_transaction_begin();
	rc_refusals_store(round->writer);
	rc_transaction_commit();
	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	if (rc_round_has_origin(round))
		round->status->retry_at = 0;
	LWLockRelease(rc_registry_lock);
}

/* The transaction that met these conflicts is gone, and so are its notifications. */
static void
announce_held_conflicts(const RcWriter *writer)
{
	rc_transaction_begin();
	rc_tally_announce(writer);
	rc_transaction_commit();
}

/* Record the error that has ended a round, set when to try again, and log it. */
void
rc_round_fail(RcRound *round, ErrorData *error)
{
	RcStreamStatus *status = round->status;
	char *summary = rc_error_summary(error);
	bool is_news = strstr(status->last_error, pnstrdup(summary, RC_REASON_SIZE / 2)) == NULL ||
				   (status->failures == 0 && round->copying == NULL);
	bool owns_stream = rc_round_has_origin(round);
	bool is_failure = true;

	if (round->writer != NULL && round->writer->new_refusals != NIL)
	{
		try_again_without_refused(round);
		return;
	}
	if (round->replayer != NULL && round->replayer->recent != NULL && round->replayer->recent->subscribed != NULL)
		round->copying = round->replayer->recent->subscribed;
	if (round->copying != NULL)
		record_failed_copy(round, summary);
	if (rc_step_is_running() && !rc_round_has_given_up_waiting(round, error))
	{
		rc_transaction_begin();
		rc_step_log_failure(round->subscription, summary);
		rc_transaction_commit();
		summary = psprintf("DDL failed, see repcoord.ddl_log: %s", summary);
	}
	if (round->writer != NULL && round->writer->holding)
		announce_held_conflicts(round->writer);

	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	if (owns_stream)
		status->retry_at = 0;
	if (round->copying == NULL)
		is_failure = record_failed_stream(round, error);
	if (is_failure)
		rc_reason_set(status->last_error, summary);
	if (is_failure && owns_stream)
	{
		status->state = error->sqlerrcode == RC_ERRCODE_STOP ? RC_STREAM_STOPPED : RC_STREAM_RETRYING;
		rc_reason_set(status->reason, summary);
	}
	if (is_failure && round->copying == NULL && owns_stream)
		status->retry_at = TimestampTzPlusMilliseconds(
			GetCurrentTimestamp(), rc_retry_delay(++status->failures, rc_max_retry_interval));
	LWLockRelease(rc_registry_lock);

	/* The same failure is logged once, however often it is retried. */
	error->elevel = is_failure && is_news ? WARNING : DEBUG1;
	if (round->subscription != NULL)
		error->message = psprintf("repcoord subscription \"%s\" %s: %s", round->subscription->name,
								  status->state == RC_STREAM_STOPPED ? "has stopped" : "will retry",
								  error->message);
	ThrowErrorData(error);
}
