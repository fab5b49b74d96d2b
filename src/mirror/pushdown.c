/*-------------------------------------------------------------------------
 *
 * pushdown.c
 *	  The conditions of a query that can be tested on a file's bounds.
 *
 * These are comparisons and IN lists of a column with what is fixed for the scan, and
 * tests for null. The executor still checks every row, so a test only has to be sure
 * when it says no.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/pg_locale.h"
#include "utils/typcache.h"

#include "base/compat.h"
#include "mirror/pushdown.h"

/* Beside the B-tree strategies. */
#define IS_NULL_STRATEGY  (BTMaxStrategyNumber + 1)
#define NOT_NULL_STRATEGY (BTMaxStrategyNumber + 2)

/* In a plan, a test is a list of these as OIDs. */
enum
{
	TEST_ATTNUM,
	TEST_STRATEGY,
	TEST_COMPARE,
	TEST_IS_ARRAY,
};

typedef struct Test
{
	RcLiveColumn *column;
	int strategy;
	FmgrInfo compare;
	int count; /* a row passes if it does so with any of the values */
	Datum *values;
	bool *nulls;
} Test;

typedef struct Tests
{
	RcPruner pruner;
	MemoryContext scratch;
	int count;
	Test *tests;
} Tests;

static Var *
column_of(Node *node, const RelOptInfo *rel)
{
	if (IsA(node, RelabelType) && exprType((Node *) ((RelabelType *) node)->arg) == VARCHAROID && exprType(node) == TEXTOID)
		node = (Node *) ((RelabelType *) node)->arg;
	if (IsA(node, Var) && ((Var *) node)->varno == (int) rel->relid && ((Var *) node)->varattno > 0)
		return (Var *) node;
	return NULL;
}

/* Do the files order the column's values as the comparison does? They order text by its bytes. */
static bool
ordered_alike(const Var *column, int strategy, Oid collation)
{
	RcBareType type = rc_bare_type(column->vartype, column->vartypmod);

	if (type.is_list || rc_bare_type_field(type).kind != RC_KIND_STRING)
		return !type.is_list;
	if ((type.id != TEXTOID && type.id != VARCHAROID) || GetDatabaseEncoding() != PG_UTF8 || !OidIsValid(collation))
		return false;
	return strategy == BTEqualStrategyNumber ? get_collation_isdeterministic(collation) : rc_collation_is_c(collation);
}

