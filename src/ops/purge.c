/*-------------------------------------------------------------------------
 *
 * purge.c
 *	  The coordinator's purge of old conflicts and row versions.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/errand.h"
#include "base/process.h"
#include "base/query.h"
#include "base/settings.h"
#include "catalog/installed.h"
#include "ops/purge.h"

PGDLLEXPORT void rc_purge_main(Datum arg);

/* Run the transactions of ops/30_purge.sql. */
static void
purge(const char *patience)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "repcoord purge", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	char *state = NULL;
	char *problem = NULL;
	long pause_ms = 5;

	do
	{
		state = rc_catalog_try(psprintf("SELECT repcoord.purge(%s, '%s')", state != NULL ? quote_literal_cstr(state) : "NULL", patience),
							   &problem);
		if (state != NULL && strstr(state, "\"mark\"") != NULL)
			rc_process_sleep(pause_ms = Min(2 * pause_ms, 1000));
	} while (state != NULL);

	if (problem != NULL)
		ereport(LOG, errmsg("repcoord could not purge old conflicts and row versions: %s", problem));
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

/* The errand's process. */
void
rc_purge_main(Datum arg)
{
	rc_coordinator_session_init(DatumGetObjectId(arg));
	purge("10 min");
}

/* Start a purge if one is due.  Returns when to call again. */
TimestampTz
rc_purge_run(void)
{
	static RcErrand errand = {"purge"};
	static TimestampTz looked_at;

	if (TimestampDifferenceExceeds(looked_at, GetCurrentTimestamp(), rc_purge_interval))
	{
		char *problem = NULL;

		looked_at = GetCurrentTimestamp();
		if (!rc_errand_is_running(&errand) && rc_text_to_bool(rc_catalog_try("SELECT repcoord.may_purge()", &problem)) &&
			!rc_errand_start(&errand, NULL, 0))
			purge("1 s");
	}
	return TimestampTzPlusMilliseconds(looked_at, rc_purge_interval);
}
