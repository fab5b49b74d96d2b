/*-------------------------------------------------------------------------
 *
 * history.c
 *	  Giving tables the changes that their copy cannot stand in for.
 *
 * A copy has the rows that the source has at its snapshot.  Under a rule without deletes, that
 * leaves out those which were written and purged while the copy waited, and it cannot say which key
 * a row had before.  So the slot keeps those changes, and they are replayed up to the snapshot:
 *
 *    resume_lsn            snapshot
 *    ----|--------------------|------------>
 *           replayed         copy   streamed
 *
 * Each commit of a replay moves the tables' resume_lsn on, so none of this is done twice.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "apply/messages.h"
#include "base/query.h"
#include "remote/connection.h"
#include "subscribe/copy/history.h"
#include "subscribe/reader.h"
#include "subscribe/replication.h"

static void
receive(RcRound *round, RcConnection *connection, RcReceived (*fetch)(RcConnection *, const char **, int *))
{
	RcApplier *applier = round->replayer;
	RcReceived received;
	const char *frame;
	int length;

	while ((received = fetch(connection, &frame, &length)) != RC_RECEIVED_END)
	{
		if (received == RC_RECEIVED_NOTHING)
		{
			rc_applier_commit(applier);
			rc_remote_wait(connection, -1);
		}
		else if (received == RC_RECEIVED_FRAME)
		{
			rc_applier_set_frame(applier, frame, length);
			if (rc_applier_run(applier) != RC_STOP_FRAME_END)
				rc_wire_damaged("A replay holds a streamed transaction.");
		}
	}
	applier->received.lsn = round->snapshot_lsn;
	rc_applier_commit(applier);
}

static void
replay_slot(RcRound *round, List *tables, XLogRecPtr start)
{
	char *twin = psprintf("%s_%d", round->subscription->slot_name, MyProcPid);
	StringInfoData ids;
	ListCell *cell;
	char *options;

	initStringInfo(&ids);
	foreach(cell, tables)
		appendStringInfo(&ids, "%s%u", ids.len > 0 ? "," : "", ((const RcSubscribedTable *) lfirst(cell))->source_id);
	rc_transaction_begin();
	options = rc_query_value("SELECT $1::text[] || ARRAY['tables', $2, 'start_lsn', $3]", round->options, ids.data, rc_lsn_to_text(start));
	rc_transaction_commit();
	rc_replay_start(round->connection, round->subscription->slot_name, twin, round->snapshot_lsn, options);
	receive(round, round->connection, rc_copy_receive);
	rc_remote_query(round->connection, psprintf("DROP_REPLICATION_SLOT %s", twin), 0);
}

/* A replayed gap may have widened what a table's copy has to read. */
static void
reload(const RcRound *round, List *tables)
{
	ListCell *cell;

	rc_transaction_begin();
	foreach(cell, tables)
	{
		RcSubscribedTable *table = lfirst(cell);
		const RcSubscribedTable *stored = rc_table_load(round->subscription, table->source_id);

		table->partitions = stored != NULL ? stored->partitions : NULL;
		table->resume_lsn = round->snapshot_lsn;
	}
	rc_transaction_commit();
}

/* Bring those of the tables that need it up to the round's snapshot. */
void
rc_round_replay(RcRound *round, List *tables)
{
	XLogRecPtr start = round->snapshot_lsn;
	List *lagging = NIL;
	bool has_failed = false;
	MemoryContext caller;
	RcWriter *writer;
	ListCell *cell;

	foreach(cell, tables)
	{
		const RcSubscribedTable *table = lfirst(cell);

		if (table->resume_lsn == InvalidXLogRecPtr || table->resume_lsn >= round->snapshot_lsn)
			continue;
		lagging = lappend(lagging, lfirst(cell));
		start = Min(start, table->resume_lsn);
		has_failed |= table->failures > 0;
	}
	if (lagging == NIL)
		return;

	caller = MemoryContextSwitchTo(AllocSetContextCreate(CurrentMemoryContext, "repcoord replay", ALLOCSET_DEFAULT_SIZES));
	round->copying = linitial(lagging);
	writer = rc_round_create_writer(round);
	rc_writer_set_mode(writer, has_failed ? RC_WRITE_SUBXACT : RC_WRITE_CAREFUL);
	round->replayer = rc_applier_create_replay(writer, lagging, round->snapshot_lsn);
	if (rc_subscription_reads_outbox(round->subscription))
		receive(round, rc_reader_feed(round, start, round->snapshot_lsn), rc_stream_receive);
	else
		replay_slot(round, lagging, start);
	round->replayer = NULL;
	round->writer = NULL;
	round->copying = NULL;
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	reload(round, lagging);
}
