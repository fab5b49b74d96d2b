/*-------------------------------------------------------------------------
 *
 * cleanup.c
 *	  Removing what ended subscriptions leave behind.
 *
 * Slots and origins do not roll back, so they go only after the commit that ended
 * their subscription, and only once its worker has exited.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "replication/origin.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/errand.h"
#include "base/process.h"
#include "base/query.h"
#include "base/registry.h"
#include "base/retry.h"
#include "base/settings.h"
#include "catalog/installed.h"
#include "ops/cleanup.h"
#include "subscribe/replication.h"

/* The other cleanups wait meanwhile, and so does wait_for_sync(), so a peer gets little time. */
#define CONNECT_TIMEOUT_MS 3000
#define COMMAND_TIMEOUT_MS 10000

/* A peer that has failed a few times may be gone for good. */
#define MAX_RETRY_INTERVAL_MS (5 * 60 * 1000)

PGDLLEXPORT void rc_cleanup_main(Datum arg);

/* Both the cleanups that are due and those that live subscriptions would need. */
List *
rc_cleanups_load(void)
{
	List *cleanups = NIL;
	ListCell *cell;

	foreach(cell, rc_query_records("SELECT p.*, dsn, confined FROM repcoord.cleanup_plan p "
								   "LEFT JOIN repcoord.connection USING (id) LEFT JOIN repcoord.judged_connections USING (id)"))
	{
		const RcRecord *row = lfirst(cell);
		RcCleanup *cleanup = palloc(sizeof(RcCleanup));

		*cleanup = (RcCleanup){
			.id = rc_field(row, "id"),
			.due = rc_text_to_bool(rc_field(row, "due")),
			.retry_at = rc_text_to_timestamp(rc_field(row, "retry_at")),
			.failures = pg_strtoint32(rc_field(row, "failures")),
			.node = rc_field(row, "node"),
			.dsn = rc_field(row, "dsn"),
			.confined = rc_text_to_bool(rc_field(row, "confined")),
			.remote_slot = rc_field(row, "remote_slot"),
			.leave_command = rc_field(row, "leave_command"),
			.local_slot = rc_field(row, "local_slot"),
		};
		cleanups = lappend(cleanups, cleanup);
	}
	return cleanups;
}

/* With no error the cleanup is done. Otherwise it is tried again later. */
static void
finish(const RcCleanup *cleanup, const char *error, int delay_ms)
{
	if (error == NULL)
		rc_query_rows("WITH done AS (DELETE FROM repcoord.cleanup WHERE id = $1::uuid) "
					  "DELETE FROM repcoord.connection WHERE id = $1::uuid",
					  cleanup->id);
	else
		rc_query_rows("UPDATE repcoord.cleanup SET error = $2, failures = failures + 1, "
					  "retry_at = clock_timestamp() + $3::interval WHERE id = $1::uuid",
					  cleanup->id, error, psprintf("%d ms", delay_ms));
}

static void
clean_locally(const RcCleanup *cleanup)
{
	if (cleanup->local_slot == NULL)
		return;
	rc_transaction_begin();
	rc_query_rows(rc_slot_drop_command(cleanup->local_slot));
	rc_transaction_commit();
}

static void
clean_remotely(const RcCleanup *cleanup)
{
	RcConnectOptions options = {
		.dsn = cleanup->dsn,
		.confined = cleanup->confined,
		.application_name = "repcoord cleanup",
		.timeout_ms = Min(rc_connect_timeout, CONNECT_TIMEOUT_MS),
	};
	RcConnection *connection;

	if (cleanup->dsn == NULL)
		return;
	options.label = psprintf("node \"%s\"", cleanup->node);
	connection = rc_remote_connect(&options);
	rc_remote_query(connection, rc_slot_drop_command(cleanup->remote_slot), COMMAND_TIMEOUT_MS);
	if (cleanup->leave_command != NULL)
		rc_remote_query(connection, cleanup->leave_command, COMMAND_TIMEOUT_MS);
	rc_remote_close(connection);
}

