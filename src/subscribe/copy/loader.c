/*-------------------------------------------------------------------------
 *
 * loader.c
 *	  Loaders: the processes that share a copy, each with a table or a range of one.
 *
 * A loader reads the source at its leader's snapshot. The leader is the apply worker or the
 * copy worker. A table that a loader finished after its leader had gone would have missed
 * changes, so no round starts until the loaders of the last one have exited.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "base/process.h"
#include "base/query.h"
#include "catalog/origin.h"
#include "catalog/subscription.h"
#include "subscribe/worker.h"

#define EXIT_POLL_MS 10

typedef struct Task
{
	pg_uuid_t subscription;
	XLogRecPtr snapshot_lsn;
	char snapshot_name[NAMEDATALEN];
	Oid table;
	int slot;
	int range;
	int ranges;
	bool leaves_behind;
} Task;

StaticAssertDecl(sizeof(Task) <= BGW_EXTRALEN, "a task must fit in bgw_extra");

/* In the leader, by slot. */
static BackgroundWorkerHandle *handles[1 + RC_MAX_COPY_WORKERS];

static RcCopyStatus *own_status;

PGDLLEXPORT void rc_load_main(Datum arg);

int
rc_loaders_running(void)
{
	int running = 0;

	for (int slot = 1; slot <= RC_MAX_COPY_WORKERS; slot++)
		running += rc_process_running(&handles[slot]);
	return running;
}

void
rc_loaders_await(int at_most)
{
	while (rc_loaders_running() > at_most)
		rc_process_sleep(-1);
}

/* Returns false if no worker slot is free. */
bool
rc_loader_start(RcRound *round, const RcSubscribedTable *table, int range, int ranges)
{
	Task task = {round->subscription->id, round->snapshot_lsn, "", table->source_id, range + 1, range, ranges,
				 round->leaves_behind};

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

/* A finished range still counts towards its table's progress. */
static void
detach(int code, Datum arg)
{
	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	own_status->pid = 0;
	if (!own_status->committed)
		own_status->table = InvalidOid;
	LWLockRelease(rc_registry_lock);
}

static RcStream *
attach(Oid dboid, const Task *task)
{
	pid_t leader = MyBgworkerEntry->bgw_notify_pid;
	RcStream *found = NULL;

	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	for (int i = 0; leader != 0 && i < rc_registry->nstreams; i++)
	{
		RcStream *stream = &rc_registry->streams[i];

		if (stream->dboid == dboid && rc_uuid_equal(&stream->id, &task->subscription) &&
			(stream->pid == leader || stream->status.copier_pid == leader))
		{
			found = stream;
			own_status = &stream->status.copies[task->slot];
			own_status->pid = MyProcPid;
		}
	}
	LWLockRelease(rc_registry_lock);

	if (found == NULL)
		proc_exit(0);
	on_shmem_exit(detach, (Datum) 0);
	return found;
}

static void
run(RcRound *round, const Task *task)
{
	RcSubscribedTable *table = NULL;

	rc_transaction_begin();
	round->subscription = rc_subscription_serve(&task->subscription);
	if (round->subscription != NULL)
		table = rc_table_load(round->subscription, task->table);
	if (table == NULL || rc_table_is_copied(table))
		proc_exit(0);
	round->origin = replorigin_by_name(rc_origin_name(&task->subscription), false);
	rc_transaction_commit();
	SetConfigOption("application_name", round->subscription->name, PGC_USERSET, PGC_S_OVERRIDE);

	round->copying = task->ranges == 1 ? table : NULL;
	rc_round_open_connection(round);
	rc_remote_query(round->connection, "BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ", 0);
	rc_remote_query(round->connection, psprintf("SET TRANSACTION SNAPSHOT %s", quote_literal_cstr(task->snapshot_name)), 0);

	/* The rule may have changed since the snapshot, and the apply worker have noted that. */
	if (!rc_round_rule_is_current(round, table))
		return;
	if (task->ranges == 1)
		rc_copy_table(round, table);
	else
		rc_copy_range(round, table, task->range, task->ranges);
	own_status->committed = true;
}

void
rc_load_main(Datum arg)
{
	static RcRound round;
	static Task task;
	MemoryContext context;

	memcpy(&task, MyBgworkerEntry->bgw_extra, sizeof(task));
	round = (RcRound){
		.status = &attach(DatumGetObjectId(arg), &task)->status,
		.snapshot_lsn = task.snapshot_lsn,
		.is_copier = true,
		.leaves_behind = task.leaves_behind,
		.copy_slot = task.slot,
	};
	rc_session_init_replica(DatumGetObjectId(arg));
	rc_session_set_lock_timeout(rc_lock_timeout);
	context = AllocSetContextCreate(TopMemoryContext, "repcoord loader", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(context);

	PG_TRY();
	{
		run(&round, &task);
	}
	PG_CATCH();
	{
		rc_round_fail(&round, rc_error_catch(context));
	}
	PG_END_TRY();
}
