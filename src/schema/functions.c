/*-------------------------------------------------------------------------
 *
 * functions.c
 *	  SQL-callable functions for DDL replay.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "fmgr.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "catalog/known.h"
#include "catalog/note.h"
#include "node/standing.h"
#include "publish/filter.h"
#include "schema/replay.h"

PG_FUNCTION_INFO_V1(repcoord_write_step);
PG_FUNCTION_INFO_V1(repcoord_in_step);
PG_FUNCTION_INFO_V1(repcoord_known_changed);
PG_FUNCTION_INFO_V1(repcoord_rename_in_filter);
PG_FUNCTION_INFO_V1(repcoord_is_constant_default);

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

Datum
repcoord_in_step(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(rc_replay_in_step());
}

/* Arguments: a table, a filter, and the old and new name of a column that has been renamed. */
Datum
repcoord_rename_in_filter(PG_FUNCTION_ARGS)
{
	Relation rel = table_open(PG_GETARG_OID(0), AccessShareLock);
	char *filter = text_to_cstring(PG_GETARG_TEXT_PP(1));

	filter = rc_filter_print(rel, rc_filter_parse_renamed(rel, filter, text_to_cstring(PG_GETARG_TEXT_PP(2)),
														  text_to_cstring(PG_GETARG_TEXT_PP(3))));
	table_close(rel, NoLock);
	PG_RETURN_TEXT_P(cstring_to_text(filter));
}

Datum
repcoord_known_changed(PG_FUNCTION_ARGS)
{
	rc_known_invalidate();
	return PointerGetDatum(NULL);
}

/*
 * Is a column's default the same whenever it is computed?  Null unless the table has such a
 * column with a default: a plan may ask before the conditions beside this call have run.
 */
Datum
repcoord_is_constant_default(PG_FUNCTION_ARGS)
{
	Relation rel = table_open(PG_GETARG_OID(0), AccessShareLock);
	int attnum = PG_GETARG_INT32(1);
	Node *expression = NULL;

	if (attnum >= 1 && attnum <= RelationGetNumberOfAttributes(rel) &&
		TupleDescAttr(RelationGetDescr(rel), attnum - 1)->atthasdef)
		expression = build_column_default(rel, attnum);
	table_close(rel, NoLock);

	if (expression == NULL)
		PG_RETURN_NULL();
	PG_RETURN_BOOL(!contain_mutable_functions(expression));
}
