/*-------------------------------------------------------------------------
 *
 * status.c
 *	  SQL-callable functions over shared memory.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"

#include "base/process.h"
#include "base/registry.h"

PG_FUNCTION_INFO_V1(repcoord_stream_status);
PG_FUNCTION_INFO_V1(repcoord_copy_status);

/* Why a subscription has no entry in the registry, if that will not pass by itself. */
static const char *
explain_absence(void)
{
	RcDatabase *database;
	const char *reason = "this server has more subscriptions than repcoord.max_subscriptions";

	LWLockAcquire(rc_registry_lock, LW_SHARED);
	for (int i = 0; i < rc_registry->nstreams; i++)
	{
		if (!OidIsValid(rc_registry->streams[i].dboid))
			reason = NULL;
	}
	database = rc_database_find(MyDatabaseId, false);
	if (database != NULL && database->starved)
		reason = RC_NO_WORKER_SLOT;
	LWLockRelease(rc_registry_lock);
	return reason;
}

/* One output column after another. */
typedef struct Row
{
	Datum values[16];
	bool nulls[16];
	int count;
} Row;

static void
add_column(Row *row, Datum value, bool present)
{
	row->values[row->count] = value;
	row->nulls[row->count++] = !present;
}

Datum
repcoord_stream_status(PG_FUNCTION_ARGS)
{
	RcStreamStatus status;
	const char *reason;
	TupleDesc desc;
	Row row = {0};

	rc_shmem_require();
	if (!rc_stream_read(PG_GETARG_UUID_P(0), &status) && (reason = explain_absence()) != NULL)
	{
		status.state = RC_STREAM_RETRYING;
		rc_reason_set(status.reason, reason);
	}

	add_column(&row, CStringGetTextDatum(rc_stream_state_name(status.state)), true);
	add_column(&row, CStringGetTextDatum(status.reason), status.reason[0] != '\0');
	add_column(&row, CStringGetTextDatum(status.last_error), status.last_error[0] != '\0');
	add_column(&row, Int64GetDatum(status.resumes), true);
	add_column(&row, LSNGetDatum(status.applied_lsn), status.applied_lsn != InvalidXLogRecPtr);
	add_column(&row, TimestampTzGetDatum(status.applied_time), status.applied_time != 0);
	add_column(&row, BoolGetDatum(status.caught_up), true);
	add_column(&row, LSNGetDatum(status.stuck_lsn), status.stuck_lsn != InvalidXLogRecPtr);
	add_column(&row, LSNGetDatum(status.changed_lsn), status.changed_lsn != InvalidXLogRecPtr);

	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE || desc->natts != row.count)
		elog(ERROR, "repcoord.stream_status() does not match the repcoord library");
	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(desc, row.values, row.nulls)));
}

Datum
repcoord_copy_status(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	RcStreamStatus status;

	rc_shmem_require();
	InitMaterializedSRF(fcinfo, 0);
	(void) rc_stream_read(PG_GETARG_UUID_P(0), &status);
	for (size_t i = 0; i < lengthof(status.copies); i++)
	{
		const RcCopyStatus *copy = &status.copies[i];
		Datum values[] = {ObjectIdGetDatum(copy->table), Int64GetDatum(copy->rows), Float8GetDatum(copy->progress)};
		bool nulls[lengthof(values)] = {false};

		if (OidIsValid(copy->table))
			tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}
