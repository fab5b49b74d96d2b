/*-------------------------------------------------------------------------
 *
 * mirror.h
 *	  A mirror, as a process holds it.
 *
 * A worker changes the mirror and its tables as it goes, and stores them all in one
 * transaction. After an error it exits, so nothing ever has to be undone in memory.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_MIRROR_H
#define RC_MIRROR_MIRROR_H

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"
#include "utils/hsearch.h"

#include "mirror/spool.h"
#include "mirror/store.h"

#define RC_REJOIN_HINT "Call repcoord.rejoin_mirrors() to copy the tables again, into a new folder."

typedef struct RcMirror
{
	MemoryContext context;
	char *id;
	char *name;
	char *version; /* rises with each call that changes it */
	List *sets;
	char *slot_name;
	char *folder; /* of this generation */
	RcStore store;

	int capture_interval_ms;
	int apply_interval_ms;
	int64 snapshot_retention_ms;
	int64 log_retention_ms;
	int64 file_retention_ms;
	int keep_snapshots;
	int64 file_size;
	int64 merge_memory;
	double max_deleted_share;
	bool write_nulls;

	XLogRecPtr captured_lsn;
	XLogRecPtr applied_lsn;
	XLogRecPtr ready_lsn; /* no earlier position is a cut across all tables */
	TimestampTz captured_at;
	TimestampTz waiting_since; /* the oldest commit that is not applied, or 0 */
	int64 next_order;
	bool views_stale;
	HTAB *tables; /* RcMirrorTable */

	/* Each file's name has the writing process's token and a number. */
	char *token;
	int64 files;

	/* What the next commit records. */
	MemoryContext batch;
	List *lakes;   /* RcLake */
	List *writing; /* RcMirrorTable, with a writer */
	RcSpool *rejects;
} RcMirror;

#endif /* RC_MIRROR_MIRROR_H */
