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

#include "lib/stringinfo.h"
#include "utils/memutils.h"

#include "base/query.h"
#include "schema/guard.h"
#include "schema/replay.h"

/* These outlive a failed transaction, for the log. The worker then exits. */
static char *current_step;
static StringInfoData statements;

static char *
run_as_one(const char *sql, const char *subscription, const char *first, const char *second)
{
	bool guarded = rc_guard_begin();
	char *value = rc_query_value(sql, subscription, first, second);

	if (guarded)
	{
		rc_guard_check();
		rc_guard_end();
	}
	return value;
}

static void
log_step(const RcSubscription *subscription, const char *error)
{
	rc_query_rows("SELECT repcoord.log_step($1, $2::jsonb, $3, $4, $5)", subscription->name, current_step,
				  error != NULL ? "failed" : "applied", statements.data, error);
}

static void
begin_step(const char *step)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	current_step = pstrdup(step);
	initStringInfo(&statements);
	MemoryContextSwitchTo(caller);
}

static void
end_step(const RcSubscription *subscription)
{
	log_step(subscription, NULL);
	pfree(current_step);
	pfree(statements.data);
	current_step = NULL;
}

/* "lsn" is invalid for a step that did not come in the stream. Returns whether to refresh. */
bool
rc_replay_step(const RcSubscription *subscription, const char *step, XLogRecPtr lsn)
{
	bool refresh;

	rc_subscription_check_owner(subscription);
	begin_step(step);
	refresh = rc_text_to_bool(run_as_one("SELECT repcoord.take_step($1::uuid, $2::jsonb, $3::pg_lsn)",
										 subscription->id_text, step,
										 lsn != InvalidXLogRecPtr ? rc_lsn_to_text(lsn) : NULL));
	end_step(subscription);
	return refresh;
}

void
rc_replay_for_copy(const RcSubscription *subscription, const char *definitions, const char *part)
{
	const char *step =
		definitions != NULL ? rc_query_value("SELECT repcoord.copy_step($1::jsonb, $2)", definitions, part) : NULL;

	if (step == NULL)
		return;
	rc_subscription_check_owner(subscription);
	begin_step(step);
	run_as_one("SELECT repcoord.follow_for_copy($1::uuid, $2::jsonb, $3)", subscription->id_text, definitions, part);
	end_step(subscription);
	rc_query_rows("SELECT repcoord.close_copy_step($1, $2::jsonb, $3)", subscription->name, definitions, part);
}

/* Call in a new transaction, after the one of the step has aborted. */
void
rc_replay_log_failure(const RcSubscription *subscription, const char *error)
{
	log_step(subscription, error);
}

bool
rc_replay_in_step(void)
{
	return current_step != NULL;
}

void
rc_replay_note_statement(const char *sql)
{
	if (current_step != NULL)
		appendStringInfo(&statements, "%s%s;", statements.len > 0 ? "\n" : "", sql);
}
