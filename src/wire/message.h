/*-------------------------------------------------------------------------
 *
 * message.h
 *	  The protocol's messages. docs/protocol.md gives their layout.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_WIRE_MESSAGE_H
#define RC_WIRE_MESSAGE_H

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "utils/uuid.h"

#include "wire/frame.h"
#include "wire/state.h"
#include "wire/value.h"

/* A release speaks one version.  A stream between two that differ waits. */
#define RC_PROTOCOL_VERSION 2

typedef enum RcMessageType
{
	RC_MSG_HELLO = 'H',
	RC_MSG_BEGIN = 'B',
	RC_MSG_COMMIT = 'C',
	RC_MSG_TABLE = 'R',
	RC_MSG_CHUNK = 'V',
	RC_MSG_INSERT = 'I',
	RC_MSG_UPDATE = 'U',
	RC_MSG_DELETE = 'D',
	RC_MSG_LEAVE = 'L',
	RC_MSG_CLEARING = 'E',
	RC_MSG_HORIZON = 'O',
	RC_MSG_TRUNCATE = 'T',
	RC_MSG_POSITION = 'P',
	RC_MSG_RULES_CHANGED = 'M',
	RC_MSG_GAP = 'G',
	RC_MSG_SCANNED = 'S',
	RC_MSG_STATE = 'W',
	RC_MSG_DDL = 'X',
	RC_MSG_STREAM_BLOCK = 'Y',
	RC_MSG_SUBXACT = 'N',
	RC_MSG_STREAM_COMMIT = 'K',
	RC_MSG_STREAM_ABORT = 'A',
} RcMessageType;

/* A published table: its columns in the order in which rows list them. */
typedef struct RcTable
{
	Oid id; /* its OID on the source */
	char *nspname;
	char *relname;
	bool keyless;	 /* the key is the whole row, and need not be unique */
	bool whole_rows; /* it has several writers, so a "key" is the whole old row */
	int64 serial;	 /* from a worker: which of the hub's definitions this is, or 0 */
	int ncolumns;
	RcColumn *columns;
} RcTable;

typedef struct RcBegin
{
	XLogRecPtr commit_lsn;
	TimestampTz commit_time;
	bool relayed; /* written by "author" rather than by the source */
	pg_uuid_t author;
} RcBegin;

/* Every transaction that committed before "lsn" has been sent. */
typedef struct RcPosition
{
	XLogRecPtr lsn;
	TimestampTz sent_at; /* the source's clock when its WAL ended there, or earlier */
	bool caught_up;
	bool awaited; /* someone on the source waits for the slot to get here */
	bool urgent;  /* a commit does, as we are a synchronous standby */
} RcPosition;

/*
 * A block of changes of a streamed transaction: one that is sent before it ends.  "begin" has
 * only a floor for its commit's LSN.
 */
typedef struct RcStreamBlock
{
	TransactionId xid;
	RcBegin begin;
	const char *frame;
	int length;
} RcStreamBlock;

/*
 * An insert has only a row, and a delete only a key. An update has a key if it
 * may differ from the row's. Both arrays are indexed by column.
 */
typedef struct RcChange
{
	RcMessageType type;
	RcValue *key;
	RcValue *row;
	const RcRowState *state; /* if the source tracks the table */
	bool leaves;			 /* a delete of a row that the source still has */
} RcChange;

/* Changes of a table that cannot be sent. */
typedef struct RcGap
{
	Oid table_id;
	Oid partition; /* if only its rows are missing */
	const char *reason;
} RcGap;

/* The removal of a partition's rows or, in a table that has versions, of all. */
typedef struct RcClearing
{
	Oid table_id;
	const char *condition; /* NULL for all */
	bool is_relayed;	   /* the source has sent a delete for each row that this took from it */
	const RcRowState *state;
} RcClearing;

/* What has arrived ahead of its row: large values, and a state. */
typedef struct RcChunks
{
	MemoryContext context;
	List *values;
	int missing; /* bytes of the last value still to come */
	int used;	 /* values that the row has claimed */
	RcReader state;
} RcChunks;

extern void rc_write_hello(RcFrameWriter *writer, int version, int encoding);
extern void rc_put_begin(StringInfo out, const RcBegin *begin);
extern void rc_write_begin(RcFrameWriter *writer, const RcBegin *begin);
extern void rc_write_commit(RcFrameWriter *writer, uint64 commit_size);
extern void rc_write_table(StringInfo out, const RcTable *table);
extern void rc_write_change(RcFrameWriter *writer, const RcTable *table,
							const RcChange *change);
extern void rc_write_truncate(RcFrameWriter *writer, List *tables);
extern void rc_write_position(RcFrameWriter *writer, const RcPosition *position);
extern void rc_write_ddl(RcFrameWriter *writer, const char *step);
extern void rc_write_rules_changed(RcFrameWriter *writer, Oid table_id);
extern void rc_write_gap(RcFrameWriter *writer, const RcGap *gap);
extern void rc_write_clearing(RcFrameWriter *writer, const RcClearing *clearing);
extern void rc_write_scanned(RcFrameWriter *writer, uint64 done, uint64 total);
extern void rc_write_horizon(RcFrameWriter *writer, const RcHorizon *horizon);
extern void rc_write_stream_block(RcFrameWriter *writer, const RcStreamBlock *block);
extern void rc_write_subxact(RcFrameWriter *writer, TransactionId subxid);
extern void rc_write_stream_commit(RcFrameWriter *writer, TransactionId xid, const RcBegin *begin, uint64 commit_size);
extern void rc_write_stream_abort(RcFrameWriter *writer, TransactionId xid, TransactionId subxid);

/* Readers start after the type byte. */
extern int rc_read_hello(RcReader *in, int expected_version);
extern void rc_read_begin(RcReader *in, RcBegin *begin);
extern XLogRecPtr rc_read_commit(RcReader *in, const RcBegin *begin);
extern RcTable *rc_read_table(RcReader *in, int encoding);
extern void rc_read_chunk(RcReader *in, RcChunks *chunks);
extern Oid rc_read_table_id(RcReader *in);
extern void rc_read_change(RcReader *in, const RcTable *table, RcChunks *chunks,
						   RcChange *change);
extern List *rc_read_truncate(RcReader *in);
extern void rc_read_position(RcReader *in, RcPosition *position);
extern char *rc_read_ddl(RcChunks *chunks, int encoding);
extern RcGap rc_read_gap(RcReader *in, int encoding);
extern RcClearing rc_read_clearing(RcReader *in, int encoding);
extern double rc_read_scanned(RcReader *in);
extern RcHorizon rc_read_horizon(RcReader *in);
extern void rc_read_state(RcReader *in, RcChunks *chunks);
extern RcStreamBlock rc_read_stream_block(RcReader *in);
extern TransactionId rc_read_xid(RcReader *in);

extern void rc_change_keep_stamped(const RcTable *table, RcChange *change);
extern void rc_chunks_release(RcChunks *chunks);

#endif /* RC_WIRE_MESSAGE_H */
