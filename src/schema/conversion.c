/*-------------------------------------------------------------------------
 *
 * conversion.c
 *	  Whether a subscriber can compute the values of an ALTER COLUMN ... TYPE.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_expr.h"
#include "parser/parse_type.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "publish/filter.h"
#include "schema/conversion.h"

static bool
is_user_function(Oid function, void *context)
{
	return function >= FirstNormalObjectId;
}

static bool
calls_user_function(Node *node, void *context)
{
	return node != NULL && (check_functions_in_node(node, is_user_function, context) ||
							expression_tree_walker(node, calls_user_function, context));
}

static void
append_field(StringInfo json, const char *name, const char *value)
{
	appendStringInfo(json, ", \"%s\": ", name);
	escape_json(json, value);
}

/* A hub converts a worker's old rows later, when a domain may be gone. */
static void
append_type(StringInfo json, const char *name, Oid type, int32 typmod)
{
	type = getBaseTypeAndTypmod(type, &typmod);
	append_field(json, name, format_type_extended(type, typmod, FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY));
}

/* By then, such a type may have other labels or attributes. */
static bool
is_alterable(Oid type)
{
	Oid element = get_base_element_type(type);
	char kind = get_typtype(getBaseType(OidIsValid(element) ? element : type));

	return kind == TYPTYPE_ENUM || kind == TYPTYPE_COMPOSITE;
}

/* A reference to the whole row is given as a name that no column has. */
static void
append_columns_read(StringInfo json, Relation rel, Node *expression)
{
	Bitmapset *columns = NULL;
	const char *separator = "";

	pull_varattnos(expression, 1, &columns);
	appendStringInfoString(json, ", \"reads\": [");
	for (int i = -1; (i = bms_next_member(columns, i)) >= 0; separator = ",")
	{
		int attnum = i + FirstLowInvalidHeapAttributeNumber;

		appendStringInfoString(json, separator);
		escape_json(json, attnum > 0 ? NameStr(*attnumAttName(rel, attnum)) : "");
	}
	appendStringInfoChar(json, ']');
}

static char *
describe(Relation rel, Form_pg_attribute column, const ColumnDef *definition)
{
	ParseState *pstate = make_parsestate(NULL);
	Node *given = (Node *) makeVar(1, column->attnum, column->atttypid, column->atttypmod,
								   column->attcollation, 0);
	Node *coerced;
	StringInfoData json;
	Oid type;
	int32 typmod;
	bool portable;

	addNSItemToQuery(pstate, addRangeTableEntryForRelation(pstate, rel, AccessShareLock, NULL, false, true),
					 false, true, true);
	if (definition->raw_default != NULL)
		given = transformExpr(pstate, copyObjectImpl(definition->raw_default), EXPR_KIND_ALTER_COL_TRANSFORM);
	typenameTypeIdAndMod(pstate, definition->typeName, &type, &typmod);
	coerced = coerce_to_target_type(pstate, given, exprType(given), type, typmod, COERCION_ASSIGNMENT,
									COERCE_IMPLICIT_CAST, -1);
	if (coerced == NULL)
		return NULL;

	portable = !contain_mutable_functions(coerced) && !calls_user_function(coerced, NULL) &&
			   !is_alterable(column->atttypid) && !is_alterable(type);
	initStringInfo(&json);
	appendStringInfo(&json, "{\"portable\": %s", portable ? "true" : "false");
	append_field(&json, "name", NameStr(column->attname));
	append_type(&json, "from", column->atttypid, column->atttypmod);
	append_type(&json, "to", getBaseType(type), -1);
	if (definition->raw_default != NULL)
		append_field(&json, "using", rc_filter_print(rel, (Expr *) given));
	append_columns_read(&json, rel, given);
	appendStringInfoChar(&json, '}');
	return json.data;
}

/*
 * Describe an ALTER COLUMN ... TYPE as a JSON object, or return NULL if it is about to fail. Call
 * before it runs.
 */
char *
rc_conversion_describe(Oid relid, const AlterTableCmd *command)
{
	Relation rel = try_relation_open(relid, AccessShareLock);
	char *json = NULL;
	int attnum;

	if (rel == NULL)
		return NULL;
	attnum = attnameAttNum(rel, command->name, false);
	if (attnum > 0 && has_privs_of_role(GetUserId(), rel->rd_rel->relowner))
		json = describe(rel, TupleDescAttr(RelationGetDescr(rel), attnum - 1), castNode(ColumnDef, command->def));

	/* Two statements that both kept this lock would deadlock over their next one. */
	relation_close(rel, AccessShareLock);
	return json;
}
