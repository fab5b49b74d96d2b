/*-------------------------------------------------------------------------
 *
 * upkeep.c
 *	  The coordinator's work by the clock: ID ranges, mirrors, and purging.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/process.h"
#include "base/query.h"
#include "base/settings.h"
#include "catalog/installed.h"
#include "ids/refill.h"
#include "main/upkeep.h"
#include "mirror/supervisor.h"

/* What repcoord.purge() returned last, in TopMemoryContext. */
static char *purge_state;
static TimestampTz purged_at;

/* A step that fails must not take the coordinator with it. */
static char *
run_step(const char *sql, char **problem)
{
	MemoryContext caller = CurrentMemoryContext;
	char *volatile value = NULL;

	PG_TRY();
	{
		rc_transaction_begin();
		if (rc_catalog_lock())
			value = rc_query_value(sql);
		rc_transaction_commit();
	}
	PG_CATCH();
	{
		value = NULL;
		*problem = rc_error_summary(rc_error_catch(caller));
	}
	PG_END_TRY();
	return value;
}

static void
purge(void)
{
	char *problem = NULL;
	char *state = run_step(
		psprintf("SELECT repcoord.purge(%s)", purge_state ? quote_literal_cstr(purge_state) : "NULL"),
		&problem);

	if (problem != NULL)
		ereport(LOG, errmsg("repcoord could not purge old conflicts and row versions: %s", problem));
	if (purge_state != NULL)
		pfree(purge_state);
	purge_state = state != NULL ? MemoryContextStrdup(TopMemoryContext, state) : NULL;
}

/* Returns when to call again. */
TimestampTz
rc_upkeep_run(void)
{
	TimestampTz wake_at = rc_ids_refill(run_step);

#ifdef RC_WITH_MIRROR
	wake_at = rc_mirrors_run(wake_at);
#endif

	if (TimestampDifferenceExceeds(purged_at, GetCurrentTimestamp(), rc_purge_interval))
	{
		purged_at = GetCurrentTimestamp();
		purge();
	}
	return Min(wake_at, TimestampTzPlusMilliseconds(purged_at, rc_purge_interval));
}
