/*-------------------------------------------------------------------------
 *
 * applier.h
 *	  Applying the frames of a stream.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_APPLIER_H
#define RC_APPLY_APPLIER_H

#include "utils/hsearch.h"

#include "apply/grouping.h"
#include "apply/remote_rel.h"
#include "apply/writer.h"

/* applier.c draws the transitions. */
typedef enum RcApplierState
{
	RC_APPLIER_IDLE,	 /* between two source transactions */
	RC_APPLIER_APPLYING, /* inside one */
	RC_APPLIER_SKIPPING, /* inside one, all of whose changes are parked */
} RcApplierState;

/* Why rc_applier_run() has returned.  The last two come only between source transactions. */
typedef enum RcApplierStop
{
	RC_STOP_FRAME_END,
	RC_STOP_YIELD,	  /* because of needs_refresh or must_yield() */
	RC_STOP_STREAMED, /* the frame's next message is about a streamed transaction, and is the caller's */
} RcApplierStop;

typedef struct RcApplier
{
	/* Set by the worker. */
	XLogRecPtr manifest_lsn;	   /* rule changes before this are known already */
	XLogRecPtr careful_lsn;		   /* the last attempt failed at or before this commit */
	XLogRecPtr subxact_lsn;		   /* likewise, in a way that care alone does not get past */
	bool (*must_yield)(void *arg); /* asked before each source transaction */
	void (*on_group)(void *arg, TimestampTz commit_time);
	void *arg;

	/* Read by the worker. */
	RcPosition applied;		/* all before it is committed here */
	XLogRecPtr stored_lsn;	/* what the origin says */
	XLogRecPtr awaited_lsn; /* the source wants this one stored soon */
	XLogRecPtr urgent_lsn;	/* and this one at once */
	XLogRecPtr held_lsn;	/* the slot must keep the commits from here on, if valid */
	XLogRecPtr changed_lsn; /* the last commit that brought a change */
	RcApplierState state;
	bool needs_refresh; /* the source's rules have changed: start over */
	int rule_changes;	/* in this transaction, less those that a table's creation or drop accounts for */
	RcBegin begin;		/* of the latest source transaction */
	RcWriter *writer;

	MemoryContext context;
	StringInfoData scratch;
	RcReader frame; /* what is left of the current one */
	StringInfoData block_scratch;
	HTAB *aborted;	 /* subtransactions of the one whose blocks are being applied */
	bool discarding; /* the changes at hand belong to one of those */
	RcChunks chunks;
	HTAB *tables;
	RcRemoteRel *recent;
	RcPosition received;	 /* all before it is applied, perhaps in the open group */
	List *behind;			 /* tables for whose sake a stretch is sent again */
	XLogRecPtr behind_until; /* where that stretch ends */
	List *receiving;		 /* tables that the source transaction at hand has written, on a hub */
	bool group_has_ddl;
	RcGroupSize group;
	pg_uuid_t group_author;
	TimestampTz group_time;
	TimestampTz careful_until;
	int64 collisions_seen;
} RcApplier;

extern RcApplier *rc_applier_create(RcWriter *writer, List *tables, XLogRecPtr start);
extern RcApplier *rc_applier_create_replay(RcWriter *writer, List *tables, XLogRecPtr end);
extern void rc_applier_set_frame(RcApplier *applier, const char *frame, int length);
extern RcApplierStop rc_applier_run(RcApplier *applier);
extern void rc_applier_error_context(void *arg);
extern void rc_applier_commit(RcApplier *applier);
extern void rc_applier_store_position(RcApplier *applier);

/* A streamed transaction. */
extern void rc_applier_begin(RcApplier *applier, const RcBegin *begin);
extern void rc_applier_apply_block(RcApplier *applier, const char *frame, int length, HTAB *aborted);
extern void rc_applier_end(RcApplier *applier, XLogRecPtr end_lsn);
extern void rc_applier_note_applied(RcApplier *applier, const RcBegin *begin, XLogRecPtr end_lsn);

/* Is a source transaction under way? */
static inline bool
rc_applier_in_transaction(const RcApplier *applier)
{
	return applier->state != RC_APPLIER_IDLE;
}

#endif /* RC_APPLY_APPLIER_H */
