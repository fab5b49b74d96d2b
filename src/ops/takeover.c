/*-------------------------------------------------------------------------
 *
 * takeover.c
 *	  Taking up the work of a node whose server has been promoted.
 *
 * From inside, a promoted standby looks just like a copy that runs beside its original.
 * The node's own DSN tells them apart, as it leads to whichever the others would reach.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/process.h"
#include "base/query.h"
#include "base/retry.h"
#include "base/settings.h"
#include "catalog/installed.h"
#include "ops/takeover.h"

/* Returns NULL, or why not. */
static char *
attempt(void)
{
	MemoryContext caller = CurrentMemoryContext;
	char *volatile problem = NULL;

	PG_TRY();
	{
		rc_transaction_begin();
		if (rc_catalog_lock())
			problem = rc_query_value("SELECT repcoord.take_over_if_reached()");
		rc_transaction_commit();
	}
	PG_CATCH();
	{
		problem = rc_error_summary(rc_error_catch(caller));
	}
	PG_END_TRY();
	return problem;
}

/* Returns when to call again. */
TimestampTz
rc_takeover_try(void)
{
	static int failures;
	char *problem = attempt();

	if (problem == NULL)
		ereport(LOG, errmsg("repcoord has taken up this node's work on a promoted or restored server"));
	else if (failures++ == 0)
		ereport(WARNING,
				errmsg("repcoord holds this node back, as its server was promoted, restored or copied: %s", problem),
				errhint("If it is to replace the original, call repcoord.set_dsn() and repcoord.rejoin()."));
	return TimestampTzPlusMilliseconds(GetCurrentTimestamp(), rc_retry_delay(failures + 1, rc_max_retry_interval));
}
