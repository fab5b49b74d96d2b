/*-------------------------------------------------------------------------
 *
 * leaf.c
 *	  The tables that store a target's rows, and the routing of rows to them.
 *
 * Each leaf has an executor state of its own, in which it is the only table. The
 * server's tuple routing only says which leaf a row belongs to. So a partition is
 * written like a plain table, however it was reached.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "apply/bounds.h"
#include "apply/checks.h"
#include "apply/leaf.h"
#include "apply/stage.h"
#include "apply/writer.h"
#include "catalog/known.h"
#include "publish/rule.h"

typedef struct LeafEntry
{
	Oid relid;
	RcLeaf *leaf;
} LeafEntry;

/*
 * Make an executor state for writing one table. Every column counts as updated, as the source
 * does not say which were.
 */
EState *
rc_executor_open(Relation rel, ResultRelInfo **info)
{
	EState *estate = CreateExecutorState();
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

	rc_init_range_table(estate, rel,
						bms_add_range(NULL, 1 - FirstLowInvalidHeapAttributeNumber,
									  RelationGetNumberOfAttributes(rel) -
										  FirstLowInvalidHeapAttributeNumber));
	*info = makeNode(ResultRelInfo);
	InitResultRelInfo(*info, rel, 1, NULL, 0);
	estate->es_opened_result_relations = list_make1(*info);
	MemoryContextSwitchTo(caller);
	return estate;
}

/* Release what rc_executor_open() made. The table itself stays open. */
void
rc_executor_close(EState *estate)
{
	ExecResetTupleTable(estate->es_tupleTable, false);
	ExecCloseResultRelations(estate);
	ExecCloseRangeTableRelations(estate);
	FreeExecutorState(estate);
}

/* Building indexes after the rows is faster, but nobody else may write meanwhile. */
static bool
can_defer_indexes(const RcLeaf *leaf)
{
	return leaf->target->writer->copy_kind == RC_COPY_BULK && leaf->may_batch && leaf->was_empty &&
		   ConditionalLockRelation(leaf->rel, ShareRowExclusiveLock) &&
		   RelationGetNumberOfBlocks(leaf->rel) == 0;
}

static void
open_indexes(RcLeaf *leaf)
{
	RcWriter *writer = leaf->target->writer;

	if (can_defer_indexes(leaf))
	{
		MemoryContext caller = MemoryContextSwitchTo(writer->context);

		writer->unindexed = lappend_oid(writer->unindexed, RelationGetRelid(leaf->rel));
		MemoryContextSwitchTo(caller);
	}
	else
		ExecOpenIndices(leaf->info, false);
}

static void
require_plain_table(Relation rel)
{
	if (rel->rd_rel->relkind != RELKIND_RELATION || !RelationIsPermanent(rel))
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot replicate into \"%s\", which is a foreign or unlogged table",
					   RelationGetRelationName(rel)),
				errhint("Replace it with an ordinary table."));
}

static bool
fires_on_replica(const Trigger *trigger)
{
	return TRIGGER_FOR_ROW(trigger->tgtype) && (trigger->tgenabled == TRIGGER_FIRES_ON_REPLICA ||
												trigger->tgenabled == TRIGGER_FIRES_ALWAYS);
}

/* The writer keeps the entries itself. A fleet's rows are never this node's own edits. */
static bool
is_done_by_writer(const RcLeaf *leaf, const Trigger *trigger)
{
	if (strcmp(trigger->tgname, RC_VERSION_TRIGGER) == 0)
		return rc_target_has_versions(leaf->target) || leaf->target->is_late;
	if (strcmp(trigger->tgname, RC_TENANT_TRIGGER) == 0)
		return true;
	return rc_is_edit_trigger(trigger->tgname) && leaf->target->writer->subscription->in_fleet;
}

/* Will the source tell us what has become of that table's rows, or are they none of our business? */
static bool
is_left_to_source(const RcWriter *writer, Oid child)
{
	List *lineage = lappend_oid(get_rel_relispartition(child) ? get_partition_ancestors(child) : NIL, child);
	ListCell *cell;

	foreach(cell, lineage)
	{
		const RcSubscribedTable *table = rc_table_with_target(writer->tables, lfirst_oid(cell));

		if (!writer->subscription->in_fleet && (table != NULL || rc_catalog_mentions("followed_table", lfirst_oid(cell))))
			return true;
		if (table != NULL && table->published && table->replicates_deletes && !table->heard && !writer->subscription->from_worker)
			return true;
	}
	return false;
}

