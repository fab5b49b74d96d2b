/*-------------------------------------------------------------------------
 *
 * functions.c
 *	  SQL-callable functions for the fleet.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "fmgr.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/rel.h"

#include "base/arguments.h"

PG_FUNCTION_INFO_V1(repcoord_is_constant_default);

/*
 * Is a column's default the same whenever it is computed?  Null unless the table has such a
 * column with a default: a plan may ask before the conditions beside this call have run.
 */
Datum
repcoord_is_constant_default(PG_FUNCTION_ARGS)
{
	Relation rel = rc_argument_table(PG_GETARG_OID(0), AccessShareLock);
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
