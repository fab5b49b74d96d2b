/*-------------------------------------------------------------------------
 *
 * refill.c
 *	  Keeping this node's sequences supplied with ranges.
 *
 * Nothing hooks nextval(), so the coordinator has to look. It looks more often as a
 * range runs low, and a look costs no more than reading each sequence's page.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_sequence.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/hsearch.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "base/query.h"
#include "base/retry.h"
#include "base/settings.h"
#include "catalog/access.h"
#include "catalog/installed.h"
#include "ids/refill.h"
#include "ids/rollover.h"
#include "ids/sequence.h"

/* The first columns of repcoord.managed_sequence. */
#define MANAGED_SEQ		  0
#define MANAGED_METHOD	  1
#define MANAGED_SPARE_IDS 2

/* Each attempt to roll over can hold up inserts, so a blocked one is not hurried. */
#define MAX_ROLLOVER_RETRY_MS 1000

/* The rate is averaged over about this long. */
#define RATE_WINDOW_MS 200

typedef struct Watch
{
	Oid seq;
	RcRangeUse use;
	int64 high;
	double sampled_remaining;
	TimestampTz sampled_at;
	int failures;
	TimestampTz retry_at;
} Watch;

static HTAB *watches;

static double
ids_between(int64 from, int64 to, int64 step)
{
	uint64 whole_steps = ((uint64) to - (uint64) from) / (uint64) step;

	return (double) whole_steps;
}

static double
read_remaining(Oid seq, Form_pg_sequence form)
{
	int64 last;

	if (!rc_sequence_last_value(seq, &last))
		return ids_between(form->seqstart, form->seqmax, form->seqincrement) + 1;
	return ids_between(last, form->seqmax, form->seqincrement);
}

static void
sample(Watch *watch, Form_pg_sequence form, TimestampTz now)
{
	RcRangeUse *use = &watch->use;
	long elapsed_ms = TimestampDifferenceMilliseconds(watch->sampled_at, now);

	use->size = ids_between(form->seqmin, form->seqmax, form->seqincrement) + 1;
	use->remaining = read_remaining(watch->seq, form);
	if (watch->high == form->seqmax && elapsed_ms < RATE_WINDOW_MS)
		return;

	if (watch->high == form->seqmax)
		use->rate = 1000 * (watch->sampled_remaining - use->remaining) / (double) elapsed_ms;
	watch->high = form->seqmax;
	watch->sampled_remaining = use->remaining;
	watch->sampled_at = now;
}

/* A sequence that someone has locked is judged by our last look at it. */
static Watch *
look_at(Oid seq, int64 spare_ids, TimestampTz now)
{
	bool known;
	Watch *watch = hash_search(watches, &seq, HASH_ENTER, &known);
	HeapTuple tuple;

	if (!known)
		*watch = (Watch){.seq = seq, .use.remaining = 1};
	watch->use.spare = (double) spare_ids;
	if (!ConditionalLockRelationOid(seq, RowExclusiveLock))
		return watch;

	tuple = SearchSysCacheCopy1(SEQRELID, ObjectIdGetDatum(seq));
	if (HeapTupleIsValid(tuple))
		sample(watch, (Form_pg_sequence) GETSTRUCT(tuple), now);
	return watch;
}

static List *
look_at_sequences(TimestampTz now)
{
	List *seen = NIL;

	rc_transaction_begin();
	if (rc_catalog_lock())
	{
		RcTableScan scan = rc_access_begin("managed_sequence", NULL, 0, NULL);

		while (rc_access_next(&scan))
		{
			Datum method = rc_access_get(&scan, MANAGED_METHOD, NULL);

			if (strcmp(TextDatumGetCString(method), "range") == 0)
				seen = lappend(seen, look_at(DatumGetObjectId(rc_access_get(&scan, MANAGED_SEQ, NULL)),
											 DatumGetInt64(rc_access_get(&scan, MANAGED_SPARE_IDS, NULL)),
											 now));
		}
		rc_access_end(&scan);
	}
	rc_transaction_commit();
	return seen;
}

/* Returns when the sequence should be looked at again. */
static TimestampTz
act(Watch *watch, RcRefillRunner run)
{
	bool roll = rc_range_should_roll(&watch->use);
	char *problem = NULL;
	char *done;

	if (!roll && watch->use.spare > 0)
		return TimestampTzPlusMilliseconds(GetCurrentTimestamp(), rc_range_poll_ms(&watch->use));
	if (watch->retry_at > GetCurrentTimestamp())
		return watch->retry_at;

	done = run(roll ? psprintf("SELECT repcoord.roll_over(%u::oid, '" INT64_FORMAT "')", watch->seq,
							   watch->high)
					: psprintf("SELECT true FROM repcoord.fetch_spare(%u::oid)", watch->seq),
			   &problem);
	if (problem != NULL && watch->failures == 0)
		ereport(WARNING, errmsg("repcoord could not get a new range for the sequence with OID %u: %s",
								watch->seq, problem));

	watch->failures = rc_text_to_bool(done) ? 0 : watch->failures + 1;
	watch->retry_at = TimestampTzPlusMilliseconds(
		GetCurrentTimestamp(),
		watch->failures == 0
			? 1
			: rc_retry_delay(watch->failures - 1, roll ? MAX_ROLLOVER_RETRY_MS : rc_max_retry_interval));
	return watch->retry_at;
}

/* Returns when to call again, or DT_NOEND if no sequence needs watching. */
TimestampTz
rc_ids_refill(RcRefillRunner run)
{
	TimestampTz next = DT_NOEND;
	List *seen;
	ListCell *cell;

	if (watches == NULL)
		watches = hash_create("repcoord sequences", 16,
							  &(HASHCTL){.keysize = sizeof(Oid), .entrysize = sizeof(Watch)},
							  HASH_ELEM | HASH_BLOBS);
	seen = look_at_sequences(GetCurrentTimestamp());

	/* Rollovers go first, since a fetch may have to wait for the hub. */
	for (int fetching = 0; fetching <= 1; fetching++)
	{
		foreach(cell, seen)
		{
			Watch *watch = lfirst(cell);

			if ((watch->use.spare == 0) == fetching)
			{
				TimestampTz due = act(watch, run);

				next = Min(next, due);
			}
		}
	}
	return next;
}
