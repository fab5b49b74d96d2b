/*-------------------------------------------------------------------------
 *
 * format.h
 *	  What the plugin asks of an output format.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_PUBLISH_FORMAT_H
#define RC_PUBLISH_FORMAT_H

#include "replication/logical.h"

#include "publish/cache.h"

/*
 * A transaction that sends nothing is never begun. Optional members are marked.
 * Each format keeps its state in a struct that starts with this one.
 */
typedef struct RcFormat RcFormat;
struct RcFormat
{
	void (*begin)(RcFormat *format, ReorderBufferTXN *txn, const pg_uuid_t *author);
	void (*change)(RcFormat *format, ReorderBufferTXN *txn, XLogRecPtr lsn, RcCachedTable *table,
				   const RcSourceChange *change);
	void (*truncate)(RcFormat *format, ReorderBufferTXN *txn, XLogRecPtr lsn, List *tables);
	void (*commit)(RcFormat *format, ReorderBufferTXN *txn);
	void (*rules_changed)(RcFormat *format);				 /* optional */
	void (*ddl)(RcFormat *format, const char *step);		 /* optional */
	void (*marked)(RcFormat *format);						 /* optional; see repcoord_mark_position() */
	void (*passed)(RcFormat *format, ReorderBufferTXN *txn); /* optional; any commit, sent or not */
	void (*still_working)(RcFormat *format);				 /* optional */

	/* With the option "streaming", these stand in for begin and commit in a streamed transaction. */
	void (*block_begin)(RcFormat *format, ReorderBufferTXN *txn, const pg_uuid_t *author);
	void (*block_subxact)(RcFormat *format, TransactionId subxid);
	void (*block_end)(RcFormat *format);
	void (*stream_commit)(RcFormat *format, ReorderBufferTXN *txn, const pg_uuid_t *author);
	void (*stream_abort)(RcFormat *format, TransactionId xid, TransactionId subxid);

	/* A format for subscribers has these. It also gets rows with their states, and a move as one update. */
	void (*gap)(RcFormat *format, const RcGap *gap);
	void (*clearing)(RcFormat *format, RcCachedTable *table, const RcClearing *clearing);
};

/* Where the plugin keeps its format.  A process that decodes for itself puts one of its own there. */
static inline RcFormat **
rc_plugin_format(const LogicalDecodingContext *ctx)
{
	return ctx->output_plugin_private;
}

/* native.c and json.c */
extern RcFormat *rc_native_format(LogicalDecodingContext *ctx, const RcOutputOptions *options);
extern RcFormat *rc_json_format(LogicalDecodingContext *ctx, const RcOutputOptions *options);

#endif /* RC_PUBLISH_FORMAT_H */
