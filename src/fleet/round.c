/*-------------------------------------------------------------------------
 *
 * round.c
 *	  What the fleet adds to an apply worker's rounds, on the hub and on a worker.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "base/query.h"
#include "fleet/round.h"
#include "remote/connection.h"
#include "schema/replay.h"

static bool
run_alone(const char *sql, const RcSubscription *subscription)
{
	bool again;

	rc_transaction_begin();
	again = rc_text_to_bool(rc_query_value(sql, subscription->id_text));
	rc_transaction_commit();
	return again;
}

/*
 * On a hub, bring the round's source up to date if it lacks a change of the fleet.  Returns
 * whether it did.  Each partition is attached in a transaction of its own, to keep its locks short.
 */
bool
rc_fleet_set_up_worker(RcRound *round)
{
	const RcSubscription *subscription = round->subscription;

	if (!subscription->worker_outdated)
		return false;
	run_alone("SELECT repcoord.check_worker_shares($1::uuid)", subscription);
	run_alone("SELECT repcoord.update_worker($1::uuid)", subscription);
	while (run_alone("SELECT repcoord.attach_worker_partition($1::uuid)", subscription))
		;
	return true;
}

static bool
is_to_come(const RcSubscription *subscription, const char *step)
{
	return rc_text_to_bool(rc_query_value("SELECT repcoord.is_to_come(s, ($2::jsonb->>'table')::oid, ($2::jsonb->>'lsn')::pg_lsn) FROM repcoord.subscription s WHERE id = $1::uuid",
										  subscription->id_text, step));
}

/*
 * On a worker, take the numbered steps that the stream has passed over, or has never brought: those
 * of a table up to its copy's snapshot or, with NULL, those of the others up to the stream's position.
 */
void
rc_fleet_catch_up(RcRound *round, const RcSubscribedTable *table)
{
	const char *end = table != NULL ? "NULL" : quote_literal_cstr(rc_lsn_to_text(round->position));
	char *serials;
	List *steps;
	ListCell *cell;

	if (!round->subscription->in_fleet || round->subscription->from_worker)
		return;
	rc_transaction_begin();
	serials = rc_query_value("SELECT repcoord.table_serials($1::uuid, $2::oid)", round->subscription->id_text,
							 table != NULL ? rc_oid_to_text(table->source_id) : NULL);
	rc_transaction_commit();
	if (serials == NULL)
		return;

	steps = rc_remote_query(round->connection, psprintf("SELECT repcoord.fleet_steps(%s, %s)", quote_literal_cstr(serials), end), 0);
	if (steps == NIL)
		return;

	/* A table need not suit its rules between the steps of one migration. */
	rc_transaction_begin();
	foreach(cell, steps)
	{
		const char *step = *(char **) lfirst(cell);

		if (step == NULL)
			rc_wire_damaged("A DDL step is missing.");
		if (table != NULL || !is_to_come(round->subscription, step))
			rc_replay_step(round->subscription, step, InvalidXLogRecPtr);
	}
	rc_replay_finish(round->subscription);
	rc_transaction_commit();
}
