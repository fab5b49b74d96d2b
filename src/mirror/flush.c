/*-------------------------------------------------------------------------
 *
 * flush.c
 *	  Waiting until a mirror has what is committed.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "executor/spi.h"
#include "utils/builtins.h"

#include "base/process.h"
#include "base/query.h"

PG_FUNCTION_INFO_V1(repcoord_flush_mirror);

#define MIN_FLUSH_POLL_MS 2
#define MAX_FLUSH_POLL_MS 50

/*
 * Wait until a mirror has what is committed, by calling flush_poll() until that returns
 * null. It commits before each sleep, so as to hold no snapshot meanwhile.
 */
Datum
repcoord_flush_mirror(PG_FUNCTION_ARGS)
{
	char *name = PG_ARGISNULL(0) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(0));
	const char *apply = PG_ARGISNULL(1) ? NULL : (PG_GETARG_BOOL(1) ? "true" : "false");
	char *timeout = PG_ARGISNULL(2) ? NULL : DatumGetCString(DirectFunctionCall1(interval_out, PG_GETARG_DATUM(2)));
	const char *query = "SELECT repcoord.flush_poll($1::pg_catalog.jsonb, $2, $3::pg_catalog.bool, $4::pg_catalog.interval)";
	char *state = NULL;

	if (fcinfo->context == NULL || !IsA(fcinfo->context, CallContext) || ((CallContext *) fcinfo->context)->atomic)
		ereport(ERROR,
				errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("repcoord.flush_mirror() cannot run inside a transaction block"),
				errdetail("A mirror takes only what has been committed."),
				errhint("Commit, and then call it as a statement of its own."));

	SPI_connect_ext(SPI_OPT_NONATOMIC);
	for (long poll = 0; poll == 0 || state != NULL; poll++)
	{
		SPI_commit();
		if (poll > 0)
			rc_process_sleep(Min(MIN_FLUSH_POLL_MS + poll / 2, MAX_FLUSH_POLL_MS));
		state = rc_query_value(query, state, name, apply, timeout);
	}
	SPI_finish();
	PG_RETURN_VOID();
}
