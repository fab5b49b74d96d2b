/*-------------------------------------------------------------------------
 *
 * counters.c
 *	  Conflict counters in shared memory.
 *
 * There is a counter for each subscription, table and kind. Past
 * repcoord.max_conflict_counters, further tables share one counter for each
 * subscription and kind, for which room is set aside, so no total is lost.
 *
 * A clean shutdown writes them to a file, which the next start reads and removes.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <unistd.h>

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/hsearch.h"
#include "utils/timestamp.h"

#include "base/query.h"
#include "base/settings.h"
#include "conflict/counters.h"

#define SAVED_COUNTERS PGSTAT_STAT_PERMANENT_DIRECTORY "/repcoord.stat"
#define SAVED_FORMAT   0x52430001

static HTAB *counters;
static LWLock *counters_lock;

static long
capacity(void)
{
	return rc_max_conflict_counters + (long) rc_max_subscriptions * RC_CONFLICT_KINDS;
}

/* The shared memory that the counters need. */
Size
rc_counters_size(void)
{
	return hash_estimate_size(capacity(), sizeof(RcCounter));
}

static void
add_counter(RcCounter added, long limit)
{
	RcCounter *counter;
	bool found;

	if (hash_get_num_entries(counters) >= limit &&
		hash_search(counters, &added.key, HASH_FIND, NULL) == NULL)
		added.key.relid = InvalidOid;

	counter = hash_search(counters, &added.key, HASH_ENTER_NULL, &found);
	if (counter == NULL)
		return;
	counter->count = found ? counter->count + added.count : added.count;
	counter->last_at = found ? Max(counter->last_at, added.last_at) : added.last_at;
}

/* In the postmaster, after all its children. A crash may have left the table torn. */
static void
save_counters(int exit_code, Datum arg)
{
	const uint32 format = SAVED_FORMAT;
	HASH_SEQ_STATUS scan;
	RcCounter *counter;
	FILE *file;
	bool written;

	if (exit_code != 0 || hash_get_num_entries(counters) == 0)
		return;

	file = AllocateFile(SAVED_COUNTERS, PG_BINARY_W);
	written = file != NULL && fwrite(&format, sizeof(format), 1, file) == 1;
	hash_seq_init(&scan, counters);
	while ((counter = hash_seq_search(&scan)) != NULL)
		written = written && fwrite(counter, sizeof(RcCounter), 1, file) == 1;
	if ((file != NULL && FreeFile(file) != 0) || !written)
		ereport(LOG, errcode_for_file_access(),
				errmsg("could not write file \"%s\": %m", SAVED_COUNTERS));
}

static void
load_counters(void)
{
	FILE *file = AllocateFile(SAVED_COUNTERS, PG_BINARY_R);
	RcCounter counter;
	uint32 format;

	if (file == NULL)
		return;
	if (fread(&format, sizeof(format), 1, file) == 1 && format == SAVED_FORMAT)
	{
		while (fread(&counter, sizeof(counter), 1, file) == 1 && counter.key.kind >= 0 &&
			   counter.key.kind < RC_CONFLICT_KINDS)
			add_counter(counter, capacity() - RC_CONFLICT_KINDS);
	}
	FreeFile(file);
	(void) unlink(SAVED_COUNTERS);
}

/* Find that memory. The postmaster fills it from the last shutdown's file. */
void
rc_counters_attach(LWLock *lock)
{
	HASHCTL control = {.keysize = sizeof(RcCounterKey), .entrysize = sizeof(RcCounter)};

	counters = ShmemInitHash("repcoord conflict counters", capacity(), capacity(), &control,
							 HASH_ELEM | HASH_BLOBS);
	counters_lock = lock;
	if (!IsUnderPostmaster)
	{
		load_counters();
		on_shmem_exit(save_counters, (Datum) 0);
	}
}

/* Count conflicts of a subscription of this database, on one table and of one kind. */
void
rc_counters_add(const pg_uuid_t *subscription, Oid relid, RcConflictKind kind, int64 count)
{
	RcCounter added = {{*subscription, MyDatabaseId, relid, kind}, count, GetCurrentTimestamp()};

	Assert(kind < RC_CONFLICT_KINDS && count > 0);
	LWLockAcquire(counters_lock, LW_EXCLUSIVE);
	add_counter(added, rc_max_conflict_counters);
	LWLockRelease(counters_lock);
}

/* Copies of the current database's counters. */
List *
rc_counters_list(void)
{
	HASH_SEQ_STATUS scan;
	RcCounter *counter;
	List *result = NIL;

	LWLockAcquire(counters_lock, LW_SHARED);
	hash_seq_init(&scan, counters);
	while ((counter = hash_seq_search(&scan)) != NULL)
	{
		if (counter->key.dboid == MyDatabaseId)
		{
			RcCounter *copy = palloc(sizeof(RcCounter));

			*copy = *counter;
			result = lappend(result, copy);
		}
	}
	LWLockRelease(counters_lock);
	return result;
}

/* Remove one subscription's counters or, given NULL, all of a database's. */
void
rc_counters_reset(Oid dboid, const pg_uuid_t *subscription)
{
	HASH_SEQ_STATUS scan;
	RcCounter *counter;

	LWLockAcquire(counters_lock, LW_EXCLUSIVE);
	hash_seq_init(&scan, counters);
	while ((counter = hash_seq_search(&scan)) != NULL)
	{
		if (counter->key.dboid == dboid &&
			(subscription == NULL || rc_uuid_equal(&counter->key.subscription, subscription)))
			hash_search(counters, &counter->key, HASH_REMOVE, NULL);
	}
	LWLockRelease(counters_lock);
}
