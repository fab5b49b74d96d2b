/*-------------------------------------------------------------------------
 *
 * query.c
 *	  Short SQL statements from C, with text in and text out.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/pg_lsn.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/query.h"

static List *
copy_rows(const SPITupleTable *table)
{
	List *rows = NIL;

	for (uint64 i = 0; table != NULL && i < table->numvals; i++)
	{
		/* A row with no column reads as a null. */
		char **row = palloc0(sizeof(char *) * Max(table->tupdesc->natts, 1));

		for (int column = 0; column < table->tupdesc->natts; column++)
			row[column] = SPI_getvalue(table->vals[i], table->tupdesc, column + 1);
		rows = lappend(rows, row);
	}
	return rows;
}

/* arguments[0] is the statement, and the rest are its parameters.  "names", if given, gets its columns'. */
static List *
run(const char **arguments, int count, List **names)
{
	MemoryContext caller = CurrentMemoryContext;
	Oid *types;
	Datum *values;
	char *nulls;
	List *rows;
	int status;

	Assert(IsTransactionState());
	SPI_connect();
	types = palloc(sizeof(Oid) * count);
	values = palloc(sizeof(Datum) * count);
	nulls = palloc(count);
	for (int i = 1; i < count; i++)
	{
		types[i - 1] = TEXTOID;
		values[i - 1] = arguments[i] ? CStringGetTextDatum(arguments[i]) : (Datum) 0;
		nulls[i - 1] = arguments[i] ? ' ' : 'n';
	}

	PushActiveSnapshot(GetTransactionSnapshot());
	status = SPI_execute_with_args(arguments[0], count - 1, types, values, nulls, false, 0);
	if (status < 0)
		elog(ERROR, "could not run \"%s\": %s", arguments[0], SPI_result_code_string(status));

	/* A value that is stored out of line is fetched only now, and needs the snapshot. */
	MemoryContextSwitchTo(caller);
	rows = copy_rows(SPI_tuptable);
	for (int i = 0; names != NULL && rows != NIL && i < SPI_tuptable->tupdesc->natts; i++)
		*names = lappend(*names, SPI_fname(SPI_tuptable->tupdesc, i + 1));
	PopActiveSnapshot();
	SPI_finish();
	MemoryContextSwitchTo(caller);
	return rows;
}

/* Run a statement, as rc_query_rows() does. */
List *
rc_query_run(const char **arguments, int count)
{
	return run(arguments, count, NULL);
}

/* Run a statement, as rc_query_records() does. */
List *
rc_query_run_named(const char **arguments, int count)
{
	List *names = NIL;
	List *rows = run(arguments, count, &names);
	ListCell *cell;

	foreach(cell, rows)
	{
		RcRecord *record = palloc(sizeof(RcRecord));

		*record = (RcRecord){names, lfirst(cell)};
		lfirst(cell) = record;
	}
	return rows;
}

/* A record's value in that column, or NULL for null. */
char *
rc_field(const RcRecord *record, const char *name)
{
	ListCell *cell;

	foreach(cell, record->names)
	{
		if (strcmp(lfirst(cell), name) == 0)
			return record->values[foreach_current_index(cell)];
	}
	elog(ERROR, "the query has no column \"%s\"", name);
}

/* The first column of the first row, or NULL. */
char *
rc_query_first(List *rows)
{
	return rows == NIL ? NULL : ((char **) linitial(rows))[0];
}

/* Start a transaction, and leave the memory context alone, so that results outlive it. */
void
rc_transaction_begin(void)
{
	MemoryContext caller = CurrentMemoryContext;

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	MemoryContextSwitchTo(caller);
}

/* Commit it, and likewise leave the memory context alone. */
void
rc_transaction_commit(void)
{
	MemoryContext caller = CurrentMemoryContext;

	CommitTransactionCommand();
	MemoryContextSwitchTo(caller);
}

/* A boolean from its text. NULL is false. */
bool
rc_text_to_bool(const char *text)
{
	return text != NULL && text[0] == 't';
}

/* An OID from its text. NULL is InvalidOid. */
Oid
rc_text_to_oid(const char *text)
{
	if (text == NULL)
		return InvalidOid;
	return DatumGetObjectId(DirectFunctionCall1(oidin, CStringGetDatum(text)));
}

/* A WAL position from its text. NULL is the invalid one. */
XLogRecPtr
rc_text_to_lsn(const char *text)
{
	if (text == NULL)
		return InvalidXLogRecPtr;
	return DatumGetLSN(DirectFunctionCall1(pg_lsn_in, CStringGetDatum(text)));
}

/* A timestamptz from its text. NULL is 0. */
TimestampTz
rc_text_to_timestamp(const char *text)
{
	if (text == NULL)
		return 0;
	return DatumGetTimestampTz(DirectFunctionCall3(timestamptz_in, CStringGetDatum(text),
												   ObjectIdGetDatum(InvalidOid),
												   Int32GetDatum(-1)));
}

/* A UUID from its text, which must not be NULL. */
pg_uuid_t
rc_text_to_uuid(const char *text)
{
	return *DatumGetUUIDP(DirectFunctionCall1(uuid_in, CStringGetDatum(text)));
}

/* An OID as a query's parameter. */
char *
rc_oid_to_text(Oid oid)
{
	return psprintf("%u", oid);
}

/* Print a number, as a parameter for a query. */
char *
rc_int_to_text(int64 value)
{
	return psprintf(INT64_FORMAT, value);
}

/* A WAL position as a query's parameter. */
char *
rc_lsn_to_text(XLogRecPtr lsn)
{
	return psprintf("%X/%X", LSN_FORMAT_ARGS(lsn));
}

/* A UUID as a query's parameter. */
char *
rc_uuid_to_text(const pg_uuid_t *uuid)
{
	return DatumGetCString(DirectFunctionCall1(uuid_out, PointerGetDatum(uuid)));
}
