/*-------------------------------------------------------------------------
 *
 * verify.c
 *	  The coordinator's comparison of tables with their sources.
 *
 * Each errand compares one slice of one table, as ops/65_background.sql says, and ends. So no
 * snapshot, lock or worker slot is held between slices. The coordinator then rests for a
 * multiple of the errand's lifetime, which includes the source's part of the work.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/errand.h"
#include "base/principal.h"
#include "base/query.h"
#include "base/settings.h"
#include "catalog/installed.h"
#include "ops/verify.h"

/* This leaves the work 2% of the time. */
#define REST_FACTOR 49

/* The bounds of the time between looks for a table that is due. */
#define MIN_LOOK_INTERVAL_MS 100
#define MAX_LOOK_INTERVAL_MS 60000

/* The columns of repcoord.next_to_verify(). */
enum
{
	NEXT_SUBSCRIPTION,
	NEXT_SOURCE_ID,
	NEXT_OWNER,
};

PGDLLEXPORT void rc_verify_main(Datum arg);

/* Compare a table's next slice on behalf of its subscription's owner, and record a failure. */
static void
verify_slice(char **next)
{
	char *table = psprintf("'%s', %s", next[NEXT_SUBSCRIPTION], next[NEXT_SOURCE_ID]);
	char *problem = NULL;
	char *unrecorded = NULL;

	(void) rc_principal_set(rc_text_to_oid(next[NEXT_OWNER]));
	(void) rc_catalog_try(psprintf("SELECT repcoord.verify_slice(%s)", table), &problem);
	if (problem != NULL)
		(void) rc_catalog_try(psprintf("SELECT repcoord.note_slice_failure(%s, %s)", table, quote_literal_cstr(problem)),
							  &unrecorded);
	if (unrecorded != NULL)
		ereport(LOG, errmsg("repcoord could not compare a table with its source: %s", problem));
}

/* The errand's process. */
void
rc_verify_main(Datum arg)
{
	List *due = NIL;
	char *ignored;

	rc_coordinator_session_init(DatumGetObjectId(arg));
	(void) rc_catalog_try("SELECT repcoord.purge_verifications()", &ignored);

	rc_transaction_begin();
	if (rc_catalog_lock())
		due = rc_query_rows("SELECT * FROM repcoord.next_to_verify()");
	rc_transaction_commit();

	if (due != NIL)
		verify_slice(linitial(due));
}

/* Start on a slice if one is due, and we have rested.  Returns when to call again. */
TimestampTz
rc_verify_run(bool may_start)
{
	static RcErrand errand = {"verify"};
	static bool working;
	static TimestampTz looked_at;
	static TimestampTz rested_at; /* 0 unless the last look found work */
	int look_interval = Max(Min(rc_verify_interval, MAX_LOOK_INTERVAL_MS), MIN_LOOK_INTERVAL_MS);
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz due;
	char *ignored;

	if (rc_errand_is_running(&errand))
		return DT_NOEND;
	if (working)
		rested_at = now + REST_FACTOR * Max(now - looked_at, 0);
	working = false;
	if (rc_verify_interval == 0)
		return DT_NOEND;

	/* No stream is running yet when a coordinator starts. */
	if (looked_at == 0)
		looked_at = now;
	due = rested_at != 0 ? rested_at : TimestampTzPlusMilliseconds(looked_at, look_interval);
	if (due > now)
		return due;

	looked_at = now;
	rested_at = 0;
	working = may_start && rc_text_to_bool(rc_catalog_try("SELECT repcoord.may_verify()", &ignored)) &&
			  rc_errand_start(&errand, NULL, 0);
	return TimestampTzPlusMilliseconds(now, look_interval);
}
