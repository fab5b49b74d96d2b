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

#include "catalog/installed.h"
#include "catalog/note.h"
#include "node/standing.h"

PG_FUNCTION_INFO_V1(repcoord_write_step);

Datum
repcoord_write_step(PG_FUNCTION_ARGS)
{
	rc_require_not_upgrading();
	if (!rc_catalog_matches())
		rc_report_mismatch(ERROR);
	rc_note_write(&(RcNote){
		.set_name = text_to_cstring(PG_GETARG_TEXT_PP(0)),
		.step = text_to_cstring(PG_GETARG_TEXT_PP(1)),
	});
	PG_RETURN_VOID();
}
