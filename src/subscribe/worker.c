/*-------------------------------------------------------------------------
 *
 * worker.c
 *	  The apply worker: a process that runs one subscription.
 *
 * It works in rounds. A round sets up the fleet worker at the other end if that is
 * due, connects, checks that nothing has been missed, brings the list of tables up
 * to date, copies those that need it, and streams. It ends when the subscription or
 * the source's rules change, or a failed copy is due again.
 *
 * On a hub, it leaves a stream from a worker to the pool as soon as it can: see pool.c.
 *
 * On any error the process records the cause in the registry and exits, and the
 * coordinator starts another after a delay. All that matters is in our tables and
 * the origin, so a crash needs no other path.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "apply/xact.h"
#include "base/process.h"
#include "base/query.h"
#include "base/registry.h"
#include "base/session.h"
#include "base/settings.h"
#include "catalog/subscription.h"
#include "subscribe/copy/copy.h"
#include "subscribe/copy/leader.h"
#include "subscribe/failure.h"
#include "subscribe/pass.h"
#include "subscribe/source.h"
#include "subscribe/stream.h"
#include "subscribe/worker.h"

bool (*rc_round_start_hook)(RcRound *round);

static RcDatabase *database;
static RcStream *stream;

PGDLLEXPORT void rc_apply_main(Datum arg);

static bool
needs_process(const RcRound *round)
{
	ListCell *cell;

	foreach(cell, round->tables)
	{
		if (((const RcSubscribedTable *) lfirst(cell))->state == RC_SYNC_BEHIND)
			return true;
	}
	return !round->subscription->from_worker || stream->needs_process || round->has_copier || round->status->careful_lsn >= round->position;
}

RC_NORETURN static void
pass_to_pool(RcRound *round)
{
	RcStreamPass pass = {true, rc_subscription_digest(round->subscription), rc_pass_source_digest(round), round->manifest_lsn};

	rc_remote_close(round->connection);
	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	stream->pass = pass;
	stream->needs_process = false;
	stream->status.retry_at = 0;
	LWLockRelease(rc_registry_lock);
	proc_exit(0);
}

static void
run_round(RcRound *round)
{
	if (!rc_round_load_subscription(round, &stream->id))
		proc_exit(0);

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
	if (rc_round_start_hook(round))
		return;
	rc_round_connect(round);
	rc_round_refresh(round);
	if (rc_round_copy(round) && (!needs_process(round) || rc_round_stream(round)))
		pass_to_pool(round);
}

static void
detach(int code, Datum arg)
{
	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	stream->turn = RC_TURN_POOL;
	rc_stream_release(database, stream);
	LWLockRelease(rc_registry_lock);
}

/* This precedes connecting, which a statement that holds the database would not see. */
static void
attach(Oid dboid, const pg_uuid_t *id)
{
	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	database = rc_database_find_unheld(dboid);
	for (int i = 0; database != NULL && i < rc_registry->nstreams; i++)
	{
		RcStream *entry = &rc_registry->streams[i];

		if (entry->dboid == dboid && rc_uuid_equal(&entry->id, id) && entry->pid == 0)
		{
			stream = entry;
			stream->pid = MyProcPid;
			stream->latch = MyLatch;
			stream->pool_member = 0;
			stream->pass.is_valid = false;
		}
	}
	LWLockRelease(rc_registry_lock);

	if (stream == NULL)
		proc_exit(0);
	on_shmem_exit(detach, (Datum) 0);
}

/* The apply worker's entry point: run one round after another, until one fails. */
void
rc_apply_main(Datum arg)
{
	static RcRound round;
	MemoryContext context;
	pg_uuid_t id;

	memcpy(&id, MyBgworkerEntry->bgw_extra, sizeof(id));
	attach(DatumGetObjectId(arg), &id);
	rc_session_init_replica(DatumGetObjectId(arg));
	rc_xact_init_origin();
	context = AllocSetContextCreate(TopMemoryContext, "repcoord round", ALLOCSET_DEFAULT_SIZES);

	PG_TRY();
	{
		for (;;)
		{
			MemoryContextSwitchTo(context);
			round = (RcRound){.process = RC_ROUND_APPLY_WORKER, .database = database, .status = &stream->status, .origin = round.origin};
			MemoryContextReset(context);
			rc_process_reload();
			run_round(&round);
		}
	}
	PG_CATCH();
	{
		rc_xact_forget_origin();
		rc_round_fail(&round, rc_error_catch(context));
	}
	PG_END_TRY();
}
