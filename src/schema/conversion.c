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
#include "utils/bytea.h"
#include "utils/float.h"
#include "utils/guc.h"
#include "utils/json.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "publish/filter.h"
#include "schema/conversion.h"

/* These give the same on every server, under the same time zone and order of dates. */
static bool
needs_more_than_settings(Oid function, void *context)
{
	static const char *const names[] = {
		"array_in", "array_out", "array_to_string", "concat", "concat_ws", "date", "date_in", "date_out", "date_part", "date_trunc",
		"enum_in", "enum_out", "extract", "interval_in", "interval_out", "json_build_array", "json_build_object", "jsonb_build_array",
		"jsonb_build_object", "time", "time_in", "timestamp", "timestamp_in", "timestamp_out", "timestamptz", "timestamptz_in",
		"timestamptz_out", "timezone", "to_json", "to_jsonb"};

	for (size_t i = 0; i < lengthof(names) && func_volatile(function) == PROVOLATILE_STABLE; i++)
	{
		if (strcmp(get_func_name(function), names[i]) == 0)
			return function >= FirstNormalObjectId;
	}
	return function >= FirstNormalObjectId || func_volatile(function) != PROVOLATILE_IMMUTABLE;
}

static bool
depends_on_server(Node *node, void *context)
{
	return node != NULL && (IsA(node, SQLValueFunction) || check_functions_in_node(node, needs_more_than_settings, context) ||
							expression_tree_walker(node, depends_on_server, context));
}

/* Some output functions count as immutable although they go by these. */
static bool
prints_as_workers_do(void)
{
	return DateStyle == USE_ISO_DATES && IntervalStyle == INTSTYLE_POSTGRES && bytea_output == BYTEA_OUTPUT_HEX && extra_float_digits > 0;
}

/* Is it the column, under any number of casts? */
static bool
is_mere_cast(const Node *node, AttrNumber attnum)
{
	switch (nodeTag(node))
	{
		case T_Var:
			return ((const Var *) node)->varattno == attnum;
		case T_FuncExpr:
			return ((const FuncExpr *) node)->funcformat != COERCE_EXPLICIT_CALL && ((const FuncExpr *) node)->funcformat != COERCE_SQL_SYNTAX &&
				   is_mere_cast(linitial(((const FuncExpr *) node)->args), attnum);
		case T_RelabelType:
			return is_mere_cast((const Node *) ((const RelabelType *) node)->arg, attnum);
		case T_CoerceViaIO:
			return is_mere_cast((const Node *) ((const CoerceViaIO *) node)->arg, attnum);
		case T_ArrayCoerceExpr:
			return is_mere_cast((const Node *) ((const ArrayCoerceExpr *) node)->arg, attnum);
		case T_CoerceToDomain:
			return is_mere_cast((const Node *) ((const CoerceToDomain *) node)->arg, attnum);
		default:
			return false;
	}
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

/* By then, such a type may have other attributes. */
static bool
is_composite(Oid type)
{
	Oid element = get_base_element_type(type);

	return get_typtype(getBaseType(OidIsValid(element) ? element : type)) == TYPTYPE_COMPOSITE;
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

	portable = !depends_on_server(coerced, NULL) && prints_as_workers_do() && !is_composite(column->atttypid) && !is_composite(type);
	initStringInfo(&json);
	appendStringInfo(&json, "{\"portable\": %s, \"computed\": %s", portable ? "true" : "false",
					 is_mere_cast(given, column->attnum) ? "false" : "true");
	if (portable && contain_mutable_functions(coerced))
	{
		append_field(&json, "zone", GetConfigOption("TimeZone", false, false));
		append_field(&json, "dates", GetConfigOption("DateStyle", false, false));
	}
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
