/*-------------------------------------------------------------------------
 *
 * redirect.c
 *	  Sending the calls of sequence functions to ours.
 *
 * The planner hook swaps setval() for a function that checks first, and where there are
 * managed sequences, nextval() and its kin for those of nextval.c.  The planner would then inline
 * SQL functions that we have not seen, so those that mention one get planned on their own.
 *
 * COPY prepares its defaults with no planner, and no hook.  It is given a condition that
 * always holds, and that swaps them when it is first asked.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/copy.h"
#include "commands/copyfrom_internal.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_func.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "catalog/installed.h"
#include "catalog/known.h"
#include "ids/redirect.h"

PG_FUNCTION_INFO_V1(repcoord_redirect_defaults);

static List *
our_name(char *function)
{
	return list_make2(makeString("repcoord"), makeString(function));
}

static Oid
find_ours(char *function, int nargs, Oid first)
{
	return rc_catalog_installed() ? LookupFuncName(our_name(function), nargs, (Oid[]){first, INT8OID, BOOLOID}, true) : InvalidOid;
}

static Oid
find_if_managing(char *function, int nargs, Oid first)
{
	Oid ours = find_ours(function, nargs, first);

	return OidIsValid(ours) && rc_has_managed_sequences() ? ours : InvalidOid;
}

static Oid
replacement_of(Oid function)
{
	switch (function)
	{
		case F_SETVAL_REGCLASS_INT8:
			return find_ours("checked_setval", 2, REGCLASSOID);
		case F_SETVAL_REGCLASS_INT8_BOOL:
			return find_ours("checked_setval", 3, REGCLASSOID);
		case F_NEXTVAL:
			return find_if_managing("next_id", 1, REGCLASSOID);
		case F_CURRVAL:
			return find_if_managing("current_id", 1, REGCLASSOID);
		case F_LASTVAL:
			return find_if_managing("latest_id", 0, InvalidOid);
		default:
			return InvalidOid;
	}
}

/* This goes through every query, so it copies nothing, and only notes that there is an identity to replace. */
static bool
swap_calls(Node *node, void *has_identity)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, swap_calls, has_identity, 0);

	*(bool *) has_identity |= IsA(node, NextValueExpr);
	if (IsA(node, FuncExpr))
	{
		Oid ours = replacement_of(((FuncExpr *) node)->funcid);

		if (OidIsValid(ours))
			((FuncExpr *) node)->funcid = ours;
	}
	return expression_tree_walker(node, swap_calls, has_identity);
}

static Node *
swap_identities(Node *node, void *function)
{
	const NextValueExpr *next = (const NextValueExpr *) node;
	FuncExpr *call;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, swap_identities, function, QTW_DONT_COPY_QUERY);
	if (!IsA(node, NextValueExpr))
		return expression_tree_mutator(node, swap_identities, function);

	call = makeFuncExpr(*(Oid *) function, INT8OID, list_make1(makeConst(REGCLASSOID, -1, InvalidOid, sizeof(Oid), ObjectIdGetDatum(next->seqid), false, true)),
						InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
	return coerce_to_target_type(NULL, (Node *) call, INT8OID, next->typeId, -1, COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
}

static Node *
redirect(Node *node)
{
	bool has_identity = false;
	Oid function;

	(void) swap_calls(node, &has_identity);
	function = has_identity ? find_if_managing("next_identity", 1, INTERNALOID) : InvalidOid;
	return OidIsValid(function) ? swap_identities(node, &function) : node;
}

/* Have a query call our functions. */
void
rc_redirect_query(Query *query)
{
	(void) redirect((Node *) query);
}

/* Return the statement to run in place of any utility statement. */
PlannedStmt *
rc_redirect_copy(PlannedStmt *plan)
{
	CopyStmt *copy = (CopyStmt *) plan->utilityStmt;
	Node *call;

	if (!IsA(copy, CopyStmt) || !copy->is_from || (copy->attlist == NIL && copy->options == NIL) ||
		!OidIsValid(find_if_managing("redirect_defaults", 0, InvalidOid)))
		return plan;
	plan = copyObject(plan);
	copy = (CopyStmt *) plan->utilityStmt;
	call = (Node *) makeFuncCall(our_name("redirect_defaults"), NIL, COERCE_EXPLICIT_CALL, -1);
	copy->whereClause = copy->whereClause != NULL ? (Node *) makeBoolExpr(AND_EXPR, list_make2(call, copy->whereClause), -1) : call;
	return plan;
}

/* That condition. COPY's state is the argument of its error callback. */
Datum
repcoord_redirect_defaults(PG_FUNCTION_ARGS)
{
	if (unlikely(fcinfo->flinfo->fn_extra == NULL) && error_context_stack != NULL && error_context_stack->callback == CopyFromErrorCallback)
	{
		CopyFromState copy = error_context_stack->arg;
		MemoryContext caller = MemoryContextSwitchTo(copy->copycontext);

		for (int i = 0; i < RelationGetNumberOfAttributes(copy->rel); i++)
		{
			if (rc_copy_has_default(copy, i))
				copy->defexprs[i] = ExecInitExpr((Expr *) redirect((Node *) copyObject(copy->defexprs[i]->expr)), NULL);
		}
		fcinfo->flinfo->fn_extra = copy;
		MemoryContextSwitchTo(caller);
	}
	PG_RETURN_BOOL(true);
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

static bool
may_call(HeapTuple function, const char *name, Oid oid)
{
	char call[32];

	snprintf(call, sizeof(call), ":funcid %u ", oid);
	return column_mentions(function, Anum_pg_proc_prosrc, name) || column_mentions(function, Anum_pg_proc_prosqlbody, call);
}

/* Could inlining this function bring one of those calls into a query? */
bool
rc_redirect_needs_own_plan(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Form_pg_proc form;
	bool found;

	if (!HeapTupleIsValid(tuple))
		return false;

	/* The planner does not inline a volatile body into a function that claims to be less, nor one that has settings. */
	form = (Form_pg_proc) GETSTRUCT(tuple);
	found = form->prolang == SQLlanguageId && form->provolatile == PROVOLATILE_VOLATILE && heap_attisnull(tuple, Anum_pg_proc_proconfig, NULL) &&
			(may_call(tuple, "setval", F_SETVAL_REGCLASS_INT8) || may_call(tuple, "setval", F_SETVAL_REGCLASS_INT8_BOOL) ||
			 ((may_call(tuple, "nextval", F_NEXTVAL) || may_call(tuple, "currval", F_CURRVAL) || may_call(tuple, "lastval", F_LASTVAL)) &&
			  OidIsValid(replacement_of(F_NEXTVAL))));
	ReleaseSysCache(tuple);
	return found;
}
