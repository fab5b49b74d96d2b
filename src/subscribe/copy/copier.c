/*-------------------------------------------------------------------------
 *
 * copier.c
 *	  The copy worker, which copies tables while the stream of the others goes on.
 *
 * Meanwhile the apply worker passes over those tables' changes, and keeps the slot from
 * moving. A table that is done here is therefore "behind". The next round has the stream
 * sent again from the copy's snapshot, and applies that stretch to such tables alone:
 *
 * 	          snapshot        position
 * 	--------------|---------------|------------>
 * 	others:         passed over      applied
 * 	copied:           applied        applied
 *
 * The process outlives its apply worker, which a mere conflict can restart.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "base/process.h"
#include "base/query.h"
#include "base/registry.h"
#include "base/session.h"
#include "base/settings.h"
#include "catalog/origin.h"
#include "catalog/subscribed.h"
#include "catalog/subscription.h"
#include "subscribe/copy/copy.h"
#include "subscribe/failure.h"
#include "subscribe/source.h"

static RcStream *stream;

PGDLLEXPORT void rc_copy_main(Datum arg);

static void
detach(int code, Datum arg)
{
	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	stream->status.copier_pid = 0;
	stream->status.copies[0].table = InvalidOid;
	(void) rc_stream_terminate_loaders(&stream->status);
	if (stream->latch != NULL)
		SetLatch(stream->latch);
	LWLockRelease(rc_registry_lock);
}

/* Only the apply worker that started us knows to hold the slot back for us. */
static void
attach(Oid dboid, const pg_uuid_t *id)
{
	RcDatabase *database;

	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	database = rc_database_find_unheld(dboid);
	for (int i = 0; database != NULL && i < rc_registry->nstreams; i++)
	{
		RcStream *entry = &rc_registry->streams[i];

		if (entry->dboid == dboid && rc_uuid_equal(&entry->id, id) && entry->pid != 0 &&
			entry->pid == MyBgworkerEntry->bgw_notify_pid && entry->status.copier_pid == 0)
		{
			stream = entry;
			stream->status.copier_pid = MyProcPid;
		}
	}
	LWLockRelease(rc_registry_lock);

	if (stream == NULL)
		proc_exit(0);
	on_shmem_exit(detach, (Datum) 0);
}

/* Exits if the subscription has ended or is paused. */
static void
load_state(RcRound *round)
{
	rc_transaction_begin();
	round->subscription = rc_subscription_serve(&stream->id);
	if (round->subscription == NULL || !round->subscription->enabled)
		proc_exit(0);
	round->origin = replorigin_by_name(rc_origin_name(&stream->id), false);
	round->tables = rc_tables_load(round->subscription);
	rc_transaction_commit();
}

/* Only the apply worker checks the source's history, so we must reach the run that it has. */
static void
require_proven_run(const RcRound *round)
{
	const char *proven = round->subscription->source_run;

	rc_transaction_begin();
	if (proven != NULL && !rc_text_to_bool(rc_query_value("SELECT $1::jsonb->>'run' = $2", round->source, proven)))
		ereport(ERROR,
				errcode(ERRCODE_CONNECTION_FAILURE),
				errmsg("node \"%s\" has restarted, or moved to another server", round->subscription->source));
	rc_transaction_commit();
}

static void
run(RcRound *round)
{
	load_state(round);
	SetConfigOption("application_name", round->subscription->name, PGC_USERSET, PGC_S_OVERRIDE);

	/* A failure to get that far is put down to the first table, which paces the retries. */
	round->copying = rc_round_first_due(round);
	if (round->copying == NULL)
		return;
	rc_round_open_connection(round);
	require_proven_run(round);
	rc_round_take_snapshot(round);

	/* The snapshot may hold commits from after a pause. */
	load_state(round);
	rc_round_copy_due(round);
}

/* The copy worker's entry point: copy the tables that are due, and exit. */
void
rc_copy_main(Datum arg)
{
	static RcRound round;
	MemoryContext context;
	pg_uuid_t id;

	memcpy(&id, MyBgworkerEntry->bgw_extra, sizeof(id));
	attach(DatumGetObjectId(arg), &id);
	rc_session_init_replica(DatumGetObjectId(arg));
	rc_session_set_lock_timeout(rc_lock_timeout);
	context = AllocSetContextCreate(TopMemoryContext, "repcoord copier", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(context);
	round = (RcRound){.process = RC_ROUND_COPY_WORKER, .status = &stream->status};

	PG_TRY();
	{
		run(&round);
	}
	PG_CATCH();
	{
		rc_round_fail(&round, rc_error_catch(context));
	}
	PG_END_TRY();
}
