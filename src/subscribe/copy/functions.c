/*-------------------------------------------------------------------------
 *
 * functions.c
 *	  The SQL-callable function through which a copy reads its source's table.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "executor/executor.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"

#include "base/names.h"
#include "node/wal.h"
#include "publish/options.h"
#include "subscribe/copy/scan.h"

PG_FUNCTION_INFO_V1(repcoord_read_table);

static void
end_scan(Datum scan)
{
	rc_scan_end((RcScan *) DatumGetPointer(scan));
}

static RcScan *
begin_scan(Oid relid, List *pairs)
{
	RcOutputOptions options;
	List *given = NIL;

	if (list_length(pairs) % 2 != 0)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"%s\" has no value", (char *) llast(pairs)),
				errhint("Give names and values in turn."));

	for (int i = 0; i < list_length(pairs); i += 2)
		given = lappend(given, makeDefElem(list_nth(pairs, i),
										   (Node *) makeString(list_nth(pairs, i + 1)), -1));
	rc_output_options_parse(given, &options);
	return rc_scan_begin(relid, &options);
}

/*
 * Return a published table's rows as frames. Called in a select list, it yields each as it is
 * made.
 */
Datum
repcoord_read_table(PG_FUNCTION_ARGS)
{
	FuncCallContext *call;
	ExprContext *econtext;
	bytea *frame;

	if (SRF_IS_FIRSTCALL())
	{
		MemoryContext caller;

		rc_require_peer();
		call = SRF_FIRSTCALL_INIT();
		caller = MemoryContextSwitchTo(call->multi_call_memory_ctx);
		call->user_fctx = begin_scan(PG_GETARG_OID(0), rc_text_array_to_list(PG_GETARG_DATUM(1)));
		MemoryContextSwitchTo(caller);
		RegisterExprContextCallback(((ReturnSetInfo *) fcinfo->resultinfo)->econtext, end_scan,
									PointerGetDatum(call->user_fctx));
	}

	call = SRF_PERCALL_SETUP();
	frame = rc_scan_next_frame(call->user_fctx);
	if (frame != NULL)
		SRF_RETURN_NEXT(call, PointerGetDatum(frame));

	econtext = ((ReturnSetInfo *) fcinfo->resultinfo)->econtext;
	UnregisterExprContextCallback(econtext, end_scan, PointerGetDatum(call->user_fctx));
	rc_scan_end(call->user_fctx);
	SRF_RETURN_DONE(call);
}
