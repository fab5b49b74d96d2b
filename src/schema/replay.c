/*-------------------------------------------------------------------------
 *
 * replay.c
 *	  Running a source's DDL steps in an apply worker.
 *
 * A step may take several statements, and the table need not suit this node's own rules
 * in between. So the guard takes them as one.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "base/query.h"
#include "catalog/subscription.h"
#include "schema/guard.h"
#include "schema/log.h"
#include "schema/replay.h"

static char *
run_as_one(const char *sql, const char *subscription, const char *first, const char *second)
{
	bool guarded = rc_guard_begin();
	char *value = rc_query_value(sql, subscription, first, second);

	rc_query_rows("SELECT repcoord.after_step($1::uuid)", subscription);
	if (guarded)
	{
		rc_guard_check();
		rc_guard_end();
	}
	return value;
}

/*
 * Take one of a source's steps, and log it. "lsn" is invalid for a step that did not come in the
 * stream. Returns whether to refresh.
 */
bool
rc_replay_step(const RcSubscription *subscription, const char *step, XLogRecPtr lsn)
{
	bool refresh;

	rc_subscription_check_owner(subscription);
	rc_step_begin(step);
	refresh = rc_text_to_bool(run_as_one("SELECT repcoord.take_step($1::uuid, $2::jsonb, $3::pg_lsn)",
										 subscription->id_text, step,
										 lsn != InvalidXLogRecPtr ? rc_lsn_to_text(lsn) : NULL));
	rc_step_end(subscription);
	return refresh;
}

/*
 * Take one part of bringing a table to the definition at its copy's snapshot: "layout", "types" or
 * "details".
 */
void
rc_replay_for_copy(const RcSubscription *subscription, const char *definitions, const char *part)
{
	const char *step =
		definitions != NULL ? rc_query_value("SELECT repcoord.copy_step($1::jsonb, $2)", definitions, part) : NULL;

	if (step == NULL)
		return;
	rc_subscription_check_owner(subscription);
	rc_step_begin(step);
	run_as_one("SELECT repcoord.follow_for_copy($1::uuid, $2::jsonb, $3)", subscription->id_text, definitions, part);
	rc_step_end(subscription);
	rc_query_rows("SELECT repcoord.close_copy_step($1, $2::jsonb, $3)", subscription->name, definitions, part);
}

/* After a transaction's last step, make the constraints and indexes that had to wait for its rows or its other steps. */
void
rc_replay_finish(const RcSubscription *subscription)
{
	run_as_one("SELECT repcoord.make_waiting_parts(s) FROM repcoord.subscription s WHERE id = $1::uuid", subscription->id_text, NULL, NULL);
}
