/*-------------------------------------------------------------------------
 *
 * round.h
 *	  The state of a round, and whether its subscription has changed since it began.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SUBSCRIBE_ROUND_H
#define RC_SUBSCRIBE_ROUND_H

#include "apply/applier.h"
#include "base/registry.h"
#include "remote/connection.h"

/*
 * The process that runs a round.  This never changes.  Each kind starts those to its right:
 *
 * 	APPLY_WORKER --+--> APPLY_LOADER
 * 	               +--> COPY_WORKER --> COPY_LOADER
 */
typedef enum RcRoundProcess
{
	RC_ROUND_APPLY_WORKER, /* has the origin, and streams once its own copies are done */
	RC_ROUND_APPLY_LOADER, /* shares such a copy */
	RC_ROUND_COPY_WORKER,  /* copies while the apply worker streams */
	RC_ROUND_COPY_LOADER,  /* shares such a copy */
} RcRoundProcess;

/* One round of connecting, copying and streaming. */
typedef struct RcRound
{
	RcRoundProcess process;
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
	bool knows_definitions;	 /* they are the same there as when this node got them */

	XLogRecPtr confirmed_lsn; /* of the slot */
	bool has_copier;		  /* a copy worker ran before the tables were read, or since */
	int copy_slot;			  /* where in the status its progress goes */

	List *streamed; /* transactions that have yet to end: see streamed.c */

	/* What is being written, for the sake of error handling. */
	RcSubscribedTable *copying;
	RcWriter *writer;
	RcApplier *applier;
	RcApplier *replayer; /* see subscribe/copy/history.c */
} RcRound;

extern void rc_round_report(RcRound *round, RcStreamState state, const char *reason);
extern RcWriter *rc_round_create_writer(RcRound *round);
extern void rc_round_watch(RcDatabase *database, const pg_uuid_t *id);
extern bool rc_round_may_be_outdated(void);
extern RcSubscription *rc_round_load_subscription(void);
extern bool rc_round_is_outdated(RcRound *round);

/* Does this process have the subscription's replication origin? */
static inline bool
rc_round_has_origin(const RcRound *round)
{
	return round->process == RC_ROUND_APPLY_WORKER;
}

/* Does the stream go on while this process copies, so that its tables end up behind? */
static inline bool
rc_round_leaves_behind(const RcRound *round)
{
	return round->process == RC_ROUND_COPY_WORKER || round->process == RC_ROUND_COPY_LOADER;
}

#endif /* RC_SUBSCRIBE_ROUND_H */
