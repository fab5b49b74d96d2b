/*-------------------------------------------------------------------------
 *
 * functions.c
 *	  The mirror's SQL-callable functions that are written in C.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <limits.h>

#include "access/xlog.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/pg_lsn.h"
#include "utils/snapmgr.h"

#include "base/process.h"
#include "base/query.h"
#include "base/session.h"
#include "base/registry.h"
#include "mirror/claim.h"
#include "mirror/export.h"
#include "mirror/registry.h"

PG_FUNCTION_INFO_V1(repcoord_timeline);
PG_FUNCTION_INFO_V1(repcoord_directory_hash);
PG_FUNCTION_INFO_V1(repcoord_claim_location);
PG_FUNCTION_INFO_V1(repcoord_mirror_status);
PG_FUNCTION_INFO_V1(repcoord_hurry_mirror);
PG_FUNCTION_INFO_V1(repcoord_flush_mirror);
PG_FUNCTION_INFO_V1(repcoord_export_query);

/* A caller is waiting, so a store that does not answer is not given long. */
#define CLAIM_ATTEMPTS 3

#define MIN_FLUSH_POLL_MS 2
#define MAX_FLUSH_POLL_MS 50

static char *
text_argument(FunctionCallInfo fcinfo, int number)
{
	return PG_ARGISNULL(number) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(number));
}

/* With what this transaction has written so far. */
static RcMirror *
load_mirror(const char *id)
{
	RcMirror *mirror;

	PushActiveSnapshot(GetTransactionSnapshot());
	mirror = rc_mirror_load(id);
	PopActiveSnapshot();
	if (mirror == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("mirror with id %s does not exist", id));
	return mirror;
}

/* Null on a standby, which writes to none. */
Datum
repcoord_timeline(PG_FUNCTION_ARGS)
{
	if (RecoveryInProgress())
		PG_RETURN_NULL();
	PG_RETURN_INT64(GetWALInsertionTimeLine());
}

/* The path itself is not for every role to see. */
Datum
repcoord_directory_hash(PG_FUNCTION_ARGS)
{
	char path[PATH_MAX];

	PG_RETURN_INT64((int64) rc_span_hash(rc_span_of(realpath(DataDir, path) != NULL ? path : DataDir)));
}

Datum
repcoord_claim_location(PG_FUNCTION_ARGS)
{
	RcMirror *mirror = load_mirror(rc_uuid_to_text(PG_GETARG_UUID_P(0)));

	mirror->store.attempts = Min(mirror->store.attempts, CLAIM_ATTEMPTS);
	rc_location_claim(mirror, text_argument(fcinfo, 1), PG_GETARG_BOOL(2));
	PG_RETURN_VOID();
}

/* What a worker of an earlier version has reported no longer holds. */
Datum
repcoord_mirror_status(PG_FUNCTION_ARGS)
{
	RcMirrorEntry status = {0};
	const RcMirrorEntry *entry;
	Datum values[7];
	bool nulls[lengthof(values)] = {false};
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

	values[0] = CStringGetTextDatum(rc_stream_state_name(status.state));
	values[1] = CStringGetTextDatum(status.reason);
	values[2] = CStringGetTextDatum(status.detail);
	values[3] = CStringGetTextDatum(status.hint);
	values[4] = BoolGetDatum(status.lost);
	values[5] = BoolGetDatum(status.behind);
	values[6] = Int64GetDatum(status.errors);
	nulls[1] = status.reason[0] == '\0';
	nulls[2] = status.detail[0] == '\0';
	nulls[3] = status.hint[0] == '\0';

	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(desc), values, nulls)));
}

/* Have the worker go past a position without waiting for its intervals. */
Datum
repcoord_hurry_mirror(PG_FUNCTION_ARGS)
{
	XLogRecPtr lsn = PG_GETARG_LSN(1);
	RcMirrorEntry *entry;

	rc_shmem_require();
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

/* It holds no snapshot while it sleeps. */
Datum
repcoord_flush_mirror(PG_FUNCTION_ARGS)
{
	char *name = text_argument(fcinfo, 0);
	const char *apply = PG_ARGISNULL(1) ? NULL : (PG_GETARG_BOOL(1) ? "true" : "false");
	char *timeout = PG_ARGISNULL(2) ? NULL : DatumGetCString(DirectFunctionCall1(interval_out, PG_GETARG_DATUM(2)));
	const char *step = "SELECT repcoord.flush_step($1::pg_catalog.jsonb, $2, $3::pg_catalog.bool, $4::pg_catalog.interval)";
	char *state = NULL;

	if (fcinfo->context == NULL || castNode(CallContext, fcinfo->context)->atomic)
		ereport(ERROR,
				errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("repcoord.flush_mirror() cannot run inside a transaction block"),
				errdetail("A mirror takes only what has been committed."),
				errhint("Commit, and then call it as a statement of its own."));

	SPI_connect_ext(SPI_OPT_NONATOMIC);
	for (long poll = 0; poll == 0 || state != NULL; poll++)
	{
		SPI_commit();
		if (poll > 0)
			rc_process_sleep(Min(MIN_FLUSH_POLL_MS + poll / 2, MAX_FLUSH_POLL_MS));
		state = rc_query_value(step, state, name, apply, timeout);
	}
	SPI_finish();
	PG_RETURN_VOID();
}

Datum
repcoord_export_query(PG_FUNCTION_ARGS)
{
	char *query = text_argument(fcinfo, 2);
	int guc_level = rc_session_fix_settings();
	char **begun = linitial(rc_query_rows("SELECT * FROM repcoord.begin_export($1, $2, $3)", text_argument(fcinfo, 0),
										  text_argument(fcinfo, 1), query));
	RcMirror *mirror = load_mirror(begun[0]);

	rc_server_check(mirror);
	rc_fence_check(mirror);
	rc_session_restore_settings(guc_level);
	PG_RETURN_INT64(rc_export(mirror, begun[1], begun[2], query));
}