/* Only a fleet refuses a change for the sake of a key, and only where that is valid and the change can be parked. */
static bool
is_wanted_action(const RcWriter *writer, const Trigger *trigger)
{
	bool refuses = trigger->tgfoid == F_RI_FKEY_NOACTION_DEL || trigger->tgfoid == F_RI_FKEY_NOACTION_UPD ||
				   trigger->tgfoid == F_RI_FKEY_RESTRICT_DEL || trigger->tgfoid == F_RI_FKEY_RESTRICT_UPD;
	HeapTuple constraint;
	bool is_valid;

	if (RI_FKey_trigger_type(trigger->tgfoid) != RI_TRIGGER_PK || trigger->tgenabled != TRIGGER_FIRES_ON_ORIGIN ||
		is_left_to_source(writer, trigger->tgconstrrelid))
		return false;
	if (!refuses)
		return true;
	constraint = SearchSysCache1(CONSTROID, ObjectIdGetDatum(trigger->tgconstraint));
	is_valid = ((Form_pg_constraint) GETSTRUCT(constraint))->convalidated;
	ReleaseSysCache(constraint);
	return is_valid && writer->subscription->in_fleet && !rc_writer_is_copying(writer);
}

static void
find_actions(RcLeaf *leaf)
{
	TriggerDesc *actions = CopyTriggerDesc(leaf->info->ri_TrigDesc);

	for (int i = 0; actions != NULL && i < actions->numtriggers; i++)
	{
		Trigger *trigger = &actions->triggers[i];
		bool is_wanted = is_wanted_action(leaf->target->writer, trigger);

		trigger->tgenabled = is_wanted ? TRIGGER_FIRES_ALWAYS : TRIGGER_DISABLED;
		trigger->tgdeferrable = trigger->tginitdeferred = false;
		if (!is_wanted)
			continue;
		fmgr_info(trigger->tgfoid, &leaf->info->ri_TrigFunctions[i]);
		leaf->action_triggers = actions;
	}
}

/* Split the leaf's triggers into immediate and deferred ones: see deferred.c. A half with nothing to fire becomes NULL. */
static void
split_triggers(RcLeaf *leaf)
{
	TriggerDesc *immediate = leaf->info->ri_TrigDesc;
	TriggerDesc *deferred = CopyTriggerDesc(immediate);

	leaf->info->ri_TrigDesc = NULL;
	for (int i = 0; deferred != NULL && i < deferred->numtriggers; i++)
	{
		Trigger *trigger = &deferred->triggers[i];
		bool is_recheck = trigger->tgfoid == F_UNIQUE_KEY_RECHECK;

		if (is_done_by_writer(leaf, trigger))
			immediate->triggers[i].tgenabled = trigger->tgenabled = TRIGGER_DISABLED;

		/* Looked up on first use, it would live in one row's memory. */
		if (is_recheck || fires_on_replica(trigger))
			fmgr_info(trigger->tgfoid, &leaf->info->ri_TrigFunctions[i]);

		if (is_recheck || (fires_on_replica(trigger) && trigger->tginitdeferred))
		{
			immediate->triggers[i].tgenabled = TRIGGER_DISABLED;
			trigger->tgenabled = TRIGGER_FIRES_ALWAYS;
			trigger->tgdeferrable = trigger->tginitdeferred = false;
			leaf->deferred_triggers = deferred;
			leaf->defers_user_triggers |= !is_recheck;
			continue;
		}

		if (fires_on_replica(trigger))
			leaf->info->ri_TrigDesc = immediate;
		trigger->tgenabled = TRIGGER_DISABLED;
	}
}

static RcLeaf *
open_leaf(RcTarget *target, Oid relid)
{
	MemoryContext caller = MemoryContextSwitchTo(target->estate->es_query_cxt);
	RcLeaf *leaf = palloc0(sizeof(RcLeaf));
	TupleDesc target_desc = RelationGetDescr(target->rel);
	TupleConversionMap *map;

	leaf->target = target;
	leaf->rel = table_open(relid, RowExclusiveLock);
	require_plain_table(leaf->rel);
	leaf->storage = target->writer->copy_kind == RC_COPY_STAGE ? rc_stage_open(leaf->rel) : leaf->rel;
	rc_writer_act_for(target->writer, leaf->rel);

	leaf->estate = rc_executor_open(leaf->rel, &leaf->info);
	rc_epq_init(&leaf->epq, leaf->estate);
	leaf->slot = ExecInitExtraTupleSlot(leaf->estate, RelationGetDescr(leaf->rel), &TTSOpsVirtual);
	leaf->found = table_slot_create(leaf->rel, &leaf->estate->es_tupleTable);

	map = leaf->rel == target->rel ? NULL
								   : convert_tuples_by_name(target_desc, RelationGetDescr(leaf->rel));
	if (map != NULL)
	{
		leaf->from_target = map->attrMap;
		leaf->to_target = convert_tuples_by_name(RelationGetDescr(leaf->rel), target_desc)->attrMap;
	}

	rc_checks_prepare(target, leaf->info, leaf->estate);
	find_actions(leaf);
	split_triggers(leaf);
	leaf->may_batch = leaf->info->ri_TrigDesc == NULL && !leaf->defers_user_triggers &&
					  !target->volatile_defaults && target->late_tracked == NULL &&
					  !(rc_target_has_versions(target) && rc_writer_is_copying(target->writer));
	if (rc_writer_is_copying(target->writer))
	{
		leaf->was_empty = target->writer->copy_kind == RC_COPY_STAGE || RelationGetNumberOfBlocks(leaf->rel) == 0;
		leaf->bulk = GetBulkInsertState();
	}
	if (target->writer->copy_kind != RC_COPY_STAGE)
		open_indexes(leaf);

	target->leaves = lappend(target->leaves, leaf);
	MemoryContextSwitchTo(caller);
	return leaf;
}

