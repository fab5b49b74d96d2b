/*-------------------------------------------------------------------------
 *
 * writer.c
 *	  The local transaction that writes a source's rows.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "replication/message.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "apply/store.h"
#include "apply/tally.h"
#include "apply/triggers.h"
#include "base/errors.h"
#include "base/query.h"
#include "base/settings.h"
#include "base/waits.h"
#include "catalog/note.h"
#include "catalog/subscription.h"
#include "conflict/record.h"

RcWriter *
rc_writer_create(const RcSubscription *subscription, RepOriginId origin)
{
	RcWriter *writer = palloc0(sizeof(RcWriter));

	writer->subscription = subscription;
	writer->origin = origin;
	writer->context =
		AllocSetContextCreate(CurrentMemoryContext, "repcoord transaction", ALLOCSET_DEFAULT_SIZES);
	writer->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "repcoord change", ALLOCSET_DEFAULT_SIZES);
	return writer;
}

/* With no author, the transaction only records a position. */
void
rc_writer_begin(RcWriter *writer, const pg_uuid_t *author)
{
	rc_transaction_begin();
	if (author != NULL && (!writer->lacks_origin || writer->parked > 0))
		rc_parked_lock(&writer->subscription->id, false);
	replorigin_session_origin = writer->lacks_origin ? InvalidRepOriginId : writer->origin;

	/* Only a transaction with an id writes the commit record that holds the position. */
	(void) GetTopTransactionId();
	PushActiveSnapshot(GetTransactionSnapshot());
	if (author != NULL)
	{
		RcProvenance provenance = {*author, writer->subscription->source_uuid};

		if (writer->lacks_origin)
			rc_note_write(&(RcNote){.provenance = &provenance});
		else
			rc_log_message(RC_MESSAGE_PREFIX, (const char *) &provenance, sizeof(provenance), true);
	}

	writer->open = true;
	writer->transactions++;
	writer->compares_times = false;
}

void
rc_writer_close_targets(RcWriter *writer)
{
	ListCell *cell;

	rc_store_flush(writer);
	rc_writer_drop_role(writer);
	foreach(cell, writer->targets)
		rc_target_close(lfirst(cell));
	list_free(writer->targets);
	writer->targets = NIL;
}

/* The subtransaction that opened them has aborted, and has released all but memory. */
void
rc_writer_abandon_targets(RcWriter *writer)
{
	ListCell *cell;

	foreach(cell, writer->targets)
		MemoryContextDelete(GetMemoryChunkContext(lfirst(cell)));
	list_free(writer->targets);
	writer->targets = NIL;
	writer->role = InvalidOid;
}

/* Finish all that is pending, and close every table. */
void
rc_writer_settle(RcWriter *writer)
{
	ListCell *cell;

	rc_store_flush(writer);
	rc_triggers_fire_deferred(writer);
	rc_writer_close_targets(writer);
	foreach(cell, writer->unindexed)
		rc_reindex_table(lfirst_oid(cell));
	writer->unindexed = NIL;
}

/*
 * The commit record carries "lsn" to the origin, which makes the rows and the
 * position one atomic change. An abort record would carry it too, so it is set
 * at the last moment, and rc_writer_forget_origin() must precede any abort.
 */
void
rc_writer_commit(RcWriter *writer, XLogRecPtr lsn, TimestampTz time)
{
	rc_writer_settle(writer);
	rc_tally_announce(writer);
	PopActiveSnapshot();

	replorigin_session_origin_lsn = lsn;
	replorigin_session_origin_timestamp = time;
	rc_transaction_commit();
	rc_writer_forget_origin();

	rc_tally_count(writer);
	writer->tallies = NIL;
	writer->open = false;
	MemoryContextReset(writer->context);
	pgstat_report_stat(false);
}

void
rc_writer_forget_origin(void)
{
	replorigin_session_origin = InvalidRepOriginId;
	replorigin_session_origin_lsn = InvalidXLogRecPtr;
	replorigin_session_origin_timestamp = 0;
}

static void
forget_origin(int code, Datum arg)
{
	rc_writer_forget_origin();
}

/* Call once in a process that will commit under a subscription's origin. */
void
rc_writer_init_origin(void)
{
	before_shmem_exit(forget_origin, (Datum) 0);

	/* A commit need not wait for the disk, since we acknowledge only what is flushed. */
	SetConfigOption("synchronous_commit", "off", PGC_SUSET, PGC_S_OVERRIDE);
}

/* A write here that follows a peer's change must get a later time than it has. */
void
rc_writer_await_clock(TimestampTz time)
{
	TimestampTz now;

	while ((now = GetCurrentTimestamp()) <= time)
	{
		if (TimestampDifferenceExceeds(now, time, rc_max_clock_skew))
			ereport(ERROR,
					errcode(RC_ERRCODE_HOLD),
					errmsg("a change is dated %s, further ahead of this server's clock than "
						   "repcoord.max_clock_skew allows",
						   timestamptz_to_str(time)),
					errhint("Set the clocks right. The stream goes on when that time is near."));
		(void) WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 Min(TimestampDifferenceMilliseconds(now, time), 100), rc_wait_event(RC_WAIT_CLOCK));
		CHECK_FOR_INTERRUPTS();
	}
}

/* What depends on a transaction's place in the stream has to wait until it has one. */
void
rc_writer_require_commit(const RcWriter *writer, const char *reason)
{
	if (unlikely(writer->tentative))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE), errmsg("it %s", reason));
}

/* Let the next change see what has been written so far. */
void
rc_writer_next_command(void)
{
	CommandCounterIncrement();
	UpdateActiveSnapshotCommandId();
}

/* Let it also see what others have committed. */
void
rc_writer_new_snapshot(void)
{
	PopActiveSnapshot();
	PushActiveSnapshot(GetTransactionSnapshot());
}

/* Defaults, constraints, indexes and triggers run as their table's owner. */
void
rc_writer_switch_role(RcWriter *writer, Relation rel)
{
	Oid owner = rel->rd_rel->relowner;

	rc_writer_drop_role(writer);
	rc_subscription_check_owner(writer->subscription);
	if (!rc_can_set_role(writer->subscription->owner, owner))
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("the subscription's owner cannot act as \"%s\", who owns table \"%s\"",
					   GetUserNameFromId(owner, false), RelationGetRelationName(rel)),
				errhint("Grant that role to the subscription's owner."));

	rc_role_enter(owner, &writer->role_scope);
	writer->role = owner;
}

void
rc_writer_drop_role(RcWriter *writer)
{
	if (OidIsValid(writer->role))
		rc_role_leave(&writer->role_scope);
	writer->role = InvalidOid;
}
