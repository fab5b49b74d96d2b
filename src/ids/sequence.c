/*-------------------------------------------------------------------------
 *
 * sequence.c
 *	  Reading where a sequence stands.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/relation.h"
#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "base/arguments.h"
#include "base/query.h"
#include "ids/sequence.h"

PG_FUNCTION_INFO_V1(repcoord_next_value);

/*
 * Read the value that a sequence has last issued. Returns false if the sequence has issued nothing
 * since it was last restarted.
 */
bool
rc_sequence_last_value(Oid seq, int64 *value)
{
	LOCAL_FCINFO(call, 1);
	FmgrInfo function;
	Datum last;

	fmgr_info(F_PG_SEQUENCE_LAST_VALUE, &function);
	InitFunctionCallInfoData(*call, &function, 1, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){ObjectIdGetDatum(seq), false};
	last = FunctionCallInvoke(call);
	if (!call->isnull)
		*value = DatumGetInt64(last);
	return !call->isnull;
}

/*
 * The value that nextval() would give next, were there no bounds. A plain SELECT can have its file
 * truncated under it by a rollover. nextval()'s lock prevents that, and is given up at once so
 * that it blocks no rollover later.
 */
Datum
repcoord_next_value(PG_FUNCTION_ARGS)
{
	Relation seq = rc_argument_sequence(PG_GETARG_OID(0), RowExclusiveLock);
	char *name = quote_qualified_identifier(get_namespace_name(RelationGetNamespace(seq)),
											RelationGetRelationName(seq));
	char *value = rc_query_value(
		psprintf("SELECT last_value::numeric + is_called::int * seqincrement FROM %s, pg_sequence "
				 "WHERE seqrelid = %u::oid",
				 name, RelationGetRelid(seq)));

	relation_close(seq, RowExclusiveLock);
	if (value == NULL)
		PG_RETURN_NULL();
	return DirectFunctionCall3(numeric_in, CStringGetDatum(value), ObjectIdGetDatum(InvalidOid),
							   Int32GetDatum(-1));
}
