/*-------------------------------------------------------------------------
 *
 * format.h
 *	  What the plugin asks of an output format.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_PUBLISH_FORMAT_H
#define RC_PUBLISH_FORMAT_H

#include "access/xact.h"
#include "replication/logical.h"

#include "catalog/origin.h"
#include "publish/cache.h"

/* Which of a hub's workers get a message. */
typedef struct RcAudience
{
	const RcRecipient *worker;		/* by its id, or else by its name; NULL for all */
	const RcProvenance *writers[2]; /* the nodes that these name are left out; each may be NULL */
	bool only_writers;				/* or else are the only ones */
} RcAudience;

typedef enum RcPartitionEvent
{
	RC_PARTITION_ATTACHED, /* with rows */
	RC_PARTITION_TRUNCATED,
	RC_PARTITION_REMOVED, /* this comes with its parent, and under any rule */
} RcPartitionEvent;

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
	void (*rules_changed)(RcFormat *format, Oid relid);		 /* optional */
	void (*ddl)(RcFormat *format, const char *step);		 /* optional */
	void (*marked)(RcFormat *format, const pg_uuid_t *node); /* optional; see repcoord_mark_position() */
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

	/* One that serves all of a hub's workers has these. */
	bool (*address)(RcFormat *format, const RcAudience *audience); /* for what follows; false if that is nobody */
	List *(*workers)(RcFormat *format);							   /* RcRecipient */

	/* One whose readers follow no DDL has these. A message's "txn" is NULL if it is not transactional. */
	void (*outdated)(RcFormat *format, ReorderBufferTXN *txn, XLogRecPtr lsn, const RcTable *table, const char *reason);
	void (*message)(RcFormat *format, ReorderBufferTXN *txn, XLogRecPtr lsn, const char *prefix, const char *content, int size);

	/* Optional. A format that is not for subscribers gets a gap without it. */
	void (*partition)(RcFormat *format, RcCachedTable *table, RcPartitionEvent event);
};

/* Where the plugin keeps its format. */
static inline RcFormat **
rc_plugin_format(const LogicalDecodingContext *ctx)
{
	return ctx->output_plugin_private;
}

/* A transaction's commit as the protocol has it. "author" is NULL for this node. */
static inline RcBegin
rc_format_begin_of(const ReorderBufferTXN *txn, const pg_uuid_t *author)
{
	return (RcBegin){txn->final_lsn, txn->xact_time.commit_time, author != NULL, author != NULL ? *author : (pg_uuid_t){{0}}};
}

/* When this server committed the transaction at hand, which is not a streamed one. The WAL's reader is at its commit record. */
static inline TimestampTz
rc_format_local_time(const LogicalDecodingContext *ctx)
{
	return ((const xl_xact_commit *) XLogRecGetData(ctx->reader))->xact_time;
}

/* When its author did. A copy has none. */
static inline TimestampTz
rc_format_commit_time(const LogicalDecodingContext *ctx, const ReorderBufferTXN *txn)
{
	return txn->xact_time.commit_time != 0 ? txn->xact_time.commit_time : rc_format_local_time(ctx);
}

/* native.c and json.c */
extern RcFormat *rc_native_format(LogicalDecodingContext *ctx, const RcOutputOptions *options);
extern RcFormat *rc_json_format(LogicalDecodingContext *ctx, const RcOutputOptions *options);

#endif /* RC_PUBLISH_FORMAT_H */
