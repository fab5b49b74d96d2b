/*-------------------------------------------------------------------------
 *
 * leader.c
 *	  A copy's leader: starting its loaders, waiting for them and ending them.
 *
 * The leader is the apply worker or the copy worker. A table that a loader finished after its
 * leader had gone would have missed changes, so no round starts until the loaders of the last
 * one have exited.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "base/process.h"
#include "base/query.h"
#include "base/registry.h"
#include "remote/connection.h"
#include "subscribe/copy/leader.h"

#define EXIT_POLL_MS 10

StaticAssertDecl(sizeof(RcLoaderTask) <= BGW_EXTRALEN, "a task must fit in bgw_extra");

/* By slot. */
static BackgroundWorkerHandle *handles[1 + RC_MAX_COPY_WORKERS];

/* Count the loaders that this process has started and that have yet to exit. */
int
rc_loaders_running(void)
{
	int running = 0;

	for (int slot = 1; slot <= RC_MAX_COPY_WORKERS; slot++)
		running += rc_process_running(&handles[slot]);
	return running;
}

/* Sleep until no more than that many of this process's loaders are left. */
void
rc_loaders_await(int at_most)
{
	while (rc_loaders_running() > at_most)
		rc_process_sleep(-1);
}

/*
 * Start a loader for one range of a table, which is all of it if there is one range. Returns
 * false if no worker slot is free.
 */
bool
rc_loader_start(RcRound *round, const RcSubscribedTable *table, int range, int ranges)
{
	RcLoaderTask task = {round->subscription->id, round->snapshot_lsn, "", table->source_id, range + 1, range, ranges,
						 rc_round_leaves_behind(round) ? RC_ROUND_COPY_LOADER : RC_ROUND_APPLY_LOADER};

	Assert(round->process == RC_ROUND_APPLY_WORKER || round->process == RC_ROUND_COPY_WORKER);
	Assert(range >= 0 && range < ranges && ranges <= RC_MAX_COPY_WORKERS);

	if (round->snapshot_name == NULL)
	{
		const char *name = rc_query_first(rc_remote_query(round->connection, "SELECT pg_export_snapshot()", 0));

		round->snapshot_name = MemoryContextStrdup(GetMemoryChunkContext(round->connection), name != NULL ? name : "");
	}
	strlcpy(task.snapshot_name, round->snapshot_name, sizeof(task.snapshot_name));
	while (task.slot < RC_MAX_COPY_WORKERS && rc_process_running(&handles[task.slot]))
		task.slot++;

	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	round->status->copies[task.slot] = (RcCopyStatus){0};
	LWLockRelease(rc_registry_lock);
	handles[task.slot] = rc_process_start("load", round->subscription->name, MyDatabaseId, &task, sizeof(task));
	return handles[task.slot] != NULL;
}

/* End the subscription's loaders, whoever started them, and remove what they have left. */
void
rc_loaders_clear(RcRound *round)
{
	for (;;)
	{
		bool any;

		LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
		any = rc_stream_terminate_loaders(round->status);
		if (!any)
			memset(round->status->copies, 0, sizeof(round->status->copies));
		LWLockRelease(rc_registry_lock);
		if (!any)
			break;
		rc_process_sleep(EXIT_POLL_MS);
	}

	rc_transaction_begin();
	rc_query_rows("SELECT repcoord.drop_stages($1::uuid)", round->subscription->id_text);
	rc_transaction_commit();
}
