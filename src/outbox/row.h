/*-------------------------------------------------------------------------
 *
 * row.h
 *	  The layout of a row of the outbox.
 *
 * A row is a run of one lane's entries, in order. The table has it as a frame. Each entry is:
 *
 * 	the fields of a Begin message, after its type
 * 	uint	distance from the commit LSN to the end of the commit record
 * 	uint	ordinal
 * 	uint	id of each worker that is spared, and then 0
 * 	uint	0, or the place of a table's description among those of this row, from 1
 * 	bytes	that description, if it is the row's next
 * 	bytes	messages
 *
 * So a row can be read by itself. These are stored: a later release has to read them.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_OUTBOX_ROW_H
#define RC_OUTBOX_ROW_H

#include "wire/message.h"

#define RC_LANE_ALL 0

/* The writers of a transaction, and those of changes that were written by hand. */
#define RC_MAX_SPARED 4

/* Whole messages of one transaction, for one lane. */
typedef struct RcOutboxEntry
{
	RcBegin begin;
	XLogRecPtr end_lsn;
	int64 ordinal;				 /* orders those of one transaction, in all lanes */
	int32 spared[RC_MAX_SPARED]; /* in RC_LANE_ALL, the ids of the workers that do not get it, and then zeros */
	const RcReader *description; /* of the table that the messages are about, or NULL */
	RcReader messages;
} RcOutboxEntry;

/* A row that is being written or read. */
typedef struct RcOutboxRow
{
	List *descriptions; /* RcReader */
	RcReader rest;		/* for reading */
} RcOutboxRow;

extern void rc_outbox_row_put(RcOutboxRow *row, StringInfo out, const RcOutboxEntry *entry);
extern void rc_outbox_row_get(RcOutboxRow *row, RcOutboxEntry *entry);

#endif /* RC_OUTBOX_ROW_H */
