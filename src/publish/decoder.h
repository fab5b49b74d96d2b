/*-------------------------------------------------------------------------
 *
 * decoder.h
 *	  The plugin's state, and how its parts send what they have decided.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_PUBLISH_DECODER_H
#define RC_PUBLISH_DECODER_H

#include "catalog/origin.h"
#include "publish/format.h"

/* A note that has muted or unmuted the changes after it. */
typedef struct RcMuting
{
	TransactionId subxid;
	bool muted;
} RcMuting;

/* A row that has left its partition, and has yet to arrive in another. */
typedef struct RcDeparture
{
	MemoryContext context;
	TransactionId subxid;
	Oid table_id;
	TupleDesc desc;
	HeapTuple row;
} RcDeparture;

/* A transaction that is being decoded. One that is streamed keeps this from block to block. */
typedef struct RcSentXact
{
	bool at_start;
	bool begun;
	bool is_past;	   /* the reader has had it */
	bool echo;		   /* the subscriber wrote or delivered it */
	bool muted;		   /* the changes at hand were written for the subscriber, by hand */
	bool claims_relay; /* it starts with a provenance, which is yet to be believed */
	bool relayed;
	RcProvenance provenance;
	List *mutings; /* if it is streamed, as a subtransaction may abort later */
	List *owed;	   /* tables that get a gap, unless a note says what has become of their rows */
	RcDeparture *departure;
	const RcRowState *edit; /* for the next update */
	MemoryContext edit_context;
} RcSentXact;

typedef struct RcDecoder
{
	RcFormat *format; /* first, for rc_plugin_format() */
	RcOutputOptions options;
	MemoryContext context;
	MemoryContext change_context;
	uint64 changes;
	RcSentXact *current;
	RcSentXact whole; /* for one that is not streamed */

	/* The block being decoded. */
	bool block_begun;
	TransactionId subxid;	   /* of the change at hand */
	TransactionId sent_subxid; /* of the last one sent */

	XLogReaderState *wal; /* for moves.c */
} RcDecoder;

extern bool rc_decoder_has_seen(const RcDecoder *plugin, const RcProvenance *provenance);
extern void rc_decoder_begin_output(RcDecoder *plugin, ReorderBufferTXN *txn);
extern void rc_decoder_send(RcDecoder *plugin, ReorderBufferTXN *txn, XLogRecPtr lsn, RcCachedTable *table,
							const RcSourceChange *change);
extern void rc_decoder_owe(RcDecoder *plugin, Oid table_id);
extern void rc_decoder_settle(RcDecoder *plugin, ReorderBufferTXN *txn);

/* Is the transaction at hand a streamed one? */
static inline bool
rc_decoder_in_block(const RcDecoder *plugin)
{
	return plugin->current != &plugin->whole;
}

/* Is the format that of subscribers, as against JSON or a mirror's? */
static inline bool
rc_decoder_serves_subscriber(const RcDecoder *plugin)
{
	return plugin->format->clearing != NULL;
}

/* The node that first wrote a transaction, or NULL if this one did. */
static inline const pg_uuid_t *
rc_sent_author(const RcSentXact *transaction)
{
	return transaction->relayed ? &transaction->provenance.author : NULL;
}

#endif /* RC_PUBLISH_DECODER_H */
