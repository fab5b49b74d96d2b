/*-------------------------------------------------------------------------
 *
 * registry.h
 *	  What sessions, the coordinators and the mirror workers know of each other.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_REGISTRY_H
#define RC_MIRROR_REGISTRY_H

#include "base/registry.h"

/* A mirror's condition. It outlives the worker, but not the server. */
typedef struct RcMirrorEntry
{
	Oid dboid; /* InvalidOid if the entry is free */
	pg_uuid_t id;
	int64 version; /* of the mirror, as the coordinator last saw it */
	pid_t pid;
	Latch *latch;

	RcStreamState state;
	char reason[RC_REASON_SIZE];
	char detail[RC_REASON_SIZE]; /* this alone may hold values of a row */
	char hint[RC_REASON_SIZE];
	bool lost;				 /* it is stopped until a rejoin */
	bool behind;			 /* the last batch did not reach the end of the WAL */
	TimestampTz captured_at; /* the live views have all that was committed by then */
	int failures;			 /* in a row */
	int64 errors;
	TimestampTz retry_at;

	/* Positions that flush_mirror() waits for. */
	XLogRecPtr capture_wanted;
	XLogRecPtr apply_wanted;
} RcMirrorEntry;

/* Guarded by the registry's lock. */
extern RcMirrorEntry *rc_mirror_entries;

extern int rc_mirror_entry_count(void);
extern Size rc_mirror_registry_size(void);
extern void rc_mirror_registry_attach(void);

/* The caller holds the lock. */
extern bool rc_mirror_registry_is_full(void);
extern RcMirrorEntry *rc_mirror_entry(const pg_uuid_t *id, bool create);
extern void rc_mirror_entry_set(RcMirrorEntry *entry, RcStreamState state, const char *reason);

extern bool rc_mirrors_terminate(Oid dboid);

#endif /* RC_MIRROR_REGISTRY_H */
