/*-------------------------------------------------------------------------
 *
 * streamed.c
 *	  The apply worker's handling of streamed transactions.
 *
 * Each block goes into a spool and, if one can be had, to a parallel apply worker. At the
 * commit, that worker commits. If it has given up, the spool is applied here like any other
 * transaction. A subtransaction's abort ends the worker, as it keeps no savepoints.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "apply/messages.h"
#include "base/settings.h"
#include "subscribe/parallel.h"
#include "subscribe/spool.h"
#include "subscribe/streamed.h"

typedef struct StreamedXact
{
	TransactionId xid;
	MemoryContext context;
	RcBlockSpool *spool;
	RcParallel *parallel; /* or NULL */
} StreamedXact;

static StreamedXact *
find(const RcRound *round, TransactionId xid)
{
	ListCell *cell;

	foreach(cell, round->streamed)
	{
		if (((StreamedXact *) lfirst(cell))->xid == xid)
			return lfirst(cell);
	}
	return NULL;
}

static StreamedXact *
require(const RcRound *round, TransactionId xid)
{
	StreamedXact *transaction = find(round, xid);

	if (transaction == NULL)
		rc_wire_damaged("A transaction ends of which no block has come.");
	return transaction;
}

/* After a failure, the same would only happen again. */
static bool
may_start_worker(const RcRound *round)
{
	const RcApplier *applier = round->applier;
	int running = 0;
	ListCell *cell;

	foreach(cell, round->streamed)
		running += ((StreamedXact *) lfirst(cell))->parallel != NULL;
	return running < rc_max_parallel_apply_workers && applier->behind == NIL &&
		   applier->received.lsn > applier->careful_lsn && round->status->failures == 0;
}

static StreamedXact *
begin(RcRound *round, const RcStreamBlock *block)
{
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(round->applier->context, "repcoord large transaction", ALLOCSET_SMALL_SIZES));
	StreamedXact *transaction = palloc(sizeof(StreamedXact));

	*transaction = (StreamedXact){block->xid, CurrentMemoryContext, rc_block_spool_create()};
	if (may_start_worker(round))
		transaction->parallel = rc_parallel_start(round, block);
	MemoryContextSwitchTo(round->applier->context);
	round->streamed = lappend(round->streamed, transaction);
	MemoryContextSwitchTo(caller);
	return transaction;
}

static void
stop_worker(StreamedXact *transaction)
{
	if (transaction->parallel != NULL)
		rc_parallel_stop(transaction->parallel);
	transaction->parallel = NULL;
}

static void
forget(RcRound *round, StreamedXact *transaction)
{
	stop_worker(transaction);
	round->streamed = list_delete_ptr(round->streamed, transaction);
	MemoryContextDelete(transaction->context);
}

static void
on_block(RcRound *round, RcReader *in)
{
	RcStreamBlock block = rc_read_stream_block(in);
	StreamedXact *transaction = find(round, block.xid);

	if (transaction == NULL)
		transaction = begin(round, &block);
	if (transaction->parallel != NULL && !rc_parallel_send(transaction->parallel, &block, round->writer->parked))
		stop_worker(transaction);
	rc_block_spool_add(transaction->spool, block.frame, block.length);
}

static void
on_commit(RcRound *round, RcReader *in)
{
	RcApplier *applier = round->applier;
	StreamedXact *transaction = require(round, rc_read_xid(in));
	RcBegin commit;
	XLogRecPtr end_lsn;

	rc_read_begin(in, &commit);
	end_lsn = rc_read_commit(in, &commit);
	applier->on_group(applier->arg, commit.commit_time);
	if (commit.commit_lsn == round->subscription->skip_lsn || commit.commit_lsn < applier->received.lsn)
		stop_worker(transaction);

	if (transaction->parallel != NULL && rc_parallel_commit(transaction->parallel, &commit, end_lsn))
		rc_applier_note_applied(applier, &commit, end_lsn);
	else
	{
		rc_applier_begin(applier, &commit);
		rc_block_spool_apply(transaction->spool, applier);
		rc_applier_end(applier, end_lsn);
	}
	forget(round, transaction);
}

static void
on_abort(RcRound *round, RcReader *in)
{
	StreamedXact *transaction = require(round, rc_read_xid(in));
	TransactionId subxid = rc_read_xid(in);

	stop_worker(transaction);
	if (subxid == transaction->xid)
		forget(round, transaction);
	else
		rc_block_spool_abort_subxact(transaction->spool, subxid);
}

/*
 * Take the message at which the applier has stopped with RC_STOP_STREAMED.
 *
 * The open group commits first. These changes may build on its rows, and we must hold
 * no lock while we wait for a parallel worker.
 */
void
rc_streamed_take_message(RcRound *round)
{
	RcApplier *applier = round->applier;
	ErrorContextCallback callback = {error_context_stack, rc_applier_error_context, applier};
	MemoryContext caller = MemoryContextSwitchTo(applier->writer->row_context);
	RcMessageType type = rc_get_byte(&applier->frame);

	Assert(!rc_applier_in_transaction(applier));

	error_context_stack = &callback;
	rc_applier_commit(applier);
	if (type == RC_MSG_STREAM_BLOCK)
		on_block(round, &applier->frame);
	else if (type == RC_MSG_STREAM_COMMIT)
		on_commit(round, &applier->frame);
	else
	{
		Assert(type == RC_MSG_STREAM_ABORT);
		on_abort(round, &applier->frame);
	}
	error_context_stack = callback.previous;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(applier->writer->row_context);
}
