/*-------------------------------------------------------------------------
 *
 * log.c
 *	  The log of the DDL step that this process is taking.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/memutils.h"

#include "base/query.h"
#include "schema/log.h"

/* These outlive a failed transaction, for the log. */
static char *current_step;
static StringInfoData statements;

static void
log_step(const RcSubscription *subscription, const char *error)
{
	Assert(rc_step_is_running());
	rc_query_rows("SELECT repcoord.log_step($1, $2::jsonb, $3, $4, $5)", subscription->name, current_step,
				  error != NULL ? "failed" : "applied", statements.data, error);
}

/* Start collecting the statements of a step. */
void
rc_step_begin(const char *step)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	Assert(!rc_step_is_running());
	current_step = pstrdup(step);
	initStringInfo(&statements);
	MemoryContextSwitchTo(caller);
}

/* Add a statement to the running step's, if there is one. */
void
rc_step_note_statement(const char *sql)
{
	if (rc_step_is_running())
		appendStringInfo(&statements, "%s%s;", statements.len > 0 ? "\n" : "", sql);
}

/* Log the running step as applied, and end it. */
void
rc_step_end(const RcSubscription *subscription)
{
	log_step(subscription, NULL);
	rc_step_forget();
}

/* End the running step, if there is one, with no entry in the log. */
void
rc_step_forget(void)
{
	if (!rc_step_is_running())
		return;
	pfree(current_step);
	pfree(statements.data);
	current_step = NULL;
}

/* Log it as failed.  Call in a new transaction, after the step's own has aborted. */
void
rc_step_log_failure(const RcSubscription *subscription, const char *error)
{
	log_step(subscription, error);
}

/* Has a step begun, and not ended?  An error does not end it. */
bool
rc_step_is_running(void)
{
	return current_step != NULL;
}