/* Return the target's leaf with that OID, opening it if need be. A plain table has only one. */
RcLeaf *
rc_leaf_find(RcTarget *target, Oid relid)
{
	LeafEntry *entry;
	bool found;

	if (target->routing == NULL)
		return target->recent_leaf;

	entry = hash_search(target->leaf_index, &relid, HASH_ENTER, &found);
	if (!found)
		entry->leaf = open_leaf(target, relid);
	return entry->leaf;
}

/* Open a plain target's only leaf, or set up tuple routing for a partitioned one. */
void
rc_leaves_prepare(RcTarget *target)
{
	HASHCTL control = {
		.keysize = sizeof(Oid),
		.entrysize = sizeof(LeafEntry),
		.hcxt = target->estate->es_query_cxt,
	};

	if (target->rel->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
	{
		target->recent_leaf = open_leaf(target, RelationGetRelid(target->rel));
		target->has_all_leaves = true;
		return;
	}

	target->leaf_index =
		hash_create("repcoord leaves", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	target->routing_state = makeNode(ModifyTableState);
	target->routing_state->ps.state = target->estate;
	target->routing_state->operation = CMD_INSERT;
	target->routing_state->mt_nrels = 1;
	target->routing_state->resultRelInfo = target->info;
	target->routing_state->rootResultRelInfo = target->info;
	target->routing = ExecSetupPartitionTupleRouting(target->estate, target->rel);
}

/* Close a target's leaves and its tuple routing. Their scans and batches must be gone. */
void
rc_leaves_close(RcTarget *target)
{
	ListCell *cell;

	foreach(cell, target->leaves)
	{
		RcLeaf *leaf = lfirst(cell);

		if (leaf->bulk != NULL)
		{
			FreeBulkInsertState(leaf->bulk);
			table_finish_bulk_insert(leaf->storage, 0);
		}
		EvalPlanQualEnd(&leaf->epq);
		rc_executor_close(leaf->estate);
		if (leaf->storage != leaf->rel)
			table_close(leaf->storage, NoLock);
		table_close(leaf->rel, NoLock);
	}
	if (target->routing != NULL)
		ExecCleanupTupleRouting(target->routing_state, target->routing);
}

/* Return the leaf for a row of the target's layout. It is an error if there is none. */
RcLeaf *
rc_leaf_route(RcTarget *target, TupleTableSlot *target_row)
{
	Relation rel;

	if (target->routing == NULL)
		return target->recent_leaf;

	rc_writer_act_for(target->writer, target->rel);
	rel = ExecFindPartition(target->routing_state, target->info, target->routing, target_row,
							target->estate)
			  ->ri_RelationDesc;
	if (target->recent_leaf == NULL || target->recent_leaf->rel != rel)
		target->recent_leaf = rc_leaf_find(target, RelationGetRelid(rel));
	return target->recent_leaf;
}

/* Return the leaf in which a row of the target's layout would be, or NULL if there is none. */
RcLeaf *
rc_leaf_locate(RcTarget *target, TupleTableSlot *target_row)
{
	Oid relid;

	if (target->routing == NULL)
		return target->recent_leaf;
	relid = rc_bounds_find_leaf(target, target_row);
	return OidIsValid(relid) ? rc_leaf_find(target, relid) : NULL;
}

/*
 * Open and return all of a target's leaves. Foreign partitions are left out, as no row of ours
 * can be in one.
 */
List *
rc_leaves_all(RcTarget *target)
{
	ListCell *cell;

	if (target->has_all_leaves)
		return target->leaves;

	foreach(cell, find_all_inheritors(RelationGetRelid(target->rel), RowExclusiveLock, NULL))
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_RELATION)
			rc_leaf_find(target, lfirst_oid(cell));
	}
	target->has_all_leaves = true;
	return target->leaves;
}

/* Return a row of the target's layout in that of the leaf, which may be the same slot. */
TupleTableSlot *
rc_leaf_convert(RcLeaf *leaf, TupleTableSlot *target_row)
{
	if (leaf->from_target == NULL)
		return target_row;
	return execute_attr_map_slot(leaf->from_target, target_row, leaf->slot);
}
