/*-------------------------------------------------------------------------
 *
 * status.c
 *	  A session's way to a mirror's entry in the registry.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xlog.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/pg_lsn.h"

#include "base/process.h"
#include "mirror/registry.h"

PG_FUNCTION_INFO_V1(repcoord_mirror_status);
PG_FUNCTION_INFO_V1(repcoord_hurry_mirror);

/* The columns of repcoord.mirror_status, from zero. */
enum
{
	STATUS_STATE,
	STATUS_REASON,
	STATUS_DETAIL,
	STATUS_HINT,
	STATUS_LOST,
	STATUS_BEHIND,
	STATUS_ERRORS,
	STATUS_NATTS,
};

/*
 * Return what a mirror's worker has reported. If that worker was of another version of the
 * mirror, only the count of errors still holds.
 */
Datum
repcoord_mirror_status(PG_FUNCTION_ARGS)
{
	RcMirrorEntry status = {0};
	const RcMirrorEntry *entry;
	Datum values[STATUS_NATTS];
	bool nulls[STATUS_NATTS] = {false};
	TupleDesc desc;

	rc_shmem_require();
	LWLockAcquire(rc_registry_lock, LW_SHARED);
	entry = rc_mirror_entry(PG_GETARG_UUID_P(0), false);
	if (entry != NULL && entry->version == PG_GETARG_INT64(1))
		status = *entry;
	if (entry == NULL && rc_mirror_registry_is_full())
		rc_mirror_entry_set(&status, RC_STREAM_RETRYING, RC_NO_WORKER_SLOT);
	status.errors = entry != NULL ? entry->errors : 0;
	LWLockRelease(rc_registry_lock);

	values[STATUS_STATE] = CStringGetTextDatum(rc_stream_state_name(status.state));
	values[STATUS_REASON] = CStringGetTextDatum(status.reason);
	values[STATUS_DETAIL] = CStringGetTextDatum(status.detail);
	values[STATUS_HINT] = CStringGetTextDatum(status.hint);
	values[STATUS_LOST] = BoolGetDatum(status.lost);
	values[STATUS_BEHIND] = BoolGetDatum(status.behind);
	values[STATUS_ERRORS] = Int64GetDatum(status.errors);
	nulls[STATUS_REASON] = status.reason[0] == '\0';
	nulls[STATUS_DETAIL] = status.detail[0] == '\0';
	nulls[STATUS_HINT] = status.hint[0] == '\0';

	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE || desc->natts != STATUS_NATTS)
		elog(ERROR, "return type must be a row type with %d columns", STATUS_NATTS);
	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(desc), values, nulls)));
}

/* Have the worker go past a position without waiting for its intervals. */
Datum
repcoord_hurry_mirror(PG_FUNCTION_ARGS)
{
	XLogRecPtr lsn = PG_GETARG_LSN(1);
	RcMirrorEntry *entry;

	rc_shmem_require();

	/* The worker keeps the highest position, so this one would hide all later requests. */
	if (!RecoveryInProgress() && lsn > GetXLogInsertRecPtr())
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("position %X/%X is past the end of the WAL", LSN_FORMAT_ARGS(lsn)));

	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	entry = rc_mirror_entry(PG_GETARG_UUID_P(0), false);
	if (entry != NULL && (lsn > entry->capture_wanted || (PG_GETARG_BOOL(2) && lsn > entry->apply_wanted)))
	{
		entry->capture_wanted = Max(entry->capture_wanted, lsn);
		if (PG_GETARG_BOOL(2))
			entry->apply_wanted = Max(entry->apply_wanted, lsn);
		if (entry->latch != NULL)
			SetLatch(entry->latch);
	}
	LWLockRelease(rc_registry_lock);
	PG_RETURN_VOID();
}
