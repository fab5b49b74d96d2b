/*-------------------------------------------------------------------------
 *
 * tail.c
 *	  What the dispatcher and the feeds share: the outbox's newest rows, and each reader's place.
 *
 * It is a segment of the dispatcher's, whose handle the registry has. A new dispatcher makes another.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "storage/dsm.h"
#include "utils/builtins.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"

#include "base/registry.h"
#include "outbox/tail.h"

/* The columns of repcoord.reader_place(). */
enum
{
	PLACE_PID,
	PLACE_ACKNOWLEDGED_LSN,
	PLACE_APPLIED_LSN,
	PLACE_APPLIED_TIME,
	PLACE_QUIET_LSN,
	PLACE_DISPATCHED_LSN,
	PLACE_DISPATCHED_TIME,
	PLACE_NATTS,
};

LWLock *rc_tail_lock;

/* The one that this process has. */
static dsm_segment *segment;

PG_FUNCTION_INFO_V1(repcoord_reader_place);
PG_FUNCTION_INFO_V1(repcoord_dispatcher_failure);

static void
close_tail(dsm_segment *closing, Datum arg)
{
	RcTail *tail = dsm_segment_address(closing);

	LWLockReleaseAll();
	LWLockAcquire(rc_tail_lock, LW_EXCLUSIVE);
	tail->is_closed = true;
	for (int i = 0; i < tail->nplaces; i++)
		rc_tail_wake(&tail->places[i]);
	LWLockRelease(rc_tail_lock);
}

/* In the dispatcher: make an empty tail that lasts as long as the process. */
RcTail *
rc_tail_create(XLogRecPtr start)
{
	RcTail *tail;

	segment = dsm_create(offsetof(RcTail, places) + sizeof(RcPlace) * rc_max_subscriptions, 0);
	dsm_pin_mapping(segment);
	tail = dsm_segment_address(segment);
	tail->is_closed = false;
	tail->stored_lsn = start;
	tail->position = (RcPosition){start};
	tail->all = (RcLaneEnd){start, start};
	tail->used = 0;
	tail->nplaces = rc_max_subscriptions;
	memset(tail->places, 0, sizeof(RcPlace) * tail->nplaces);
	on_dsm_detach(segment, close_tail, (Datum) 0);
	return tail;
}

/* Let the feeds find it. */
void
rc_tail_open(void)
{
	RcDatabase *database;

	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	database = rc_database_find(MyDatabaseId, false);
	database->dispatcher.tail = dsm_segment_handle(segment);
	database->dispatcher.failure[0] = '\0';
	LWLockRelease(rc_registry_lock);
}

/* The tail of this database's dispatcher, or NULL. It lasts until the next call. */
RcTail *
rc_tail_attach(void)
{
	const RcDatabase *database;
	dsm_handle handle;

	rc_shmem_require();
	LWLockAcquire(rc_registry_lock, LW_SHARED);
	database = rc_database_find(MyDatabaseId, false);
	handle = database != NULL ? database->dispatcher.tail : DSM_HANDLE_INVALID;
	LWLockRelease(rc_registry_lock);

	if (segment != NULL && dsm_segment_handle(segment) != handle)
	{
		dsm_detach(segment);
		segment = NULL;
	}
	if (segment == NULL && handle != DSM_HANDLE_INVALID && (segment = dsm_attach(handle)) != NULL)
		dsm_pin_mapping(segment);
	return segment != NULL ? dsm_segment_address(segment) : NULL;
}

/* A worker's place or, for the id 0, a free one. NULL if there is none. The caller holds the lock. */
RcPlace *
rc_tail_find_place(RcTail *tail, int32 node_id)
{
	for (int i = 0; i < tail->nplaces; i++)
	{
		if (tail->places[i].node_id == node_id)
			return &tail->places[i];
	}
	return NULL;
}

/* Set the latch of a place's feed, if it has one. This needs no lock. */
void
rc_tail_wake(const RcPlace *place)
{
	Latch *latch = ((const volatile RcPlace *) place)->latch;

	if (latch != NULL)
		SetLatch(latch);
}

/* Why this database has no dispatcher at work, if that will not pass by itself; or NULL. */
char *
rc_dispatcher_failure(void)
{
	const RcDatabase *database;
	char *failure;

	rc_shmem_require();
	LWLockAcquire(rc_registry_lock, LW_SHARED);
	database = rc_database_find(MyDatabaseId, false);
	failure = database != NULL && database->dispatcher.failure[0] != '\0' ? pstrdup(database->dispatcher.failure) : NULL;
	LWLockRelease(rc_registry_lock);
	return failure;
}

/* The same, for SQL. */
Datum
repcoord_dispatcher_failure(PG_FUNCTION_ARGS)
{
	const char *failure = rc_dispatcher_failure();

	if (failure == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(failure));
}

/* Return a reader's place. What is not known is null. */
Datum
repcoord_reader_place(PG_FUNCTION_ARGS)
{
	RcTail *tail = rc_tail_attach();
	const RcPlace *place;
	TupleDesc desc;
	Datum values[PLACE_NATTS] = {0};
	bool nulls[PLACE_NATTS];

	LWLockAcquire(rc_tail_lock, LW_SHARED);
	if (tail != NULL && PG_GETARG_INT32(0) != 0 && (place = rc_tail_find_place(tail, PG_GETARG_INT32(0))) != NULL)
	{
		values[PLACE_PID] = Int32GetDatum(place->pid);
		values[PLACE_ACKNOWLEDGED_LSN] = LSNGetDatum(place->acknowledged);
		values[PLACE_APPLIED_LSN] = LSNGetDatum(place->applied);
		values[PLACE_APPLIED_TIME] = TimestampTzGetDatum(place->applied_time);
		values[PLACE_QUIET_LSN] = LSNGetDatum(Max(place->lane.given, tail->all.given));
		values[PLACE_DISPATCHED_LSN] = LSNGetDatum(tail->position.lsn);
		values[PLACE_DISPATCHED_TIME] = TimestampTzGetDatum(tail->position.sent_at);
	}
	LWLockRelease(rc_tail_lock);

	for (int i = 0; i < PLACE_NATTS; i++)
		nulls[i] = values[i] == (Datum) 0;
	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE || desc->natts != PLACE_NATTS)
		elog(ERROR, "repcoord.reader_place() does not match the repcoord library");
	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(desc, values, nulls)));
}
