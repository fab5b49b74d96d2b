/*-------------------------------------------------------------------------
 *
 * subscription.h
 *	  Subscriptions, their tables, and what is left to clean up after them.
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
	char *source_seal; /* of the server whose history our position is in */
	char *dsn;
	char *slot_name;
	XLogRecPtr start_lsn; /* where the slot began; invalid until it exists */
	XLogRecPtr skip_lsn;  /* a commit whose changes are all to be parked */

	char *sets;			  /* as an array literal */
	char *options;		  /* for the plugin, as an array literal of names and values */
	bool may_rejoin;	  /* if it has lost its place, it is to start anew */
	bool worker_outdated; /* its source is a worker that lacks a fleet change */
} RcSubscription;

typedef struct RcSubscribedTable
{
	Oid source_id;
	char *source_name;
	Oid target;
	bool ready;
	bool behind; /* the stream has passed over changes after sync_lsn */
	char *signature;
	bool reconciling;	 /* it has been ready before */
	XLogRecPtr sync_lsn; /* the copy holds every commit before this */
	TimestampTz synced_at;

	/* On a hub, the rows with this value are the worker's. */
	char *scope_column;
	char *scope_value;

	/* For a table that is not ready. */
	bool published;
	int failures;
	TimestampTz retry_at;
	int64 conflicts_counted; /* among this many of its rows */
	int64 size;				 /* on the source, in bytes */
	bool replicates_deletes;
	bool rejoining;	  /* every row that the copy removes or overwrites goes on record */
	bool keeps_extra; /* rows that the source lacks stay */
	bool sole_writer; /* nothing else is known to write the rows in scope */
} RcSubscribedTable;

/* Is it worth loading apart from its indexes, or by a process of its own? */
static inline bool
rc_table_is_large(const RcSubscribedTable *table)
{
	return table->size > INT64CONST(1024) * 1024;
}

/* All of these run in the caller's transaction. */

extern List *rc_subscriptions_load(void);
extern RcSubscription *rc_subscription_load(const pg_uuid_t *id);
extern RcSubscription *rc_subscription_serve(const pg_uuid_t *id);
extern void rc_subscription_check_owner(const RcSubscription *subscription);

extern List *rc_tables_load(const RcSubscription *subscription);
extern RcSubscribedTable *rc_table_load(const RcSubscription *subscription, Oid source_id);
extern void rc_table_set_ready(const RcSubscription *subscription, const RcSubscribedTable *table,
							   XLogRecPtr sync_lsn, int64 rows, bool behind);
extern void rc_tables_check_behind(const RcSubscription *subscription, XLogRecPtr slot_lsn, XLogRecPtr position);
extern void rc_table_advance(const RcSubscription *subscription, const RcSubscribedTable *table, XLogRecPtr lsn,
							 bool behind);
extern void rc_table_set_failed(const RcSubscription *subscription,
								const RcSubscribedTable *table, const char *error, int delay_ms);
extern void rc_table_set_gap(const RcSubscription *subscription, RcSubscribedTable *table);

#endif /* RC_CATALOG_SUBSCRIPTION_H */
