/*-------------------------------------------------------------------------
 *
 * procedure.c
 *	  The procedures that wait.
 *
 * A procedure NAME calls repcoord.NAME_poll(state, arguments...) until that returns null,
 * each time in a new transaction and with the state that the last call returned. It
 * commits before each sleep, since a held snapshot would block a CREATE INDEX
 * CONCURRENTLY that it might be waiting for. PL/pgSQL could not, as a routine with a fixed
 * search_path cannot commit.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "executor/spi.h"
#include "node/procedure.h"
#include "nodes/parsenodes.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/process.h"
#include "base/query.h"
#include "base/registry.h"
#include "catalog/installed.h"

PG_FUNCTION_INFO_V1(repcoord_run_steps);

#define MIN_POLL_MS 2
#define MAX_POLL_MS 200

static char *
poll_query(FunctionCallInfo fcinfo, const char *name)
{
	StringInfoData sql;
	Oid *types;
	int count;

	get_func_signature(fcinfo->flinfo->fn_oid, &types, &count);
	initStringInfo(&sql);
	appendStringInfo(&sql, "SELECT state, state OPERATOR(pg_catalog.?) 'at_once' AS at_once "
						   "FROM repcoord.%s_poll($1::pg_catalog.jsonb",
					 name);
	for (int i = 0; i < count; i++)
	{
		Oid output;
		bool is_varlena;

		getTypeOutputInfo(types[i], &output, &is_varlena);
		appendStringInfo(&sql, ", %s::%s",
						 PG_ARGISNULL(i) ? "NULL" : quote_literal_cstr(OidOutputFunctionCall(output, PG_GETARG_DATUM(i))),
						 format_type_be_qualified(types[i]));
	}
	appendStringInfoString(&sql, ") state");
	return sql.data;
}

/* Run the procedure that has been called, with sleeps that grow to "max_poll_ms". */
void
rc_procedure_run(FunctionCallInfo fcinfo, int max_poll_ms)
{
	const char *name = get_func_name(fcinfo->flinfo->fn_oid);
	const char *sql = poll_query(fcinfo, name);
	const char *state = NULL;
	bool at_once = true;
	long delay_ms = MIN_POLL_MS;

	if (fcinfo->context == NULL || !IsA(fcinfo->context, CallContext) || ((CallContext *) fcinfo->context)->atomic)
		ereport(ERROR,
				errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("repcoord.%s() cannot run inside a transaction block", name),
				errdetail("Background workers act only on what has been committed."),
				errhint("Commit, and then call it as a statement of its own."));
	rc_shmem_require();
	if (!rc_catalog_matches())
		rc_report_mismatch(ERROR);

	SPI_connect_ext(SPI_OPT_NONATOMIC);
	do
	{
		const RcRecord *result;

		SPI_commit();
		if (at_once)
			delay_ms = MIN_POLL_MS;
		else
		{
			rc_process_sleep(delay_ms);
			delay_ms = Min(delay_ms + Max(delay_ms / 4, 1), max_poll_ms);
		}
		result = linitial(rc_query_records(sql, state));
		state = rc_field(result, "state");
		at_once = rc_text_to_bool(rc_field(result, "at_once"));
	} while (state != NULL);
	SPI_finish();
}

/* The body of each procedure that waits for streams. */
Datum
repcoord_run_steps(PG_FUNCTION_ARGS)
{
	rc_procedure_run(fcinfo, MAX_POLL_MS);
	PG_RETURN_VOID();
}
