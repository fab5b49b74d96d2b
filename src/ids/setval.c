/*-------------------------------------------------------------------------
 *
 * setval.c
 *	  Sending calls of setval() through the guard.
 *
 * setval() is no utility statement, so the planner hook swaps it for a function of ours
 * that checks first. The planner would then inline SQL functions that we have not seen,
 * so those that mention it are kept from being inlined, and get planned on their own.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_func.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "catalog/installed.h"
#include "ids/setval.h"

static Oid
checked_setval(int nargs)
{
	static const Oid types[] = {REGCLASSOID, INT8OID, BOOLOID};

	if (!rc_catalog_installed())
		return InvalidOid;
	return LookupFuncName(list_make2(makeString("repcoord"), makeString("checked_setval")), nargs,
						  types, true);
}

static bool
swap_calls(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, swap_calls, context, 0);

	if (IsA(node, FuncExpr) && (((FuncExpr *) node)->funcid == F_SETVAL_REGCLASS_INT8 ||
								((FuncExpr *) node)->funcid == F_SETVAL_REGCLASS_INT8_BOOL))
	{
		FuncExpr *call = (FuncExpr *) node;
		Oid ours = checked_setval(list_length(call->args));

		if (OidIsValid(ours))
			call->funcid = ours;
	}
	return expression_tree_walker(node, swap_calls, context);
}

/* Have the query call checked_setval() wherever it calls setval(). */
void
rc_setval_redirect(Query *query)
{
	swap_calls((Node *) query, NULL);
}

static bool
column_mentions(HeapTuple function, AttrNumber column, const char *word)
{
	bool isnull;
	Datum value = SysCacheGetAttr(PROCOID, function, column, &isnull);
	char *body;
	bool found;

	if (isnull)
		return false;
	body = TextDatumGetCString(value);
	for (char *c = body; *c != '\0'; c++)
		*c = (char) pg_ascii_tolower((unsigned char) *c);
	found = strstr(body, word) != NULL;
	pfree(body);
	return found;
}

/* Could inlining this function bring a call of setval() into a query? */
bool
rc_setval_may_be_called_by(Oid function)
{
	HeapTuple tuple;
	Form_pg_proc form;
	bool found;

	tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	if (!HeapTupleIsValid(tuple))
		return false;

	/* The planner does not inline a volatile body into a function that claims to be less. */
	form = (Form_pg_proc) GETSTRUCT(tuple);
	found = form->prolang == SQLlanguageId && form->provolatile == PROVOLATILE_VOLATILE &&
			(column_mentions(tuple, Anum_pg_proc_prosrc, "setval") ||
			 column_mentions(tuple, Anum_pg_proc_prosqlbody, ":funcid " CppAsString2(F_SETVAL_REGCLASS_INT8) " ") ||
			 column_mentions(tuple, Anum_pg_proc_prosqlbody, ":funcid " CppAsString2(F_SETVAL_REGCLASS_INT8_BOOL) " "));
	ReleaseSysCache(tuple);
	return found;
}