static List *
plan_comparison(const Var *column, Oid operator, Oid collation, Node *value, bool is_array)
{
	Oid family;
	int strategy;
	Oid left;
	Oid right;
	Oid compare;

	if (column == NULL || contain_var_clause(value) || contain_volatile_functions(value) || contain_subplans(value))
		return NIL;
	family = lookup_type_cache(column->vartype, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
	if (!op_in_opfamily(operator, family))
		return NIL;

	get_op_opfamily_properties(operator, family, false, &strategy, &left, &right);
	compare = get_opfamily_proc(family, left, right, BTORDER_PROC);

	/* Where the clocks go forward, a later local time can be an earlier moment. */
	if (!OidIsValid(compare) || !ordered_alike(column, strategy, collation) || (left == TIMESTAMPOID && right == TIMESTAMPTZOID))
		return NIL;
	return list_make4_oid(column->varattno, strategy, compare, is_array);
}

static List *
plan_test(const RelOptInfo *rel, Node *clause, Node **value)
{
	if (IsA(clause, OpExpr) && list_length(((OpExpr *) clause)->args) == 2)
	{
		OpExpr *test = (OpExpr *) clause;
		bool reversed = column_of(linitial(test->args), rel) == NULL;

		*value = list_nth(test->args, !reversed);
		return plan_comparison(column_of(list_nth(test->args, reversed), rel),
							   reversed ? get_commutator(test->opno) : test->opno, test->inputcollid, *value, false);
	}
	if (IsA(clause, ScalarArrayOpExpr) && ((ScalarArrayOpExpr *) clause)->useOr)
	{
		ScalarArrayOpExpr *test = (ScalarArrayOpExpr *) clause;

		*value = lsecond(test->args);
		return plan_comparison(column_of(linitial(test->args), rel), test->opno, test->inputcollid, *value, true);
	}
	if (IsA(clause, NullTest))
	{
		NullTest *test = (NullTest *) clause;
		Var *column = column_of((Node *) test->arg, rel);

		if (column != NULL)
			return list_make4_oid(column->varattno, test->nulltesttype == IS_NULL ? IS_NULL_STRATEGY : NOT_NULL_STRATEGY,
								  InvalidOid, false);
	}
	return NIL;
}

/*
 * Pick the clauses that bounds can test, and return them in a form that a plan can hold.
 * "values" gets an expression for each that compares.
 */
List *
rc_pushdown_plan(RelOptInfo *rel, List *clauses, List **values)
{
	List *tests = NIL;
	ListCell *cell;

	foreach(cell, clauses)
	{
		Node *value = NULL;
		List *test = plan_test(rel, lfirst(cell), &value);

		if (test != NIL)
			tests = lappend(tests, test);
		if (test != NIL && value != NULL)
			*values = lappend(*values, value);
	}
	return tests;
}

static int
compare(Test *test, Datum bound, Datum value)
{
	return DatumGetInt32(FunctionCall2Coll(&test->compare, C_COLLATION_OID, bound, value));
}

static bool
may_pass(Test *test, const RcZone *zone)
{
	RcRange range = rc_zone_range(zone, test->column->field);
	int strategy = test->strategy;
	Datum lower;
	Datum upper;

	if (strategy == IS_NULL_STRATEGY)
		return range.nulls != 0;
	if (strategy == NOT_NULL_STRATEGY || !range.bounded)
		return range.nulls != range.rows;

	lower = rc_cell_to_datum(&test->column->converter, &range.lower);
	upper = rc_cell_to_datum(&test->column->converter, &range.upper);
	for (int i = 0; i < test->count; i++)
	{
		if (!test->nulls[i] &&
			(strategy > BTEqualStrategyNumber || compare(test, lower, test->values[i]) < (strategy != BTLessStrategyNumber)) &&
			(strategy < BTEqualStrategyNumber || compare(test, upper, test->values[i]) > -(strategy != BTGreaterStrategyNumber)))
			return true;
	}
	return false;
}

static bool
may_pass_all(const RcPruner *pruner, const RcZone *zone)
{
	const Tests *tests = (const Tests *) pruner;
	MemoryContext caller = MemoryContextSwitchTo(tests->scratch);
	bool passes = true;

	for (int i = 0; i < tests->count && passes; i++)
		passes = may_pass(&tests->tests[i], zone);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(tests->scratch);
	return passes;
}

static void
evaluate(Test *test, ExprState *expression, ExprContext *econtext, bool is_array)
{
	ArrayType *array;
	int16 length;
	bool by_value;
	char align;

	test->count = 1;
	test->values = palloc(sizeof(Datum));
	test->nulls = palloc(sizeof(bool));
	test->values[0] = ExecEvalExpr(expression, econtext, &test->nulls[0]);
	if (!is_array || test->nulls[0])
		return;

	array = DatumGetArrayTypeP(test->values[0]);
	get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &by_value, &align);
	deconstruct_array(array, ARR_ELEMTYPE(array), length, by_value, align, &test->values, &test->nulls, &test->count);
}

/*
 * Evaluate the planned tests' values, and return a pruner for them, or NULL if there are
 * no tests. "values" are now ExprStates, and "columns" has each attribute.
 */
const RcPruner *
rc_pushdown_start(List *planned, List *values, ExprContext *econtext, RcLiveColumn *columns)
{
	Tests *tests = palloc0(sizeof(Tests));
	int next_value = 0;
	ListCell *cell;

	tests->pruner.may_match = may_pass_all;
	tests->scratch = AllocSetContextCreate(CurrentMemoryContext, "repcoord bounds", ALLOCSET_SMALL_SIZES);
	tests->tests = palloc0(sizeof(Test) * list_length(planned));
	foreach(cell, planned)
	{
		List *plan = lfirst(cell);
		Test *test = &tests->tests[tests->count++];

		test->column = &columns[list_nth_oid(plan, TEST_ATTNUM) - 1];
		test->strategy = (int) list_nth_oid(plan, TEST_STRATEGY);
		if (test->strategy > BTMaxStrategyNumber)
			continue;
		fmgr_info(list_nth_oid(plan, TEST_COMPARE), &test->compare);
		evaluate(test, list_nth(values, next_value++), econtext, list_nth_oid(plan, TEST_IS_ARRAY));
	}
	return planned != NIL ? &tests->pruner : NULL;
}
