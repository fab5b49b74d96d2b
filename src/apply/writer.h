/*-------------------------------------------------------------------------
 *
 * writer.h
 *	  What every write of a source's rows goes by: its modes, its role and its snapshot.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_WRITER_H
#define RC_APPLY_WRITER_H

#include "utils/rel.h"

#include "base/registry.h"
#include "base/session.h"
#include "catalog/policy.h"
#include "catalog/subscription.h"
#include "conflict/winner.h"
#include "wire/message.h"

/* The change at hand, and what it has met. */
typedef struct RcAttempt
{
	const RcChange *change;
	RcVersion version;
	bool forced; /* it is to be applied, whatever the policy says */

	bool conflicted;
	RcConflictKind kind;
	RcAction action;
	const char *error;
	List *local_rows;	 /* RcLocalRow */
	bool identical;		 /* an insert of the very row that is here */
	bool resolved;		 /* what is being written is a resolver's row */
	bool moving;		 /* to another partition */
	bool touched;		 /* something has happened that refusing the change would have to undo */
	bool partly_written; /* it lost, but its increments count */
} RcAttempt;

typedef struct RcWriter
{
	const RcSubscription *subscription;
	RepOriginId origin;
	int encoding; /* the source's */

	bool careful;	   /* look for collisions before writing, and batch nothing */
	bool guarded;	   /* give each change a subtransaction */
	bool lacks_origin; /* another process has it, so notes stand in */
	bool skipping;	   /* park every change */
	bool by_hand;	   /* in a user's transaction */
	bool tentative;	   /* the source has yet to commit, and may not */
	bool copying;
	bool staging;			/* into tables that will take the leaves' places: see stage.c */
	bool leveling;			/* a copied row replaces the one that is here */
	bool may_defer_indexes; /* on an empty leaf */

	bool open;
	int64 transactions;		   /* begun so far */
	bool compares_times;	   /* this one has a table that does, so its commit time matters */
	MemoryContext context;	   /* reset at commit */
	MemoryContext row_context; /* reset after each change */
	List *targets;
	List *unindexed; /* OIDs of leaves whose indexes are still to be built */

	Oid role; /* the owner that we are acting as, if any */
	RcRoleScope role_scope;

	List *batching; /* leaves with rows in their batch */
	int batched_rows;
	Size batched_bytes;
	int batch_slots;

	List *deferred; /* trigger events that wait for the source transaction's end */

	RcAttempt attempt;
	RcChangeId change;
	RcChangeId counted; /* conflicts up to here have been counted */
	List *tallies;		/* conflicts to count at commit */
	bool holding;		/* a conflict holds the stream, and the tallies are counted */
	RcLogBudget *log_budget;
	int64 parked;	  /* the subscription has no more parked changes than this */
	int64 collisions; /* conflicts, ever, that only a careful writer gets past */
} RcWriter;

extern RcWriter *rc_writer_create(const RcSubscription *subscription, RepOriginId origin);
extern void rc_writer_await_clock(TimestampTz time);
extern void rc_writer_require_commit(const RcWriter *writer, const char *reason);
extern void rc_writer_next_command(void);
extern void rc_writer_new_snapshot(void);
extern void rc_writer_switch_role(RcWriter *writer, Relation rel);
extern void rc_writer_drop_role(RcWriter *writer);

static inline void
rc_writer_act_for(RcWriter *writer, Relation rel)
{
	if (unlikely(writer->role != rel->rd_rel->relowner))
		rc_writer_switch_role(writer, rel);
}

#endif /* RC_APPLY_WRITER_H */
