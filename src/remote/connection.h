/*-------------------------------------------------------------------------
 *
 * connection.h
 *	  Connections to other nodes.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_REMOTE_CONNECTION_H
#define RC_REMOTE_CONNECTION_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

typedef struct RcConnection RcConnection;

typedef struct RcConnectOptions
{
	const char *dsn;
	const char *label; /* names the peer in messages, as in: node "hub" */
	const char *application_name;
	bool replication;
	bool confined; /* see rc_dsn_check_confined() */
	bool forward_notices;
	int timeout_ms; /* for connecting, to each host */
	int standby;	/* reach the host with this number, from 1, if it is a standby */
} RcConnectOptions;

/* A connection closes with the memory context in which it was opened. */
extern RcConnection *rc_remote_connect(const RcConnectOptions *options);
extern void rc_remote_close(RcConnection *connection);
extern void rc_remote_close_with(RcConnection *connection, const char *sql);
extern void rc_remote_survey(List *peers, int timeout_ms);

/*
 * For a process that serves many peers. None of these waits. While one returns false, call it
 * again when what rc_remote_awaited() says has happened.
 */
typedef struct RcAwaited
{
	pgsocket socket;
	int event;			  /* WL_SOCKET_READABLE or WL_SOCKET_WRITEABLE */
	TimestampTz deadline; /* or DT_NOEND */
} RcAwaited;

extern RcConnection *rc_remote_begin(const RcConnectOptions *options);
extern bool rc_remote_is_open(RcConnection *connection);
extern void rc_remote_ask(RcConnection *connection, const char *sql, int timeout_ms);
extern bool rc_remote_has_answered(RcConnection *connection, List **rows);
extern RcAwaited rc_remote_awaited(const RcConnection *connection);
extern int rc_remote_pid(const RcConnection *connection);

/* The last rows that the statements returned, as rc_query_rows() gives them. */
extern List *rc_remote_query(RcConnection *connection, const char *sql, int timeout_ms);

extern void rc_remote_start_copy(RcConnection *connection, const char *sql);
extern int rc_remote_receive(RcConnection *connection, const char **data);
extern void rc_remote_send(RcConnection *connection, const char *data, int length);
extern void rc_remote_wait(RcConnection *connection, long timeout_ms);

/* What rc_remote_receive() returns in place of a length. */
#define RC_REMOTE_NOTHING_YET 0
#define RC_REMOTE_COPY_DONE	  (-1)

#endif /* RC_REMOTE_CONNECTION_H */
