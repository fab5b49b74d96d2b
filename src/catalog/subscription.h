/*-------------------------------------------------------------------------
 *
 * subscription.h
 *	  Reading subscriptions.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_CATALOG_SUBSCRIPTION_H
#define RC_CATALOG_SUBSCRIPTION_H

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "utils/uuid.h"

typedef struct RcSubscription
{
	pg_uuid_t id;
	char *id_text;
	char *name;
	Oid owner;
	bool enabled;
	bool ddl;
	int64 resumes;

	char *source;
	pg_uuid_t source_uuid;
	int32 source_node_id; /* 0 unless it is a worker */
	char *source_run;	  /* of the server, in which our position was last proven */
	char *dsn;
	char *slot_name;
	XLogRecPtr start_lsn; /* where the slot began; invalid until it exists */
	XLogRecPtr skip_lsn;  /* a commit whose changes are all to be parked */

	char *sets;		 /* as an array literal */
	char *options;	 /* for the plugin, as an array literal of names and values */
	bool may_rejoin; /* if it has lost its place, it is to start anew */
	bool in_fleet;
	bool from_worker;	  /* this is its hub */
	bool worker_outdated; /* its source is a worker that lacks a fleet change */
} RcSubscription;

/* Does it come from this worker's hub, which has an outbox in place of a slot for it? */
static inline bool
rc_subscription_reads_outbox(const RcSubscription *subscription)
{
	return subscription->in_fleet && !subscription->from_worker;
}

extern uint64 rc_subscription_digest(const RcSubscription *subscription);
extern const RcSubscription *rc_subscription_among(List *subscriptions, const pg_uuid_t *id);

/* All of these run in the caller's transaction. */

extern List *rc_subscriptions_load(void);
extern RcSubscription *rc_subscription_load(const pg_uuid_t *id);
extern RcSubscription *rc_subscription_serve(const pg_uuid_t *id);
extern void rc_subscription_check_owner(const RcSubscription *subscription);

#endif /* RC_CATALOG_SUBSCRIPTION_H */
