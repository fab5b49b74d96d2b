/*-------------------------------------------------------------------------
 *
 * spool.c
 *	  The blocks of a streamed transaction, kept on disk until it ends.
 *
 * The frames stay compressed, and those of an aborted subtransaction stay too: its changes
 * are passed over when they are read. Nothing here has to outlive the connection, as the
 * source sends an unfinished transaction again from its start.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/buffile.h"

#include "apply/messages.h"
#include "subscribe/spool.h"

struct RcBlockSpool
{
	MemoryContext context;
	MemoryContextCallback on_reset;
	BufFile *file;
	int64 frames;
	HTAB *aborted;
};

static void
close_file(void *file)
{
	BufFileClose(file);
}

/* Make an empty spool. Not in a transaction, whose resource owner the file would remember. */
RcBlockSpool *
rc_block_spool_create(void)
{
	RcBlockSpool *spool = palloc0(sizeof(RcBlockSpool));
	HASHCTL control = {.keysize = sizeof(TransactionId), .entrysize = sizeof(TransactionId), .hcxt = CurrentMemoryContext};

	Assert(!IsTransactionState());

	spool->context = CurrentMemoryContext;
	spool->aborted = hash_create("repcoord aborted subtransactions", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	spool->file = BufFileCreateTemp(true);
	spool->on_reset.func = close_file;
	spool->on_reset.arg = spool->file;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &spool->on_reset);
	return spool;
}

/* Append a block's frame to the file. */
void
rc_block_spool_add(RcBlockSpool *spool, const char *frame, int length)
{
	MemoryContext caller = MemoryContextSwitchTo(spool->context);

	BufFileWrite(spool->file, &length, sizeof(length));
	BufFileWrite(spool->file, unconstify(char *, frame), length);
	spool->frames++;
	MemoryContextSwitchTo(caller);
}

/* Note that a subtransaction has aborted, so that its changes will be passed over. */
void
rc_block_spool_abort_subxact(RcBlockSpool *spool, TransactionId subxid)
{
	hash_search(spool->aborted, &subxid, HASH_ENTER, NULL);
}

static void
read_exactly(RcBlockSpool *spool, void *buffer, size_t size)
{
	if (BufFileRead(spool->file, buffer, size) != size)
		ereport(ERROR, errcode(ERRCODE_IO_ERROR), errmsg("the temporary file of a large transaction ends too soon"));
}

/* Apply all of the blocks, in order. The applier has begun their transaction. */
void
rc_block_spool_apply(RcBlockSpool *spool, RcApplier *applier)
{
	if (BufFileSeek(spool->file, 0, 0, SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not rewind a temporary file: %m"));

	for (int64 i = 0; i < spool->frames; i++)
	{
		int length;
		char *frame;

		read_exactly(spool, &length, sizeof(length));
		frame = MemoryContextAlloc(spool->context, length);
		read_exactly(spool, frame, length);
		rc_applier_apply_block(applier, frame, length, spool->aborted);
		pfree(frame);
	}
}
