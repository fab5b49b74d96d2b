/*-------------------------------------------------------------------------
 *
 * writer.h
 *	  What every write of a source's rows goes by: its modes, its role and its snapshot.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_WRITER_H
#define RC_APPLY_WRITER_H

#include "utils/hsearch.h"
#include "utils/rel.h"
#include "utils/tuplestore.h"

#include "base/registry.h"
#include "base/session.h"
#include "catalog/policy.h"
#include "catalog/subscription.h"
#include "conflict/winner.h"
#include "wire/message.h"

/* Whose transaction a writer writes in. */
typedef enum RcXactKind
{
	RC_XACT_ORIGIN,	   /* its own, under the subscription's replication origin */
	RC_XACT_NO_ORIGIN, /* its own; another process has the origin, so notes stand in */
	RC_XACT_TENTATIVE, /* its own; the source has yet to commit, and may not */
	RC_XACT_BY_HAND,   /* a user's */
} RcXactKind;

/* How a writer deals with conflicts.  Each mode does all that the one before it does. */
typedef enum RcWriteMode
{
	RC_WRITE_FAST,	  /* batch inserts, and let the unique indexes raise errors */
	RC_WRITE_CAREFUL, /* look for collisions before writing, and batch nothing */
	RC_WRITE_SUBXACT, /* also give each change a subtransaction */
} RcWriteMode;

/* What kind of copy a writer makes. */
typedef enum RcCopyKind
{
	RC_COPY_NONE,  /* it applies changes */
	RC_COPY_ADD,   /* a copied row meets one that is here as an insert does */
	RC_COPY_BULK,  /* likewise, and an empty leaf's indexes are built after its rows */
	RC_COPY_STAGE, /* into tables that will take the leaves' places: see stage.c */
	RC_COPY_LEVEL, /* a copied row replaces the one that is here */
} RcCopyKind;

/* The change at hand, and what it has met. */
typedef struct RcAttempt
{
	const RcChange *change;
	RcVersion version;
	bool forced;  /* it is to be applied, whatever the policy says */
	bool skipped; /* it is to be parked untried, whatever the limit is */

	bool conflicted;
	RcConflictKind kind;
	RcAction action;
	const char *error;
	List *local_rows;			/* RcLocalRow */
	bool identical;				/* an insert of the very row that is here */
	bool resolved;				/* what is being written is a resolver's row */
	bool moving;				/* to another partition */
	bool touched;				/* something has happened that refusing the change would have to undo */
	bool partly_written;		/* it lost, but its increments count, or some of its columns */
	bool declined;				/* a person has chosen the row that is here */
	const struct RcRow *counts; /* the values that the row's counters must get */

	/* What has been written last. The old row is in its leaf's "found". */
	struct RcLeaf *old_leaf;
	struct RcLeaf *new_leaf;
	TupleTableSlot *new_row;
	bool lifted; /* it will be written at the end of the copy: see lift.c */

	const char *stray_tenant; /* one that the source has, and should not */

	/* The parked row that it refers to, if any. */
	Oid parent_source_id;
	pg_uuid_t parent_key;
} RcAttempt;

typedef struct RcWriter
{
	const RcSubscription *subscription;
	RepOriginId origin;
	int encoding; /* the source's */

	/* Only writer.c sets these.  It draws their transitions. */
	RcXactKind xact_kind;
	RcWriteMode mode;
	RcCopyKind copy_kind;

	bool open;
	int64 transactions;		   /* begun so far */
	bool is_replaying;		   /* it applies the changes of tables that are still to be copied */
	XLogRecPtr snapshot_lsn;   /* of its copy */
	List *tables;			   /* the subscription's */
	MemoryContext context;	   /* reset at commit */
	MemoryContext row_context; /* reset after each change */
	List *targets;
	List *unindexed; /* OIDs of leaves whose indexes are still to be built */

	Oid role;	/* the owner that we are acting as, if any */
	Oid schema; /* and that of its table */
	RcRoleScope role_scope;

	List *batching; /* leaves with rows in their batch, or with postponed index entries */
	int batched_rows;
	Size batched_bytes;
	int batch_slots;
	MemoryContext postponed_context;
	bool has_postponed; /* in this transaction */

	List *deferred; /* trigger events that wait for the source transaction's end */

	List *references;		 /* foreign keys whose values are still to be checked: see reference.c */
	List *receipts;			 /* see received.c */
	Tuplestorestate *lifted; /* see lift.c */
	bool may_lift;

	/* See refusal.c. */
	HTAB *refusals;
	List *new_refusals;

	RcAttempt attempt;

	RcChangeId change;
	RcChangeId counted; /* conflicts up to here have been counted */
	List *tallies;		/* conflicts to count at commit */
	bool holding;		/* a conflict holds the stream, and the tallies are counted */
	RcLogBudget *log_budget;
	int64 parked;	  /* the subscription has no more parked changes than this */
	int64 collisions; /* conflicts, ever, that only a careful writer gets past */
} RcWriter;

extern RcWriter *rc_writer_create(const RcSubscription *subscription, RepOriginId origin, RcXactKind xact_kind);
extern void rc_writer_set_mode(RcWriter *writer, RcWriteMode mode);
extern void rc_writer_set_copy_kind(RcWriter *writer, RcCopyKind kind);
extern void rc_writer_check_clock(TimestampTz time);
extern void rc_writer_give_way(bool at_once);
extern void rc_writer_watch_timeouts(void);
extern bool rc_writer_take_timeout(void);
extern void rc_writer_limit_waits(int timeout_ms);
extern void rc_writer_require_commit(const RcWriter *writer, const char *reason);
extern void rc_writer_next_command(void);
extern void rc_writer_new_snapshot(void);
extern void rc_writer_switch_role(RcWriter *writer, Relation rel);
extern void rc_writer_drop_role(RcWriter *writer);

/* Is it writing a copy, and not a stream's changes? */
static inline bool
rc_writer_is_copying(const RcWriter *writer)
{
	return writer->copy_kind != RC_COPY_NONE;
}

/* Act as the table's owner from now on, unless we do already. */
static inline void
rc_writer_act_for(RcWriter *writer, Relation rel)
{
	if (unlikely(writer->role != rel->rd_rel->relowner || writer->schema != RelationGetNamespace(rel)))
		rc_writer_switch_role(writer, rel);
}

#endif /* RC_APPLY_WRITER_H */
