/*-------------------------------------------------------------------------
 *
 * apply.c
 *	  The apply worker: one process for each running subscription.
 *
 * It works in rounds. A round sets up the fleet worker at the other end if that is
 * due, connects, checks that nothing has been missed, brings the list of tables up
 * to date, copies those that need it, and streams. It ends when the subscription or
 * the source's rules change, or a failed copy is due again.
 *
 * On any error the process records the cause in the registry and exits, and the
 * coordinator starts another after a delay. All that matters is in our tables and
 * the origin, so a crash needs no other path.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "apply/tally.h"
#include "base/query.h"
#include "base/settings.h"
#include "catalog/conflict.h"
#include "ddl/replay.h"
#include "policy/retry.h"
#include "worker/apply.h"
#include "worker/process.h"

static RcDatabase *database;
static RcStream *stream;
static uint64 changes_seen;

PGDLLEXPORT void rc_apply_main(Datum arg);

void
rc_round_report(RcRound *round, RcStreamState state, const char *reason)
{
	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	round->status->state = state;
	rc_reason_set(round->status->reason, reason != NULL ? reason : "");
	LWLockRelease(rc_registry_lock);
	pgstat_report_activity(STATE_RUNNING, rc_stream_state_name(state));
}

RcWriter *
rc_round_create_writer(RcRound *round)
{
	RcWriter *writer = rc_writer_create(round->subscription, round->origin);

	writer->lacks_origin = round->is_copier;
	writer->log_budget = &round->status->log_budget;
	rc_transaction_begin();
	writer->parked = rc_parked_count(round->subscription);
	rc_transaction_commit();
	round->writer = writer;
	return writer;
}

/* Cheap enough to ask before every transaction. */
bool
rc_round_may_be_outdated(void)
{
	return pg_atomic_read_u64(&database->changes) != changes_seen;
}

static RcSubscription *
load_subscription(void)
{
	bool own_transaction = !IsTransactionState();
	RcSubscription *subscription;

	changes_seen = pg_atomic_read_u64(&database->changes);
	if (own_transaction)
		rc_transaction_begin();
	subscription = rc_subscription_serve(&stream->id);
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

	if (!rc_round_may_be_outdated())
		return false;

	caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "repcoord check", ALLOCSET_SMALL_SIZES));
	now = load_subscription();
	outdated = now->worker_outdated || now->resumes != then->resumes || now->owner != then->owner ||
			   strcmp(now->dsn, then->dsn) != 0 || strcmp(now->options, then->options) != 0;
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	return outdated;
}

static bool
run_step(const char *sql, const RcSubscription *subscription)
{
	bool again;

	rc_transaction_begin();
	again = rc_text_to_bool(rc_query_value(sql, subscription->id_text));
	rc_transaction_commit();
	return again;
}

/* Each partition is attached in a transaction of its own, to keep its locks short. */
static void
set_up_worker(const RcSubscription *subscription)
{
	run_step("SELECT repcoord.check_worker_shares($1::uuid)", subscription);
	run_step("SELECT repcoord.update_worker($1::uuid)", subscription);
	while (run_step("SELECT repcoord.attach_worker_partition($1::uuid)", subscription))
		;
}

static void
run_round(RcRound *round)
{
	round->subscription = load_subscription();

	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	if (round->status->resumes != round->subscription->resumes)
		round->status->failures = 0;
	round->status->resumes = round->subscription->resumes;
	round->has_copier = round->status->copier_pid != 0;
	LWLockRelease(rc_registry_lock);

	if (!round->has_copier)
		rc_loaders_clear(round);

	/* A stream that keeps failing shows as retrying all the while. */
	if (round->status->failures == 0)
		rc_round_report(round, RC_STREAM_STARTING, NULL);

	SetConfigOption("application_name", round->subscription->name, PGC_USERSET, PGC_S_OVERRIDE);
	rc_session_set_lock_timeout(rc_lock_timeout);
	rc_transaction_begin();
	rc_subscription_check_owner(round->subscription);
	rc_transaction_commit();
	if (round->subscription->worker_outdated)
	{
		set_up_worker(round->subscription);
		return;
	}

	if (rc_round_adopt(round))
		return;
	rc_round_connect(round);
	rc_round_refresh(round);
	if (rc_round_copy(round))
		rc_round_stream(round);
}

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

