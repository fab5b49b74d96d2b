/*-------------------------------------------------------------------------
 *
 * xact.c
 *	  The local transaction that writes a source's rows, and its replication origin.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "apply/deferred.h"
#include "apply/heap.h"
#include "apply/open.h"
#include "apply/received.h"
#include "apply/reference.h"
#include "apply/refusal.h"
#include "apply/tally.h"
#include "apply/xact.h"
#include "base/query.h"
#include "catalog/message.h"
#include "catalog/note.h"
#include "conflict/record.h"

/* Begin a local transaction for rows that "author" wrote. With none, it only records a position. */
void
rc_xact_begin(RcWriter *writer, const pg_uuid_t *author)
{
	bool lacks_origin = writer->xact_kind == RC_XACT_NO_ORIGIN;

	Assert(!writer->open);
	Assert(writer->xact_kind != RC_XACT_BY_HAND);

	(void) rc_writer_take_timeout();
	rc_transaction_begin();
	if (author != NULL && (!lacks_origin || writer->parked > 0))
		rc_parked_lock(&writer->subscription->id, false);
	replorigin_session_origin = lacks_origin ? InvalidRepOriginId : writer->origin;

	/* Only a transaction with an id writes the commit record that holds the position. */
	(void) GetTopTransactionId();
	PushActiveSnapshot(GetTransactionSnapshot());
	if (author != NULL)
	{
		RcProvenance provenance = {*author, writer->subscription->source_uuid};

		if (lacks_origin)
			rc_note_write(&(RcNote){RC_NOTE_PROVENANCE, .provenance = &provenance});
		else
			rc_provenance_write(&provenance);
	}

	writer->open = true;
	writer->has_postponed = false;
	writer->transactions++;
}

/* Between source transactions: finish all that is pending, and close every table. */
void
rc_xact_settle(RcWriter *writer)
{
	ListCell *cell;

	rc_heap_flush(writer);
	rc_triggers_fire_deferred(writer, NULL);
	rc_targets_close(writer);
	rc_references_settle(writer);
	rc_refusals_raise(writer);
	rc_received_store(writer);
	foreach(cell, writer->unindexed)
		rc_reindex_table(lfirst_oid(cell));
	writer->unindexed = NIL;

	Assert(writer->deferred == NIL && writer->batching == NIL && writer->batch_slots == 0);
	Assert(!OidIsValid(writer->role));
}

/*
 * Settle the writer and commit. The commit record carries "lsn" to the origin, which makes the
 * rows and the position one atomic change. An abort record would carry it too, so it is set at
 * the last moment, and rc_xact_forget_origin() must precede any abort.
 */
void
rc_xact_commit(RcWriter *writer, XLogRecPtr lsn, TimestampTz time)
{
	Assert(writer->open);
	Assert(lsn == InvalidXLogRecPtr || writer->xact_kind != RC_XACT_NO_ORIGIN);

	rc_xact_settle(writer);
	if (rc_writer_take_timeout())
		ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE), errmsg("a trigger has given up waiting for a lock"));
	rc_tally_announce(writer);
	PopActiveSnapshot();

	replorigin_session_origin_lsn = lsn;
	replorigin_session_origin_timestamp = time;
	rc_transaction_commit();
	rc_xact_forget_origin();

	rc_tally_count(writer);
	writer->tallies = NIL;
	writer->open = false;
	if (writer->xact_kind != RC_XACT_TENTATIVE)
		rc_writer_give_way(false);
	MemoryContextReset(writer->context);
	pgstat_report_stat(false);
}

/* Keep the next commit or abort record from carrying our origin, or moving it. */
void
rc_xact_forget_origin(void)
{
	replorigin_session_origin = InvalidRepOriginId;
	replorigin_session_origin_lsn = InvalidXLogRecPtr;
	replorigin_session_origin_timestamp = 0;
}

static void
forget_origin(int code, Datum arg)
{
	rc_xact_forget_origin();
}

/* Set up a process that will commit under a subscription's origin. Call it once. */
void
rc_xact_init_origin(void)
{
	before_shmem_exit(forget_origin, (Datum) 0);
	rc_writer_watch_timeouts();

	/* A commit need not wait for the disk, since we acknowledge only what is flushed. */
	SetConfigOption("synchronous_commit", "off", PGC_SUSET, PGC_S_OVERRIDE);
}
