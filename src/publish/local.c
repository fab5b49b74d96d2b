/*-------------------------------------------------------------------------
 *
 * local.c
 *	  Decoding a slot in a background worker, with no walsender.
 *
 * Such a worker runs ordinary transactions between records. The catalog caches would carry one
 * kind's view into the other, so it has to call InvalidateSystemCaches() at each turn.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "access/xlogutils.h"
#include "nodes/makefuncs.h"
#include "replication/decode.h"
#include "utils/builtins.h"

#include "base/compat.h"
#include "publish/decoder.h"
#include "publish/local.h"

/* The flushed WAL can end inside a record, whose rest nobody else may be about to flush. */
static int
read_page(XLogReaderState *reader, XLogRecPtr page, int length, XLogRecPtr record, char *buffer)
{
	if (page + length > GetFlushRecPtr(NULL))
		XLogFlush(page + length);
	return read_local_xlog_page(reader, page, length, record, buffer);
}

/*
 * Make and acquire a slot, in place of any of that name, in a transaction that has written nothing. This waits
 * for those that have. The slot goes with the process, unless the caller makes it persist.
 */
void
rc_local_slot_make(const char *name)
{
	MemoryContext caller = CurrentMemoryContext;
	LogicalDecodingContext *ctx;

	if (SearchNamedReplicationSlot(name, true) != NULL)
		ReplicationSlotDrop(name, true);
	rc_local_slot_create(name);
	ctx = CreateInitDecodingContext("repcoord", NIL, false, InvalidXLogRecPtr,
									XL_ROUTINE(.page_read = read_local_xlog_page, .segment_open = wal_segment_open,
											   .segment_close = wal_segment_close),
									NULL, NULL, NULL);
	DecodingContextFindStartpoint(ctx);

	/* To pass a commit that has changed the catalogs takes a subtransaction, which leaves us in its parent's memory. */
	MemoryContextSwitchTo(caller);
	FreeDecodingContext(ctx);
}

/*
 * Get ready to decode the acquired slot's commits from "start" on, into a format of the caller's. Outside a
 * transaction, that would flag this process as one whose transactions and snapshots all others may ignore.
 */
LogicalDecodingContext *
rc_local_decoding_begin(XLogRecPtr start, List *sets, RcFormat *format)
{
	static RcRecipient anyone = {"", true, 0, true};
	LogicalDecodingContext *ctx;
	RcDecoder *plugin;
	StringInfoData names;
	List *options;
	ListCell *cell;

	Assert(IsTransactionState());

	initStringInfo(&names);
	foreach(cell, sets)
		appendStringInfo(&names, "%s%s", names.len > 0 ? "," : "", quote_identifier(lfirst(cell)));
	options = list_make1(makeDefElem("sets", (Node *) makeString(names.data), -1));
	if (format->block_begin != NULL)
		options = lappend(options, makeDefElem("streaming", NULL, -1));
	ctx = CreateDecodingContext(start, options, false,
								XL_ROUTINE(.page_read = read_page, .segment_open = wal_segment_open, .segment_close = wal_segment_close),
								NULL, NULL, NULL);
	plugin = ctx->output_plugin_private;
	plugin->format = format;
	if (rc_decoder_serves_fleet(plugin))
		plugin->options.recipient = &anyone;
	XLogBeginRead(ctx->reader, MyReplicationSlot->data.restart_lsn);
	return ctx;
}

/* Decode the next record, which must have begun in the flushed WAL. */
void
rc_local_decode_record(LogicalDecodingContext *ctx)
{
	/* The reader and the reorder buffer keep some of what they allocate. */
	MemoryContext caller = MemoryContextSwitchTo(ctx->context);
	char *problem = NULL;

	if (XLogReadRecord(ctx->reader, &problem) == NULL)
		elog(ERROR, "could not read the WAL after %X/%X: %s", LSN_FORMAT_ARGS(ctx->reader->EndRecPtr), problem != NULL ? problem : "no record");
	LogicalDecodingProcessRecord(ctx, ctx->reader);
	MemoryContextSwitchTo(caller);
	CHECK_FOR_INTERRUPTS();
}
