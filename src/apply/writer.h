/*-------------------------------------------------------------------------
 *
 * writer.h
 *	  The state of a local transaction that writes a source's rows.
 *
 * The stream and the copy both write through this. A target is a subscribed table,
 * and a leaf is a table that stores rows: the target itself, or one of its
 * partitions. Both stay open, with their executor state, until the commit.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_WRITER_H
#define RC_APPLY_WRITER_H

#include "access/heapam.h"
#include "executor/execPartition.h"
#include "nodes/execnodes.h"

#include "base/registry.h"
#include "base/session.h"
#include "catalog/policy.h"
#include "catalog/subscribed.h"
#include "conflict/counters.h"
#include "conflict/version.h"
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

/* How a source column gets into its target column. */
typedef struct RcColumnMap
{
	AttrNumber attnum; /* 0 if the value is not used */
	bool same_type;	   /* no input function is needed */
	Oid domain;		   /* to check, in that case */
	void *domain_cache;
	FmgrInfo input;
	Oid ioparam;
	int32 typmod;
	const char *conversion; /* a query from an older type's text to the present one's */
} RcColumnMap;

/* A row's values as the target's types, by source column. */
typedef struct RcRow
{
	Datum *values;
	bool *nulls;
	bool *given;
	Size bytes;
} RcRow;

typedef struct RcLeaf RcLeaf;

typedef struct RcTarget RcTarget;

/* A table of the source, from transaction to transaction. */
typedef struct RcFeed
{
	Oid id;
	RcSubscribedTable *subscribed; /* NULL if no manifest has listed it */
	RcTable *table;				   /* NULL until it is described */
	MemoryContext context;		   /* of the description */
	RcTarget *target;			   /* if it is open */
	MemoryContextCallback on_close;
	bool has_parked;
	int64 checked_in; /* the transaction in which that was found out */
} RcFeed;

struct RcTarget
{
	RcWriter *writer;
	RcFeed *feed;
	const RcSubscribedTable *subscribed;
	const RcTable *table;
	Relation rel;
	EState *estate;
	ResultRelInfo *info;
	TupleTableSlot *slot;

	RcColumnMap *columns;
	ExprState **defaults; /* by attribute, for those that the source does not send */
	bool volatile_defaults;
	AttrNumber scope_attnum;
	Datum scope_value;
	RcRow *key;
	RcRow *row;

	RcPolicies *policies;
	RcVersions *versions; /* if a policy compares times */
	List *counters;		  /* source columns, by index */

	List *leaves; /* those opened so far */
	RcLeaf *recent_leaf;

	/* For a partitioned target. */
	HTAB *leaf_index;
	ModifyTableState *routing_state;
	PartitionTupleRouting *routing;
	bool has_all_leaves;
	bool key_routes; /* a row's key settles its partition */
};

typedef struct RcLookup RcLookup;

struct RcLeaf
{
	RcTarget *target;
	Relation rel;
	Relation storage; /* where new rows go: "rel", or its stage */
	EState *estate;
	ResultRelInfo *info;
	EPQState epq;
	AttrMap *from_target; /* NULL if the two have one layout */
	AttrMap *to_target;
	TupleTableSlot *slot;  /* a row on its way in */
	TupleTableSlot *found; /* a stored row */
	RcLookup *lookup;
	struct RcRowMap *row_map; /* if lookups have no index, and have come to need one */
	bool was_empty;			  /* when a copy opened it */

	TriggerDesc *deferred_triggers;
	bool defers_user_triggers;

	bool may_batch;
	TupleDesc batch_desc;
	TupleTableSlot **batch;
	int batch_size;
	int batch_slots;
	BulkInsertState bulk;
};

/* writer.c */
extern RcWriter *rc_writer_create(const RcSubscription *subscription, RepOriginId origin);
extern void rc_writer_begin(RcWriter *writer, const pg_uuid_t *author);
extern void rc_writer_close_targets(RcWriter *writer);
extern void rc_writer_abandon_targets(RcWriter *writer);
extern void rc_writer_settle(RcWriter *writer);
extern void rc_writer_commit(RcWriter *writer, XLogRecPtr lsn, TimestampTz time);
extern void rc_writer_init_origin(void);
extern void rc_writer_forget_origin(void);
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

/* target.c */
extern Relation rc_target_open_table(const RcSubscribedTable *subscribed, LOCKMODE lock);
extern void rc_target_check_security(Relation rel);
extern RcTarget *rc_target_open(RcWriter *writer, RcFeed *feed);
extern void rc_target_close(RcTarget *target);
extern RcRow *rc_row_create(int ncolumns);
extern void rc_target_decode(RcTarget *target, const RcValue *values, RcRow *row);
extern TupleTableSlot *rc_target_form_row(RcTarget *target, const RcRow *row, bool defaults);

/* leaf.c */
extern EState *rc_executor_open(Relation rel, ResultRelInfo **info);
extern void rc_executor_close(EState *estate);
extern void rc_leaves_prepare(RcTarget *target);
extern void rc_leaves_close(RcTarget *target);
extern RcLeaf *rc_leaf_route(RcTarget *target, TupleTableSlot *target_row);
extern RcLeaf *rc_leaf_find(RcTarget *target, Oid relid);
extern List *rc_leaves_all(RcTarget *target);
extern TupleTableSlot *rc_leaf_convert(RcLeaf *leaf, TupleTableSlot *target_row);

/* A copy expects collisions wherever there are rows already. */
static inline bool
rc_leaf_is_careful(const RcLeaf *leaf)
{
	const RcWriter *writer = leaf->target->writer;

	return writer->careful || (writer->copying && !leaf->was_empty);
}

static inline AttrNumber
rc_leaf_attnum(const RcLeaf *leaf, AttrNumber target_attnum)
{
	if (leaf->to_target == NULL || target_attnum == InvalidAttrNumber)
		return target_attnum;
	return leaf->to_target->attnums[target_attnum - 1];
}

#endif /* RC_APPLY_WRITER_H */
