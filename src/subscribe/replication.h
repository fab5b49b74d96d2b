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
	bool lost; /* invalidated */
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
	RC_RECEIVED_KEEPALIVE,
	RC_RECEIVED_PING, /* a keepalive that wants an answer */
	RC_RECEIVED_END,
} RcReceived;

extern RcSlotInfo rc_slot_inspect(RcConnection *connection, const char *slot);
extern XLogRecPtr rc_slot_create(RcConnection *connection, const char *slot, bool temporary,
								 bool use_snapshot);
extern void rc_slot_set_failover(RcConnection *connection, const char *slot, bool failover);
extern char *rc_slot_drop_command(const char *slot);

extern void rc_copy_start(RcConnection *connection, Oid table, const char *options);
extern void rc_replay_start(RcConnection *connection, const char *slot, const char *twin, XLogRecPtr end, const char *options);
extern RcReceived rc_copy_receive(RcConnection *connection, const char **frame, int *length);

extern void rc_stream_start(RcConnection *connection, const char *slot, XLogRecPtr start,
							List *options);
extern RcReceived rc_stream_receive(RcConnection *connection, const char **frame, int *length);
extern void rc_stream_acknowledge(RcConnection *connection, XLogRecPtr applied, XLogRecPtr flushed,
								  bool ping);

#endif /* RC_SUBSCRIBE_REPLICATION_H */
