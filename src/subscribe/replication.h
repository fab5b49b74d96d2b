/*-------------------------------------------------------------------------
 *
 * replication.h
 *	  Slots, copies and streams on a source, over a replication connection.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SUBSCRIBE_REPLICATION_H
#define RC_SUBSCRIBE_REPLICATION_H

#include "access/xlogdefs.h"

#include "remote/connection.h"

typedef struct RcSlotInfo
{
	bool exists;
	const char *lost; /* why it is of no use, or NULL */
	bool is_given_up; /* by a hub, on purpose */
	int active_pid;
	XLogRecPtr confirmed_lsn;
	XLogRecPtr wal_end;
	bool can_fail_over;
	bool fails_over;
} RcSlotInfo;

typedef enum RcReceived
{
	RC_RECEIVED_NOTHING,
	RC_RECEIVED_FRAME,
	RC_RECEIVED_CUT_FRAME, /* of a stream: one that ends inside a transaction */
	RC_RECEIVED_KEEPALIVE,
	RC_RECEIVED_PING, /* a keepalive that wants an answer */
	RC_RECEIVED_END,
} RcReceived;

/* What becomes of a new slot's snapshot. */
typedef enum RcSlotSnapshot
{
	RC_SNAPSHOT_NONE,
	RC_SNAPSHOT_USE,	/* the connection is left in a transaction that has it */
	RC_SNAPSHOT_EXPORT, /* until the connection's next command */
} RcSlotSnapshot;

extern char **rc_single_row(List *rows);
extern RcSlotInfo rc_slot_inspect(RcConnection *connection, const char *slot);
extern XLogRecPtr rc_slot_create(RcConnection *connection, const char *slot, bool temporary, RcSlotSnapshot snapshot, char **name);
extern void rc_snapshot_import(RcConnection *connection, const char *name);
extern void rc_slot_set_failover(RcConnection *connection, const char *slot, bool failover);
extern char *rc_slot_drop_command(const char *slot);

extern void rc_copy_start(RcConnection *connection, Oid table, const char *options);
extern void rc_replay_start(RcConnection *connection, const char *slot, const char *twin, XLogRecPtr end, const char *options);
extern RcReceived rc_copy_receive(RcConnection *connection, const char **frame, int *length);

extern char *rc_stream_command(const char *slot, XLogRecPtr start, List *options);
extern RcReceived rc_stream_receive(RcConnection *connection, const char **frame, int *length);
extern void rc_stream_acknowledge(RcConnection *connection, XLogRecPtr applied, XLogRecPtr flushed, TimestampTz time,
								  bool ping);

#endif /* RC_SUBSCRIBE_REPLICATION_H */