/* Returns NULL, or what went wrong. */
static char *
attempt(void (*part)(const RcCleanup *), const RcCleanup *cleanup)
{
	MemoryContext caller = CurrentMemoryContext;
	char *volatile problem = NULL;

	PG_TRY();
	{
		part(cleanup);
	}
	PG_CATCH();
	{
		problem = rc_error_summary(rc_error_catch(caller));
	}
	PG_END_TRY();
	return problem;
}

/* A recorded cleanup that fails is tried again later. */
static void
run(const RcCleanup *cleanup, bool recorded, bool may_connect)
{
	/* A worker that has left cannot take its slot here again, so it goes first. */
	const char *remote_problem = may_connect || cleanup->dsn == NULL ? attempt(clean_remotely, cleanup) : RC_NO_WORKER_SLOT;
	const char *local_problem = attempt(clean_locally, cleanup);
	const char *problem = remote_problem != NULL ? remote_problem : local_problem;

	if (problem != NULL && (cleanup->failures == 0 || !recorded))
		ereport(WARNING,
				errmsg("repcoord could not remove replication slot \"%s\": %s",
					   remote_problem != NULL ? cleanup->remote_slot : cleanup->local_slot, problem),
				recorded ? errdetail("It will try again.")
						 : errhint("Drop the slot by hand, or it will retain WAL."));

	if (recorded)
	{
		rc_transaction_begin();
		if (rc_catalog_lock())
			finish(cleanup, problem,
				   rc_retry_delay(cleanup->failures + 1,
								  cleanup->failures < 100 ? rc_max_retry_interval
														  : MAX_RETRY_INTERVAL_MS));
		rc_transaction_commit();
	}
}

/* Try once to remove the slots of a cleanup that has no record, and to take its node out of the fleet. */
void
rc_cleanup_run(const RcCleanup *cleanup)
{
	run(cleanup, false, true);
}

/* The coordinator frees an ended subscription's entry once its worker has exited. */
static bool
may_have_worker(const RcCleanup *cleanup)
{
	pg_uuid_t id = rc_text_to_uuid(cleanup->id);
	RcStreamStatus status;

	return rc_stream_read(&id, &status);
}

/*
 * Try each recorded cleanup whose time has come.  If the caller cannot wait for a peer, the part
 * that needs one fails for want of a worker slot.
 */
void
rc_cleanups_run_due(bool may_connect)
{
	List *cleanups;
	ListCell *cell;

	rc_transaction_begin();
	cleanups = rc_catalog_lock() ? rc_cleanups_load() : NIL;
	rc_transaction_commit();

	foreach(cell, cleanups)
	{
		const RcCleanup *cleanup = lfirst(cell);

		if (cleanup->due && cleanup->retry_at <= GetCurrentTimestamp() && !may_have_worker(cleanup))
			run(cleanup, true, may_connect);
	}
}

/* The errand's process. */
void
rc_cleanup_main(Datum arg)
{
	rc_coordinator_session_init(DatumGetObjectId(arg));
	rc_cleanups_run_due(true);
}

/* Drop the slots of this database's subscribers, mirrors and outbox.  Without our rules they would send nothing, while their subscribers looked healthy. */
void
rc_cleanup_subscriber_slots(void)
{
	List *rows;
	ListCell *cell;

	rc_transaction_begin();
	rows = rc_query_rows("SELECT slot_name FROM pg_replication_slots "
						 "WHERE database = current_database() "
						 "AND slot_name ~ '^repcoord_((mirror_)?[0-9a-f]{32}|outbox_[0-9]+)$'");
	rc_transaction_commit();

	foreach(cell, rows)
	{
		RcCleanup cleanup = {.local_slot = ((char **) lfirst(cell))[0]};

		rc_cleanup_run(&cleanup);
	}
}

/* Drop the origins of these names, if they still exist. */
void
rc_cleanup_origins(List *origins)
{
	ListCell *cell;

	foreach(cell, origins)
	{
		rc_transaction_begin();
		replorigin_drop_by_name(lfirst(cell), true, false);
		rc_transaction_commit();
	}
}
