/*-------------------------------------------------------------------------
 *
 * record.h
 *	  The record of conflicts, and the parked changes among them.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_CONFLICT_RECORD_H
#define RC_CONFLICT_RECORD_H

#include "utils/jsonb.h"

#include "catalog/subscribed.h"
#include "conflict/winner.h"

/* Pointers that are NULL, and times that are 0, are stored as nulls. */
typedef struct RcConflictRecord
{
	RcConflictKind kind;
	const char *resolution;
	Jsonb *key;
	Jsonb *local_row;
	Jsonb *remote_row;
	TimestampTz local_time;
	RcVersion remote_version;
	const char *error;
	bytea *change; /* its protocol messages, if it was not applied */
} RcConflictRecord;

extern int64 rc_conflict_insert(const RcSubscription *subscription, const RcSubscribedTable *table,
								const RcConflictRecord *record);

extern void rc_parked_lock(const pg_uuid_t *subscription, bool exclusive);
extern int64 rc_parked_count(const RcSubscription *subscription);
extern bool rc_parked_any(const RcSubscription *subscription, const RcSubscribedTable *table);
extern void rc_parked_add_key(const RcSubscription *subscription, const RcSubscribedTable *table,
							  const pg_uuid_t *key, int64 id, RcConflictKind kind);
extern int64 rc_parked_find(const RcSubscription *subscription, const RcSubscribedTable *table,
							const pg_uuid_t *key, RcConflictKind *kind);
extern int64 rc_parked_find_last(const RcSubscription *subscription, const RcSubscribedTable *table,
								 const pg_uuid_t *key);
extern bytea *rc_parked_change(int64 id);
extern void rc_parked_supersede(const RcSubscription *subscription, const RcSubscribedTable *table);

#endif /* RC_CONFLICT_RECORD_H */
