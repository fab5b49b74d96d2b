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

#include "base/retry.h"
#include "base/settings.h"
#include "catalog/installed.h"
#include "ops/takeover.h"

/* Take up the node's work if its DSN now leads here. Returns when to try again. */
TimestampTz
rc_takeover_try(void)
{
	static int failures;
	char *error = NULL;
	char *obstacle = rc_catalog_try("SELECT repcoord.take_over_if_reached()", &error);
	const char *problem = error != NULL ? error : obstacle;

	if (problem == NULL)
		ereport(LOG, errmsg("repcoord has taken up this node's work on a promoted or restored server"));
	else if (failures++ == 0)
		ereport(WARNING,
				errmsg("repcoord holds this node back, as its server was promoted, restored or copied: %s", problem),
				errhint("If it is to replace the original, call repcoord.set_dsn() and repcoord.rejoin()."));
	return TimestampTzPlusMilliseconds(GetCurrentTimestamp(), rc_retry_delay(failures + 1, rc_max_retry_interval));
}
