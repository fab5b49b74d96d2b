/*-------------------------------------------------------------------------
 *
 * burst.c
 *	  Letting a walsender that is behind decode many records in one turn of its loop.
 *
 * Between any two WAL records the walsender polls its socket and reads the clock, which costs
 * several times what decoding does. No callback can skip that. But a resource manager's decode
 * routine is the last thing that a turn does, so we stand in for the busiest in this process,
 * and go on to the next records from there. They are read through the walsender's own page
 * reader, so whatever it would wait for, such as a failover slot's standbys, still holds.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog_internal.h"
#include "replication/decode.h"

#include "base/compat.h"
#include "base/settings.h"
#include "publish/burst.h"

/* Replies and signals wait for no more records than this. */
#define BURST_RECORDS 512

typedef void (*DecodeRoutine)(LogicalDecodingContext *ctx, XLogRecordBuffer *buffer);

static const RmgrId stood_in_for[] = {RM_HEAP_ID, RM_HEAP2_ID, RM_BTREE_ID, RM_XACT_ID};
static DecodeRoutine own_routines[RM_N_BUILTIN_IDS];
static const XLogRecPtr *flushed;
static bool in_burst;
static int64 records; /* decoded in bursts, since that was last logged */

static void
decode_and_go_on(LogicalDecodingContext *ctx, XLogRecordBuffer *buffer)
{
	XLogReaderState *reader = ctx->reader;
	DecodeRoutine own = own_routines[XLogRecGetRmid(reader)];

	/* Of a record that has no routine, the server notes the xid. */
	if (own != NULL)
		own(ctx, buffer);
	else
		ReorderBufferProcessXid(ctx->reorder, XLogRecGetXid(reader), buffer->origptr);
	if (in_burst || !rc_decode_bursts)
		return;

	in_burst = true;
	for (int i = 0; i < BURST_RECORDS && reader->EndRecPtr + XLOG_BLCKSZ < *flushed; i++)
	{
		char *problem;

		if (XLogReadRecord(reader, &problem) == NULL)
		{
			if (problem != NULL)
				ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("could not read the WAL: %s", problem));
			break;
		}
		LogicalDecodingProcessRecord(ctx, reader);
		records++;
	}
	in_burst = false;

	if (records > 0 && reader->EndRecPtr + XLOG_BLCKSZ >= *flushed)
	{
		elog(DEBUG1, "repcoord has decoded " INT64_FORMAT " records in bursts", records);
		records = 0;
	}
}

static void
stand_down(void *arg)
{
	for (size_t i = 0; i < lengthof(stood_in_for); i++)
		RmgrTable[stood_in_for[i]].rm_decode = own_routines[stood_in_for[i]];
}

/*
 * Stand in for the decode routines for as long as "ctx" lasts, if repcoord.decode_bursts and
 * the major allow it.  The caller keeps *known_flushed up to date.
 */
void
rc_bursts_begin(LogicalDecodingContext *ctx, const XLogRecPtr *known_flushed)
{
	MemoryContextCallback *on_reset;

	if (!RC_BURSTS_ARE_TESTED || !rc_decode_bursts)
		return;

	on_reset = MemoryContextAllocZero(ctx->context, sizeof(MemoryContextCallback));

	for (size_t i = 0; i < lengthof(stood_in_for); i++)
	{
		RmgrId id = stood_in_for[i];

		if (RmgrTable[id].rm_decode != decode_and_go_on)
			own_routines[id] = RmgrTable[id].rm_decode;
		RmgrTable[id].rm_decode = decode_and_go_on;
	}
	flushed = known_flushed;
	in_burst = false;
	on_reset->func = stand_down;
	MemoryContextRegisterResetCallback(ctx->context, on_reset);
}
