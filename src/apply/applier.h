/*-------------------------------------------------------------------------
 *
 * applier.h
 *	  Applying the transactions of a stream, in groups.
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
extern RcRemoteRel *rc_applier_enter_table(RcApplier *applier, Oid id);
extern void rc_applier_begin_group(RcApplier *applier);
extern void rc_applier_commit_group(RcApplier *applier);
extern void rc_applier_commit(RcApplier *applier);
extern void rc_applier_store_position(RcApplier *applier);
extern void rc_applier_begin(RcApplier *applier, const RcBegin *begin);
extern void rc_applier_end(RcApplier *applier, XLogRecPtr end_lsn);
extern void rc_applier_note_applied(RcApplier *applier, const RcBegin *begin, XLogRecPtr end_lsn);

/* Is a source transaction under way? */
static inline bool
rc_applier_in_transaction(const RcApplier *applier)
{
	return applier->state != RC_APPLIER_IDLE;
}

/* Refuse a message that comes on the other side of a transaction's bounds. */
static inline void
rc_applier_require_transaction(const RcApplier *applier, bool expected)
{
	if (unlikely(rc_applier_in_transaction(applier) != expected))
		rc_wire_damaged("A message is on the wrong side of a transaction's bounds.");
}

/* Call before writing anything for the current source transaction. */
static inline void
rc_applier_join_group(RcApplier *applier)
{
	rc_applier_require_transaction(applier, true);
	if (unlikely(!applier->writer->open))
		rc_applier_begin_group(applier);
}

/* The node that has written the current source transaction. */
static inline const pg_uuid_t *
rc_applier_author(const RcApplier *applier)
{
	return applier->begin.relayed ? &applier->begin.author : &applier->writer->subscription->source_uuid;
}

/* What is known of the source's table with that id, which may be nothing. */
static inline RcRemoteRel *
rc_applier_find_table(RcApplier *applier, Oid id)
{
	return likely(applier->recent != NULL && applier->recent->id == id) ? applier->recent : rc_applier_enter_table(applier, id);
}

#endif /* RC_APPLY_APPLIER_H */
