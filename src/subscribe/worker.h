/*-------------------------------------------------------------------------
 *
 * worker.h
 *	  The apply worker: one process for each running subscription.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SUBSCRIBE_WORKER_H
#define RC_SUBSCRIBE_WORKER_H

#include "apply/applier.h"
#include "base/errors.h"
#include "base/registry.h"
#include "subscribe/replication.h"

/* One round of connecting, copying and streaming. */
typedef struct RcRound
{
	RcSubscription *subscription;
	RcStreamStatus *status; /* in the registry: write it under the lock */
	RcConnection *connection;
	char *source;  /* what repcoord.describe_source() has answered */
	char *options; /* the plugin's, as an array literal of names and values */
	RepOriginId origin;

	XLogRecPtr position; /* everything before this is stored here */
	XLogRecPtr manifest_lsn;
	List *tables;
	XLogRecPtr snapshot_lsn; /* of the connection's open snapshot, if any */
	char *snapshot_name;	 /* once that is exported */

	XLogRecPtr confirmed_lsn; /* of the slot */
	bool has_copier;		  /* a copy worker ran before the tables were read, or since */
	bool is_copier;			  /* this process does not have the origin */
	bool leaves_behind;		  /* the stream goes on while it copies */
	int copy_slot;			  /* where in the status its progress goes */

	List *unfinished; /* see parts.c */

	/* What is being written, for the sake of error handling. */
	RcSubscribedTable *copying;
	RcWriter *writer;
	RcApplier *applier;
} RcRound;

/* What higher features add: work in place of a round, if this returns true, and before each refresh. */
extern bool (*rc_round_start_hook)(RcRound *round);
extern void (*rc_round_refresh_hook)(RcRound *round);

/* worker.c */
extern void rc_round_report(RcRound *round, RcStreamState state, const char *reason);
extern RcWriter *rc_round_create_writer(RcRound *round);
extern bool rc_round_may_be_outdated(void);
extern bool rc_round_is_outdated(RcRound *round);

/* failure.c */
RC_NORETURN extern void rc_round_fail(RcRound *round, ErrorData *error);

/* source.c */
extern void rc_round_open_connection(RcRound *round);
extern void rc_round_connect(RcRound *round);
extern void rc_round_refresh(RcRound *round);

/* copy.c */
extern RcSubscribedTable *rc_round_first_due(const RcRound *round);
extern void rc_round_take_snapshot(RcRound *round);
extern bool rc_round_rule_is_current(RcRound *round, const RcSubscribedTable *table);
extern void rc_round_copy_due(RcRound *round);
extern bool rc_round_copy(RcRound *round);
extern TimestampTz rc_round_next_copy(const RcRound *round);

/* copy_table.c */
extern void rc_copy_table(RcRound *round, RcSubscribedTable *table);
extern void rc_copy_range(RcRound *round, RcSubscribedTable *table, int range, int ranges);
extern bool rc_copy_table_in_ranges(RcRound *round, RcSubscribedTable *table, int ranges);

/* loader.c */
extern bool rc_loader_start(RcRound *round, const RcSubscribedTable *table, int range, int ranges);
extern int rc_loaders_running(void);
extern void rc_loaders_await(int at_most);
extern void rc_loaders_clear(RcRound *round);

/* copier.c */
extern bool rc_copier_start(RcRound *round);

/* parts.c */
extern void rc_round_take_parts(void *round, RcMessageType type, RcReader *in);

/* stream.c */
extern void rc_round_stream(RcRound *round);

#endif /* RC_SUBSCRIBE_WORKER_H */
