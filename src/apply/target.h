/*-------------------------------------------------------------------------
 *
 * target.h
 *	  A subscribed table: how the source's columns and values become its own.
 *
 * A target is a subscribed table, and a leaf is a table that stores rows: the target itself,
 * or one of its partitions.  Both stay open, with their executor state, until the commit.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_TARGET_H
#define RC_APPLY_TARGET_H

#include "executor/execPartition.h"
#include "nodes/execnodes.h"

#include "apply/domain.h"
#include "apply/remote_rel.h"
#include "apply/writer.h"
#include "conflict/version.h"

/* How a source column gets into its target column. */
typedef struct RcColumnMap
{
	AttrNumber attnum; /* 0 if the value is not used */
	bool same_type;	   /* no input function is needed */
	RcDomain *domain;  /* if the column has one */
	FmgrInfo input;	   /* of the type under that */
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

typedef struct RcTarget
{
	RcWriter *writer;
	RcRemoteRel *remote;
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
	RcTracked *tracked;			   /* if this source's changes go by its entries */
	List *cleared;				   /* RcCleared */
	int leaves_entered;			   /* when those were read */
	bool relays;				   /* it has subscribers besides this source */
	List *counters;				   /* source columns, by index */
	struct RcTenantCache *tenants; /* on a worker: see tenant.c */

	bool has_lost_key; /* the hub has since dropped a column of the key that its changes have */

	/* If its changes are late: see late.c. */
	bool is_late;
	RcTracked *late_tracked; /* in place of "tracked" */
	bool has_sent_gap;

	List *leaves; /* those opened so far */
	struct RcLeaf *recent_leaf;

	/* For a partitioned target. */
	HTAB *leaf_index;
	ModifyTableState *routing_state;
	PartitionTupleRouting *routing;
	struct RcLevel *top_level; /* see bounds.c */
	bool has_all_leaves;
	bool key_routes; /* a row's key settles its partition */
} RcTarget;

extern Relation rc_target_open_table(const RcSubscribedTable *subscribed, LOCKMODE lock);
extern void rc_target_read_cleared(RcTarget *target);
extern RcRow *rc_row_create(int ncolumns);
extern RcRow *rc_row_overlay(const RcTarget *target, const RcRow *below, const RcRow *above);
extern int rc_target_column(const RcTarget *target, const char *name);
extern void rc_target_decode(RcTarget *target, const RcValue *values, RcRow *row);
extern TupleTableSlot *rc_target_form_row(RcTarget *target, const RcRow *row, bool defaults);

/* Does a policy of the table compare times? */
static inline bool
rc_target_has_versions(const RcTarget *target)
{
	return target->tracked != NULL && target->tracked->kind == RC_TRACK_VERSIONS;
}

/* Has the source of this copy purged entries that we lack, as we have gone back or been away? */
static inline bool
rc_target_is_outdated(const RcTarget *target)
{
	return target->remote->has_horizon && target->remote->horizon.settled_at > target->remote->seen;
}

#endif /* RC_APPLY_TARGET_H */
