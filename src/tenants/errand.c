/*-------------------------------------------------------------------------
 *
 * errand.c
 *	  The errand that finishes moves, and removes the rows of tenants that have left.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/errand.h"
#include "base/process.h"
#include "catalog/installed.h"
#include "tenants/errand.h"

#define POLL_MS	 100
#define RETRY_MS 1000

/* A new process is slow to start, and one move is often followed by another. */
#define LINGER_MS 2000

PGDLLEXPORT void rc_tenants_main(Datum arg);

/* Run one transaction of tenants/70_errand.sql. Returns the pause before the next, or -1 if there is no work. */
static long
tend(void)
{
	static char *state;
	static bool has_failed;
	char *problem = NULL;
	char *next = rc_catalog_try(psprintf("SELECT repcoord.tend_tenants(%s)", state != NULL ? quote_literal_cstr(state) : "NULL"), &problem);

	if (problem != NULL && !has_failed)
		ereport(WARNING, errmsg("repcoord could not go on with a tenant's move: %s", problem));
	has_failed = problem != NULL;
	if (state != NULL)
		pfree(state);
	state = next != NULL ? MemoryContextStrdup(TopMemoryContext, next) : NULL;
	if (next == NULL)
		return has_failed ? RETRY_MS : -1;
	return strstr(next, "\"at_once\": true") != NULL ? 0 : strstr(next, "\"is_stuck\": true") != NULL ? RETRY_MS
																									  : POLL_MS;
}

/* The errand's process. */
void
rc_tenants_main(Datum arg)
{
	MemoryContext scratch = AllocSetContextCreate(TopMemoryContext, "repcoord tenants", ALLOCSET_SMALL_SIZES);
	bool is_idle = false;

	rc_coordinator_session_init(DatumGetObjectId(arg));
	for (TimestampTz worked_at = GetCurrentTimestamp(); !is_idle || !TimestampDifferenceExceeds(worked_at, GetCurrentTimestamp(), LINGER_MS);)
	{
		long pause_ms;

		MemoryContextSwitchTo(scratch);
		rc_process_reload();
		pause_ms = tend();
		is_idle = pause_ms < 0;
		if (!is_idle)
			worked_at = GetCurrentTimestamp();
		MemoryContextReset(scratch);
		rc_process_sleep(is_idle ? LINGER_MS : pause_ms);
	}
}

/* Start or wake the errand if there is work. "changes" counts those of the declared state. Returns when to call again. */
TimestampTz
rc_tenants_run(uint64 changes)
{
	static RcErrand errand = {"tenants"};
	static uint64 idle_at = PG_UINT64_MAX;
	static uint64 woken_at;
	char *problem = NULL;
	long pause_ms;

	if (rc_errand_is_running(&errand))
	{
		if (woken_at != changes)
			rc_errand_wake(&errand);
		woken_at = changes;
		return DT_NOEND;
	}
	if (idle_at == changes)
		return DT_NOEND;
	if (rc_catalog_try("SELECT true WHERE repcoord.has_tenant_work()", &problem) == NULL)
	{
		idle_at = problem == NULL ? changes : idle_at;
		return problem == NULL ? DT_NOEND : TimestampTzPlusMilliseconds(GetCurrentTimestamp(), RETRY_MS);
	}
	if (rc_errand_start(&errand, NULL, 0))
		return DT_NOEND;
	pause_ms = tend();
	return TimestampTzPlusMilliseconds(GetCurrentTimestamp(), Max(pause_ms, 1));
}
