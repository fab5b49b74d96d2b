/*-------------------------------------------------------------------------
 *
 * functions.c
 *	  SQL-callable functions for IDs.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/relation.h"
#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"

#include "base/query.h"
#include "ids/guard.h"

#define UNIX_TO_POSTGRES_USECS ((int64) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * USECS_PER_DAY)

/* A UUID of version 7 has 12 bits after its milliseconds, which we fill with their fraction. */
#define FRACTION_BITS 12

PG_FUNCTION_INFO_V1(repcoord_alter_sequence);
PG_FUNCTION_INFO_V1(repcoord_checked_setval);
PG_FUNCTION_INFO_V1(repcoord_next_value);
PG_FUNCTION_INFO_V1(repcoord_uuidv7);

Datum
repcoord_alter_sequence(PG_FUNCTION_ARGS)
{
	rc_ids_alter_sequence(PG_GETARG_OID(0), text_to_cstring(PG_GETARG_TEXT_PP(1)));
	PG_RETURN_VOID();
}

Datum
repcoord_checked_setval(PG_FUNCTION_ARGS)
{
	bool is_called = PG_NARGS() < 3 || PG_GETARG_BOOL(2);

	if (!rc_ids_check_setval(PG_GETARG_OID(0), PG_GETARG_INT64(1), is_called))
		PG_RETURN_DATUM(PG_GETARG_DATUM(1));
	return DirectFunctionCall3(setval3_oid, PG_GETARG_DATUM(0), PG_GETARG_DATUM(1),
							   BoolGetDatum(is_called));
}

/*
 * A plain SELECT can have its file truncated under it by a rollover. nextval()'s lock
 * prevents that, and is given up at once so that it blocks no rollover later.
 */
Datum
repcoord_next_value(PG_FUNCTION_ARGS)
{
	Relation seq = relation_open(PG_GETARG_OID(0), RowExclusiveLock);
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

/* RFC 9562. The time part rises with each call, even if the clock does not. */
Datum
repcoord_uuidv7(PG_FUNCTION_ARGS)
{
	static uint64 previous;
	uint64 usecs = GetCurrentTimestamp() + UNIX_TO_POSTGRES_USECS;
	uint64 ticks = (usecs / 1000 << FRACTION_BITS) + (usecs % 1000 << FRACTION_BITS) / 1000;
	pg_uuid_t *uuid = DatumGetUUIDP(DirectFunctionCall1(gen_random_uuid, (Datum) 0));

	previous = ticks = Max(ticks, previous + 1);

	/* A random UUID has the right variant already. */
	for (int i = 0; i < 6; i++)
		uuid->data[i] = (unsigned char) (ticks >> (FRACTION_BITS + 8 * (5 - i)));
	uuid->data[6] = (unsigned char) (0x70 | ((ticks >> 8) & 0x0F));
	uuid->data[7] = (unsigned char) ticks;
	PG_RETURN_UUID_P(uuid);
}
