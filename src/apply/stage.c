/*-------------------------------------------------------------------------
 *
 * stage.c
 *	  Letting several processes fill one empty table, all or nothing.
 *
 * Processes cannot share a transaction that writes. So each leaf gets a stage: a table of its
 * layout with no indexes, as a rewrite would make. Each process checks its rows against the
 * leaf, puts them into the stage, and commits. One last transaction then gives each leaf its
 * stage's files and builds the indexes. Until that commits, the table is untouched.
 *
 * Decoding passes over a stage's rows, so this is only for a table that nothing reads that
 * way. repcoord.can_stage() decides.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "access/toast_internals.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "commands/cluster.h"
#include "commands/tablecmds.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "apply/stage.h"
#include "base/compat.h"

static char *
stage_name(Oid leaf)
{
	return psprintf("repcoord_stage_%u", leaf);
}

static List *
lock_leaves(Oid target, LOCKMODE lock)
{
	List *leaves = NIL;
	ListCell *cell;

	table_close(table_open(target, lock), NoLock);
	if (get_rel_relkind(target) != RELKIND_PARTITIONED_TABLE)
		return list_make1_oid(target);
	foreach(cell, find_all_inheritors(target, lock, NULL))
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_RELATION)
			leaves = lappend_oid(leaves, lfirst_oid(cell));
	}
	return leaves;
}

/*
 * Unlike a rewrite's table, a stage is committed. Beside its leaf, pg_dump and whatever acts
 * on a whole schema would take it for a user's table, and its name would keep the next
 * rewrite from starting.
 */
static void
set_aside(Oid stage_id, Oid leaf)
{
	Relation stage = table_open(stage_id, AccessExclusiveLock);

	AlterTableNamespaceInternal(stage, RelationGetNamespace(stage), PG_CATALOG_NAMESPACE, new_object_addresses());
	table_close(stage, NoLock);
	CommandCounterIncrement();
	RenameRelationInternal(stage_id, stage_name(leaf), true, false);
}

/* Create an empty stage for each leaf of a table. It is dropped if its leaf is. */
void
rc_stages_create(Oid target)
{
	ListCell *cell;

	foreach(cell, lock_leaves(target, ShareUpdateExclusiveLock))
	{
		Relation leaf = table_open(lfirst_oid(cell), NoLock);
		Oid stage = make_new_heap(RelationGetRelid(leaf), leaf->rd_rel->reltablespace, leaf->rd_rel->relam,
								  RELPERSISTENCE_PERMANENT, ShareUpdateExclusiveLock);
		ObjectAddress depender = {RelationRelationId, stage, 0};
		ObjectAddress referenced = {RelationRelationId, RelationGetRelid(leaf), 0};

		set_aside(stage, RelationGetRelid(leaf));
		recordDependencyOn(&depender, &referenced, DEPENDENCY_AUTO);
		table_close(leaf, NoLock);
		CommandCounterIncrement();
	}
}

/* Lock a table and its leaves against DDL, for as long as their stages are filled. */
void
rc_stages_lock(Oid target)
{
	(void) lock_leaves(target, ShareUpdateExclusiveLock);
}

static bool
has_same_layout(TupleDesc a, TupleDesc b)
{
	bool same = a->natts == b->natts;

	for (int i = 0; same && i < a->natts; i++)
		same = TupleDescAttr(a, i)->atttypid == TupleDescAttr(b, i)->atttypid;
	return same;
}

RC_NORETURN static void
report_change(Relation leaf)
{
	ereport(ERROR,
			errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("table \"%s\" was changed here during its copy", RelationGetRelationName(leaf)));
}

/* Open a leaf's stage for writing. It is an error if it has none that still fits. */
Relation
rc_stage_open(Relation leaf)
{
	Oid relid = get_relname_relid(stage_name(RelationGetRelid(leaf)), PG_CATALOG_NAMESPACE);
	Relation stage = OidIsValid(relid) ? table_open(relid, RowExclusiveLock) : NULL;

	if (stage == NULL || stage->rd_rel->relrewrite != RelationGetRelid(leaf) ||
		!has_same_layout(RelationGetDescr(stage), RelationGetDescr(leaf)))
		report_change(leaf);
	return stage;
}

static void
lock_with_toast(Relation rel)
{
	Oid toast = rel->rd_rel->reltoastrelid;

	LockRelation(rel, AccessExclusiveLock);
	if (OidIsValid(toast))
	{
		LockRelationOid(toast, AccessExclusiveLock);
		LockRelationOid(toast_get_valid_index(toast, AccessExclusiveLock), AccessExclusiveLock);
	}
}

/* Give each leaf its stage's files, build its indexes, and drop the stage. */
void
rc_stages_swap_in(Oid target)
{
	ListCell *cell;

	foreach(cell, lock_leaves(target, AccessExclusiveLock))
	{
		Relation leaf = table_open(lfirst_oid(cell), NoLock);
		Relation stage = rc_stage_open(leaf);
		Oid stage_id = RelationGetRelid(stage);
		TransactionId frozen_xid = stage->rd_rel->relfrozenxid;
		MultiXactId min_multi = stage->rd_rel->relminmxid;

		if (RelationGetNumberOfBlocks(leaf) > 0)
			report_change(leaf);
		lock_with_toast(leaf);
		lock_with_toast(stage);
		table_close(stage, NoLock);
		table_close(leaf, NoLock);
		finish_heap_swap(lfirst_oid(cell), stage_id, false, false, true, true, frozen_xid, min_multi,
						 RELPERSISTENCE_PERMANENT);
		CommandCounterIncrement();
	}
}
