/*-------------------------------------------------------------------------
 *
 * parents.c
 *	  Asking which values of a foreign key have no row to refer to.
 *
 * One query serves a list of values.  Like the server's own check, it runs as the parent's owner,
 * past its row security, and locks the rows that it finds against a delete or a change of key.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "apply/parents.h"
#include "base/session.h"

typedef struct Statement
{
	char *text;
	SPIPlanPtr plan;
} Statement;

/* Read a foreign key, into the current memory context. */
RcForeignKey *
rc_foreign_key_load(Oid constraint)
{
	HeapTuple tuple = SearchSysCache1(CONSTROID, ObjectIdGetDatum(constraint));
	RcForeignKey *key = palloc(sizeof(RcForeignKey));
	Form_pg_constraint form;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for constraint %u", constraint);
	form = (Form_pg_constraint) GETSTRUCT(tuple);
	*key = (RcForeignKey){constraint, pstrdup(NameStr(form->conname)), form->conrelid, form->confrelid};
	DeconstructFkConstraintRow(tuple, &key->ncolumns, key->child_columns, key->parent_columns, key->operators,
							   key->parent_operators, NULL, NULL, NULL);
	ReleaseSysCache(tuple);
	return key;
}

/* The value in those columns of a row, or NIL if one of them is null. */
List *
rc_foreign_key_value(const RcForeignKey *key, TupleTableSlot *row, const AttrNumber *columns)
{
	List *value = NIL;

	for (int i = 0; i < key->ncolumns; i++)
	{
		bool isnull;
		Datum datum = slot_getattr(row, columns[i], &isnull);
		Oid output;

		if (isnull)
			return NIL;
		getTypeOutputInfo(TupleDescAttr(row->tts_tupleDescriptor, columns[i] - 1)->atttypid, &output, &(bool){false});
		value = lappend(value, OidOutputFunctionCall(output, datum));
	}
	return value;
}

static char *
build_query(const RcForeignKey *key, Relation parent, bool of_parent)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "SELECT v.n FROM ROWS FROM (");
	for (int i = 0; i < key->ncolumns; i++)
		appendStringInfo(&sql, "%spg_catalog.unnest($%d)", i > 0 ? ", " : "", i + 1);
	appendStringInfoString(&sql, ") WITH ORDINALITY v (");
	for (int i = 0; i < key->ncolumns; i++)
		appendStringInfo(&sql, "c%d, ", i);
	appendStringInfo(&sql, "n) WHERE NOT EXISTS (SELECT FROM %s %s p WHERE true",
					 parent->rd_rel->relkind == RELKIND_PARTITIONED_TABLE ? "" : "ONLY",
					 quote_qualified_identifier(get_namespace_name(RelationGetNamespace(parent)), RelationGetRelationName(parent)));
	for (int i = 0; i < key->ncolumns; i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(parent), key->parent_columns[i] - 1);
		Oid type = getBaseType(of_parent ? column->atttypid : get_atttype(key->child, key->child_columns[i]));

		appendStringInfoString(&sql, " AND ");
		generate_operator_clause(&sql, psprintf("p.%s", quote_identifier(NameStr(column->attname))), column->atttypid,
								 of_parent ? key->parent_operators[i] : key->operators[i],
								 psprintf("(v.c%d::%s)", i, format_type_with_typemod(type, -1)), type);
	}
	appendStringInfoString(&sql, " FOR KEY SHARE OF p)");
	return sql.data;
}

/* A plan is made again by itself when its table changes, and a new name gives another text. */
static SPIPlanPtr
find_plan(const char *text, int nargs)
{
	static List *statements;
	Oid types[INDEX_MAX_KEYS];
	SPIPlanPtr plan;
	Statement *statement;
	MemoryContext caller;
	ListCell *cell;

	foreach(cell, statements)
	{
		if (strcmp(((Statement *) lfirst(cell))->text, text) == 0)
			return ((Statement *) lfirst(cell))->plan;
	}
	for (int i = 0; i < nargs; i++)
		types[i] = TEXTARRAYOID;
	plan = SPI_prepare_cursor(text, nargs, types, CURSOR_OPT_GENERIC_PLAN);
	if (plan == NULL || SPI_keepplan(plan) != 0)
		elog(ERROR, "could not prepare \"%s\"", text);

	caller = MemoryContextSwitchTo(TopMemoryContext);
	statement = palloc(sizeof(Statement));
	*statement = (Statement){pstrdup(text), plan};
	statements = lappend(statements, statement);
	MemoryContextSwitchTo(caller);
	return plan;
}

static Datum
column_of_values(List *values, int column)
{
	Datum *texts = palloc(sizeof(Datum) * list_length(values));
	ListCell *cell;

	foreach(cell, values)
		texts[foreach_current_index(cell)] = CStringGetTextDatum(list_nth(lfirst(cell), column));
	return PointerGetDatum(construct_array(texts, list_length(values), TEXTOID, -1, false, TYPALIGN_INT));
}

/* The places in "values" of those that have no parent. They have the child's types, unless they are "of_parent". */
List *
rc_parents_missing(const RcForeignKey *key, List *values, bool of_parent)
{
	MemoryContext caller = CurrentMemoryContext;
	Relation parent = table_open(key->parent, RowShareLock);
	Datum arguments[INDEX_MAX_KEYS];
	List *missing = NIL;
	RcRoleScope scope;

	SPI_connect();
	for (int i = 0; i < key->ncolumns; i++)
		arguments[i] = column_of_values(values, i);
	rc_role_enter(parent->rd_rel->relowner, &scope);
	SetUserIdAndSecContext(parent->rd_rel->relowner, SECURITY_LOCAL_USERID_CHANGE | SECURITY_RESTRICTED_OPERATION | SECURITY_NOFORCE_RLS);
	if (SPI_execute_plan(find_plan(build_query(key, parent, of_parent), key->ncolumns), arguments, NULL, false, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not check foreign key \"%s\"", key->name);
	rc_role_leave(&scope);

	MemoryContextSwitchTo(caller);
	for (uint64 i = 0; i < SPI_processed; i++)
		missing = lappend_int(missing, (int) DatumGetInt64(SPI_getbinval(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1, &(bool){false})) - 1);
	SPI_finish();
	table_close(parent, NoLock);
	return missing;
}
