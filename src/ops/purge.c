/*-------------------------------------------------------------------------
 *
 * purge.c
 *	  The coordinator's purge of old conflicts and row versions.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/errand.h"
#include "base/query.h"
#include "base/settings.h"
#include "catalog/installed.h"
#include "ops/purge.h"

PGDLLEXPORT void rc_purge_main(Datum arg);

static void
purge(void)
{
	char *problem = NULL;

	(void) rc_catalog_try("SELECT repcoord.purge()", &problem);
	if (problem != NULL)
		ereport(LOG, errmsg("repcoord could not purge old conflicts and row versions: %s", problem));
}

/* The errand's process. */
void
rc_purge_main(Datum arg)
{
	rc_coordinator_session_init(DatumGetObjectId(arg));
	purge();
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
			purge();
	}
	return TimestampTzPlusMilliseconds(looked_at, rc_purge_interval);
}
