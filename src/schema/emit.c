/*-------------------------------------------------------------------------
 *
 * emit.c
 *	  Writing a DDL step to the WAL, for a set's subscribers.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"

#include "catalog/installed.h"
#include "catalog/note.h"
#include "node/standing.h"

PG_FUNCTION_INFO_V1(repcoord_write_step);

/* Write a step for the subscribers of a set, at this point of the transaction. */
Datum
repcoord_write_step(PG_FUNCTION_ARGS)
{
	char *step = text_to_cstring(PG_GETARG_TEXT_PP(1));
	Jsonb *parsed = DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(step)));

	rc_require_not_upgrading();
	if (!rc_catalog_matches())
		rc_report_mismatch(ERROR);

	/* What is in the WAL cannot be taken back, and would hold every stream that reads it. */
	if (!JB_ROOT_IS_OBJECT(parsed) || getKeyJsonValueFromContainer(&parsed->root, "kind", strlen("kind"), NULL) == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("a DDL step must be an object with a kind"));

	rc_note_write(&(RcNote){
		.kind = RC_NOTE_STEP,
		.set_name = text_to_cstring(PG_GETARG_TEXT_PP(0)),
		.text = step,
	});
	PG_RETURN_VOID();
}
