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
 *
 * On a hub, the pool streams the rest of a round that an apply worker has begun.
 */
typedef enum RcRoundProcess
{
	RC_ROUND_APPLY_WORKER, /* has the origin, and streams once its own copies are done */
	RC_ROUND_APPLY_LOADER, /* shares such a copy */
	RC_ROUND_COPY_WORKER,  /* copies while the apply worker streams */
	RC_ROUND_COPY_LOADER,  /* shares such a copy */
	RC_ROUND_POOL,		   /* has the origin for a turn at a time, and waits for nothing */
} RcRoundProcess;

/* One round of connecting, copying and streaming. */
typedef struct RcRound
{
	RcRoundProcess process;
	RcSubscription *subscription;
	RcDatabase *database;	/* where the round streams */
	uint64 changes_seen;	/* its count of them, before the subscription was last found to be the same */
	RcStreamStatus *status; /* in the registry: write it under the lock */
	RcConnectOptions connect_options;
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
extern bool rc_round_load_subscription(RcRound *round, const pg_uuid_t *id);
extern bool rc_round_suits(const RcRound *round, const RcSubscription *now);
extern bool rc_round_is_outdated(RcRound *round);

/* Has the database's declared state changed since we last looked? This is cheap enough to ask before every transaction. */
static inline bool
rc_round_may_be_outdated(const RcRound *round)
{
	return pg_atomic_read_u64(&round->database->changes) != round->changes_seen;
}

/* Does this process have the subscription's replication origin? */
static inline bool
rc_round_has_origin(const RcRound *round)
{
	return round->process == RC_ROUND_APPLY_WORKER || round->process == RC_ROUND_POOL;
}

/* Does the stream go on while this process copies, so that its tables end up behind? */
static inline bool
rc_round_leaves_behind(const RcRound *round)
{
	return round->process == RC_ROUND_COPY_WORKER || round->process == RC_ROUND_COPY_LOADER;
}

#endif /* RC_SUBSCRIBE_ROUND_H */
