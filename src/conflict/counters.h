/*-------------------------------------------------------------------------
 *
 * counters.h
 *	  Conflict counters in shared memory.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_CONFLICT_COUNTERS_H
#define RC_CONFLICT_COUNTERS_H

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "storage/lwlock.h"
#include "utils/uuid.h"

typedef enum RcConflictKind
{
	RC_INSERT_EXISTS,
	RC_UPDATE_ORIGIN_DIFFERS,
	RC_UPDATE_EXISTS,
	RC_UPDATE_MISSING,
	RC_DELETE_ORIGIN_DIFFERS,
	RC_DELETE_MISSING,
	RC_MULTIPLE_UNIQUE_CONFLICTS,
	RC_APPLY_ERROR,
} RcConflictKind;

#define RC_CONFLICT_KINDS (RC_APPLY_ERROR + 1)

/* A change's place in the stream. */
typedef struct RcChangeId
{
	XLogRecPtr commit_lsn;
	uint64 ordinal;
} RcChangeId;

/* How much a subscription has logged of its conflicts lately. */
typedef struct RcLogBudget
{
	TimestampTz window_start;
	int lines;
	int64 unlogged;
} RcLogBudget;

typedef struct RcCounterKey
{
	pg_uuid_t subscription;
	Oid dboid;
	Oid relid; /* InvalidOid for the tables that found no room */
	int32 kind;
} RcCounterKey;

typedef struct RcCounter
{
	RcCounterKey key;
	int64 count;
	TimestampTz last_at;
} RcCounter;

extern Size rc_counters_size(void);
extern void rc_counters_attach(LWLock *lock);

extern void rc_counters_add(const pg_uuid_t *subscription, Oid relid, RcConflictKind kind,
							int64 count);
extern List *rc_counters_list(void);
extern void rc_counters_reset(Oid dboid, const pg_uuid_t *subscription);

extern const char *rc_conflict_kind_name(RcConflictKind kind);
extern RcConflictKind rc_conflict_kind_from_name(const char *name);

#endif /* RC_CONFLICT_COUNTERS_H */
