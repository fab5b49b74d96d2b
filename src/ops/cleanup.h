/*-------------------------------------------------------------------------
 *
 * cleanup.h
 *	  Removing what ended subscriptions leave behind.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_OPS_CLEANUP_H
#define RC_OPS_CLEANUP_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

/* What an ended subscription leaves on its source. */
typedef struct RcCleanup
{
	char *id;
	bool due; /* false while the subscription lives */
	TimestampTz retry_at;
	int failures;
	char *node;
	char *dsn; /* NULL if there is only a local slot */
	bool confined;
	char *remote_slot;
	char *leave_command; /* takes a removed worker out of the fleet */
	char *local_slot;
} RcCleanup;

extern List *rc_cleanups_load(void);
extern void rc_cleanup_run(const RcCleanup *cleanup);
extern void rc_cleanups_run_due(bool may_connect);
extern void rc_cleanup_subscriber_slots(void);
extern void rc_cleanup_origins(List *origins);

#endif /* RC_OPS_CLEANUP_H */
