/*-------------------------------------------------------------------------
 *
 * run.c
 *	  Running the DDL that a target builds from a source's definitions.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "fmgr.h"
#include "nodes/parsenodes.h"
#include "parser/parser.h"
#include "utils/builtins.h"

#include "schema/log.h"
#include "schema/trust.h"

PG_FUNCTION_INFO_V1(repcoord_run_ddl);
PG_FUNCTION_INFO_V1(repcoord_query_as);
PG_FUNCTION_INFO_V1(repcoord_in_step);

static bool
runs_query(const Node *statement)
{
	return IsA(statement, CreateTableAsStmt) && !((const CreateTableAsStmt *) statement)->into->skipData;
}

/* The schema of the table whose rows a statement may check or index, or InvalidOid. */
static Oid
schema_of_rows(const Node *statement)
{
	const RangeVar *table = IsA(statement, AlterTableStmt) ? ((const AlterTableStmt *) statement)->relation
							: IsA(statement, IndexStmt)	   ? ((const IndexStmt *) statement)->relation
														   : NULL;

	return table != NULL && table->schemaname != NULL ? get_namespace_oid(table->schemaname, true) : InvalidOid;
}

/*
 * Run one DDL statement as a role, and add it to the running step's. The text holds parts from a
 * peer, which must not add statements of its own.
 */
Datum
repcoord_run_ddl(PG_FUNCTION_ARGS)
{
	char *sql = text_to_cstring(PG_GETARG_TEXT_PP(0));
	List *statements = raw_parser(sql, RAW_PARSE_DEFAULT);

	if (list_length(statements) != 1 || runs_query(linitial_node(RawStmt, statements)->stmt))
		ereport(ERROR,
				errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("the source sent a malformed table definition"));

	rc_step_note_statement(sql);
	(void) rc_trust_run(sql, PG_GETARG_OID(1), schema_of_rows(linitial_node(RawStmt, statements)->stmt));
	PG_RETURN_VOID();
}

/* Run a query as a role, and return its first value. */
Datum
repcoord_query_as(PG_FUNCTION_ARGS)
{
	char *value = rc_trust_run(text_to_cstring(PG_GETARG_TEXT_PP(0)), PG_GETARG_OID(1), InvalidOid);

	if (value == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(value));
}

/* Is this process taking a DDL step? */
Datum
repcoord_in_step(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(rc_step_is_running());
}