/* Returns false if the error is only a reason to look more closely. */
static bool
record_failed_stream(RcRound *round, const ErrorData *error)
{
	const RcApplier *applier = round->applier;
	RcStreamStatus *status = round->status;
	XLogRecPtr lsn;
	bool try_care;

	if (applier == NULL || !applier->writer->open)
		return true;

	lsn = applier->begin.commit_lsn;
	try_care = error->sqlerrcode == ERRCODE_UNIQUE_VIOLATION && lsn > status->careful_lsn;
	status->careful_lsn = Max(status->careful_lsn, lsn);
	status->counted = applier->writer->counted;
	if (rc_error_blames_row(error->sqlerrcode) && !rc_replay_in_step() && lsn > status->guarded_lsn)
	{
		if (!try_care)
			status->guarded_lsn = lsn;
		return false;
	}

	/* The fault of a group may be that of an earlier transaction in it. */
	status->stuck_lsn = applier->group.transactions <= !applier->in_transaction ? lsn : InvalidXLogRecPtr;
	return true;
}

/* The transaction that met these conflicts is gone, and so are its notifications. */
static void
announce_held_conflicts(const RcWriter *writer)
{
	rc_transaction_begin();
	rc_tally_announce(writer);
	rc_transaction_commit();
}

void
rc_round_fail(RcRound *round, ErrorData *error)
{
	RcStreamStatus *status = round->status;
	char *summary = rc_error_summary(error);
	bool is_news = strstr(status->last_error, pnstrdup(summary, RC_REASON_SIZE / 2)) == NULL ||
				   (status->failures == 0 && round->copying == NULL);
	bool is_failure = true;

	if (round->copying != NULL)
		record_failed_copy(round, summary);
	if (rc_replay_in_step())
	{
		rc_transaction_begin();
		rc_replay_log_failure(round->subscription, summary);
		rc_transaction_commit();
		summary = psprintf("DDL failed, see repcoord.ddl_log: %s", summary);
	}
	if (round->writer != NULL && round->writer->holding)
		announce_held_conflicts(round->writer);

	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	if (!round->is_copier)
		status->retry_at = 0;
	if (round->copying == NULL)
		is_failure = record_failed_stream(round, error);
	if (is_failure)
		rc_reason_set(status->last_error, summary);
	if (is_failure && !round->is_copier)
	{
		status->state = error->sqlerrcode == RC_ERRCODE_STOP ? RC_STREAM_STOPPED : RC_STREAM_RETRYING;
		rc_reason_set(status->reason, summary);
	}
	if (is_failure && round->copying == NULL && !round->is_copier)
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
	proc_exit(0);
}

static void
detach(int code, Datum arg)
{
	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	stream->pid = 0;
	stream->latch = NULL;
	if (stream->status.copier_pid == 0)
	{
		stream->status.copies[0].table = InvalidOid;
		(void) rc_stream_terminate_loaders(&stream->status);
	}
	if (stream->status.caught_up)
		stream->status.applied_time = GetCurrentTimestamp();
	stream->status.caught_up = false;
	if (stream->status.state == RC_STREAM_COPYING || stream->status.state == RC_STREAM_STREAMING)
		stream->status.state = RC_STREAM_STARTING;
	if (database->latch != NULL)
		SetLatch(database->latch);
	LWLockRelease(rc_registry_lock);
}

/* This precedes connecting, which a statement that holds the database would not see. */
static void
attach(Oid dboid, const pg_uuid_t *id)
{
	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	database = rc_database_find(dboid, false);
	for (int i = 0; database != NULL && database->holds == 0 && i < rc_registry->nstreams; i++)
	{
		RcStream *entry = &rc_registry->streams[i];

		if (entry->dboid == dboid && rc_uuid_equal(&entry->id, id) && entry->pid == 0)
		{
			stream = entry;
			stream->pid = MyProcPid;
			stream->latch = MyLatch;
		}
	}
	LWLockRelease(rc_registry_lock);

	if (stream == NULL)
		proc_exit(0);
	on_shmem_exit(detach, (Datum) 0);
}

void
rc_apply_main(Datum arg)
{
	static RcRound round;
	MemoryContext context;
	pg_uuid_t id;

	memcpy(&id, MyBgworkerEntry->bgw_extra, sizeof(id));
	attach(DatumGetObjectId(arg), &id);
	rc_session_init_replica(DatumGetObjectId(arg));
	rc_writer_init_origin();
	context = AllocSetContextCreate(TopMemoryContext, "repcoord round", ALLOCSET_DEFAULT_SIZES);

	PG_TRY();
	{
		for (;;)
		{
			MemoryContextSwitchTo(context);
			round = (RcRound){.status = &stream->status, .origin = round.origin};
			MemoryContextReset(context);
			rc_process_reload();
			run_round(&round);
		}
	}
	PG_CATCH();
	{
		rc_writer_forget_origin();
		rc_round_fail(&round, rc_error_catch(context));
	}
	PG_END_TRY();
}
