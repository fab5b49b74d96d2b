/*-------------------------------------------------------------------------
 *
 * status.c
 *	  SQL-callable functions that show what shared memory has of a stream and its copies.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"

#include "base/process.h"
#include "base/registry.h"

/* The columns of repcoord.stream_status(). */
enum
{
	STATUS_STATE,
	STATUS_REASON,
	STATUS_LAST_ERROR,
	STATUS_RESUMES,
	STATUS_APPLIED_LSN,
	STATUS_APPLIED_TIME,
	STATUS_CAUGHT_UP,
	STATUS_STUCK_LSN,
	STATUS_CHANGED_LSN,
	STATUS_NATTS,
};

/* The columns of repcoord.copy_status(). */
enum
{
	COPY_SOURCE_ID,
	COPY_ROWS,
	COPY_PROGRESS,
	COPY_NATTS,
};

PG_FUNCTION_INFO_V1(repcoord_stream_status);
PG_FUNCTION_INFO_V1(repcoord_has_pass);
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

/*
 * Return a stream's state and positions. One that the registry lacks shows as starting, or as
 * retrying if it cannot be started.
 */
Datum
repcoord_stream_status(PG_FUNCTION_ARGS)
{
	RcStreamStatus status;
	const char *reason;
	TupleDesc desc;
	Datum values[STATUS_NATTS];
	bool nulls[STATUS_NATTS] = {false};

	rc_shmem_require();
	if (!rc_stream_read(PG_GETARG_UUID_P(0), &status) && (reason = explain_absence()) != NULL)
	{
		status.state = RC_STREAM_RETRYING;
		rc_reason_set(status.reason, reason);
	}

	values[STATUS_STATE] = CStringGetTextDatum(rc_stream_state_name(status.state));
	values[STATUS_REASON] = CStringGetTextDatum(status.reason);
	nulls[STATUS_REASON] = status.reason[0] == '\0';
	values[STATUS_LAST_ERROR] = CStringGetTextDatum(status.last_error);
	nulls[STATUS_LAST_ERROR] = status.last_error[0] == '\0';
	values[STATUS_RESUMES] = Int64GetDatum(status.resumes);
	values[STATUS_APPLIED_LSN] = LSNGetDatum(status.applied_lsn);
	nulls[STATUS_APPLIED_LSN] = status.applied_lsn == InvalidXLogRecPtr;
	values[STATUS_APPLIED_TIME] = TimestampTzGetDatum(status.applied_time);
	nulls[STATUS_APPLIED_TIME] = status.applied_time == 0;
	values[STATUS_CAUGHT_UP] = BoolGetDatum(status.caught_up);
	values[STATUS_STUCK_LSN] = LSNGetDatum(status.stuck_lsn);
	nulls[STATUS_STUCK_LSN] = status.stuck_lsn == InvalidXLogRecPtr;
	values[STATUS_CHANGED_LSN] = LSNGetDatum(status.changed_lsn);
	nulls[STATUS_CHANGED_LSN] = status.changed_lsn == InvalidXLogRecPtr;

	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE || desc->natts != STATUS_NATTS)
		elog(ERROR, "repcoord.stream_status() does not match the repcoord library");
	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(desc, values, nulls)));
}

/* Is this a stream that has not failed, and that the pool could go on with? */
Datum
repcoord_has_pass(PG_FUNCTION_ARGS)
{
	const RcStream *stream;
	bool has_pass;

	rc_shmem_require();
	LWLockAcquire(rc_registry_lock, LW_SHARED);
	stream = rc_stream_find(PG_GETARG_UUID_P(0), false);
	has_pass = stream != NULL && stream->pass.is_valid && stream->status.failures == 0;
	LWLockRelease(rc_registry_lock);
	PG_RETURN_BOOL(has_pass);
}

/* Return the progress of each process that is copying for a subscription. */
Datum
repcoord_copy_status(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	RcStreamStatus status;

	rc_shmem_require();
	InitMaterializedSRF(fcinfo, 0);
	if (result->setDesc->natts != COPY_NATTS)
		elog(ERROR, "repcoord.copy_status() does not match the repcoord library");

	(void) rc_stream_read(PG_GETARG_UUID_P(0), &status);
	for (size_t i = 0; i < lengthof(status.copies); i++)
	{
		const RcCopyStatus *copy = &status.copies[i];
		Datum values[COPY_NATTS] = {
			[COPY_SOURCE_ID] = ObjectIdGetDatum(copy->table),
			[COPY_ROWS] = Int64GetDatum(copy->rows),
			[COPY_PROGRESS] = Float8GetDatum(copy->progress),
		};
		bool nulls[COPY_NATTS] = {false};

		if (OidIsValid(copy->table))
			tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}
