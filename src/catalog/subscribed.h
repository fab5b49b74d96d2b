/*-------------------------------------------------------------------------
 *
 * subscribed.h
 *	  Subscribed tables, and the changes of state that workers make.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_CATALOG_SUBSCRIBED_H
#define RC_CATALOG_SUBSCRIBED_H

#include "catalog/subscription.h"

/* catalog/40_table_state.sql draws the transitions. */
typedef enum RcSyncState
{
	RC_SYNC_WAITING,	 /* for its first copy */
	RC_SYNC_RECONCILING, /* it has rows, and is to be read again */
	RC_SYNC_BEHIND,		 /* it is copied, but the stream has passed over changes after sync_lsn */
	RC_SYNC_READY,
} RcSyncState;

typedef struct RcSubscribedTable
{
	Oid source_id;
	char *source_name;
	Oid target;
	RcSyncState state;
	char *signature;
	XLogRecPtr sync_lsn; /* the copy holds every commit before this */
	TimestampTz synced_at;

	/* On a hub, the rows with this value are the worker's. */
	char *scope_column;
	char *scope_value;

	bool edits_only; /* on a worker, a collected table: the hub sends its edits */
	bool filtered;	 /* the source holds some rows back */
	bool heard;		 /* the source takes the table's changes from this node too */

	/* For a table that is not ready. */
	XLogRecPtr resume_lsn; /* if valid, it must get the commits from here on before its copy */
	char *partitions;	   /* the source's, as its option has them, if the copy needs no others */
	bool published;
	int failures;
	bool failed_at_row; /* the last time */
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

/* Does the table have its copy, so that the stream's changes apply to it? */
static inline bool
rc_table_is_copied(const RcSubscribedTable *table)
{
	return table->state == RC_SYNC_BEHIND || table->state == RC_SYNC_READY;
}

/* All of these run in the caller's transaction. */
extern List *rc_tables_load(const RcSubscription *subscription);
extern RcSubscribedTable *rc_table_load(const RcSubscription *subscription, Oid source_id);
extern void rc_table_set_ready(const RcSubscription *subscription, const RcSubscribedTable *table,
							   XLogRecPtr sync_lsn, int64 rows, bool behind);
extern void rc_tables_check_behind(const RcSubscription *subscription, XLogRecPtr slot_lsn, XLogRecPtr position);
extern void rc_table_advance(const RcSubscription *subscription, const RcSubscribedTable *table, XLogRecPtr lsn,
							 bool behind);
extern void rc_table_set_failed(const RcSubscription *subscription,
								const RcSubscribedTable *table, const char *error, int delay_ms);
extern void rc_table_set_gap(const RcSubscription *subscription, const RcSubscribedTable *table, Oid partition,
							 XLogRecPtr commit_lsn);
extern RcSubscribedTable *rc_table_with_target(List *tables, Oid target);

#endif /* RC_CATALOG_SUBSCRIBED_H */
