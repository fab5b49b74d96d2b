/*-------------------------------------------------------------------------
 *
 * alter.c
 *	  Our own way past the guard on managed sequences.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/relation.h"
#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "base/arguments.h"
#include "base/query.h"
#include "ids/alter.h"
#include "ids/loan.h"

static bool altering;

PG_FUNCTION_INFO_V1(repcoord_alter_sequence);

/* Is the statement at hand our own ALTER SEQUENCE? */
bool
rc_ids_is_altering(void)
{
	return altering;
}

/* Run ALTER SEQUENCE with these options, past the guard. */
Datum
repcoord_alter_sequence(PG_FUNCTION_ARGS)
{
	Relation seq = rc_argument_sequence(PG_GETARG_OID(0), AccessShareLock);
	char *name = quote_qualified_identifier(get_namespace_name(RelationGetNamespace(seq)), RelationGetRelationName(seq));

	relation_close(seq, AccessShareLock);
	altering = true;
	PG_TRY();
	{
		rc_query_rows(psprintf("ALTER SEQUENCE %s %s", name, text_to_cstring(PG_GETARG_TEXT_PP(1))));
	}
	PG_FINALLY();
	{
		altering = false;
	}
	PG_END_TRY();
	rc_loan_close(PG_GETARG_OID(0));
	PG_RETURN_VOID();
}
