/*-------------------------------------------------------------------------
 *
 * conflict.c
 *	  Detecting conflicts, and deciding them by a table's policy.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/commit_ts.h"
#include "access/xact.h"

#include "apply/conflict.h"
#include "apply/json.h"
#include "apply/writer.h"
#include "catalog/note.h"
#include "conflict/version.h"
#include "conflict/winner.h"

/*
 * Search the leaf's unique indexes for rows that "row" would collide with. "self" is the
 * version that it replaces, or NULL.
 */
RcCollision
rc_conflict_find_collision(RcLeaf *leaf, TupleTableSlot *row, ItemPointer self)
{
	RcCollision collision = {0};
	ItemPointerData none;

	ItemPointerSetInvalid(&none);
	for (int i = 0; i < leaf->info->ri_NumIndices && collision.rows < 2; i++)
	{
		Relation index = leaf->info->ri_IndexRelationDescs[i];
		IndexInfo *info = leaf->info->ri_IndexRelationInfo[i];
		ItemPointerData tid;

		if (!info->ii_Unique || !info->ii_ReadyForInserts || !index->rd_index->indimmediate)
			continue;

		/* A key WITHOUT OVERLAPS is checked with its exclusion operators. */
		if (info->ii_UniqueOps == NULL && info->ii_ExclusionOps == NULL)
		{
			MemoryContext caller = MemoryContextSwitchTo(leaf->estate->es_query_cxt);

			BuildSpeculativeIndexInfo(index, info);
			MemoryContextSwitchTo(caller);
		}

		if (!rc_index_collides(leaf->info, row, leaf->estate, RelationGetRelid(index),
							   self != NULL ? self : &none, &tid))
			continue;
		if (collision.rows == 0)
			collision = (RcCollision){1, tid, index};
		else if (!ItemPointerEquals(&tid, &collision.tid))
			collision.rows++;
	}
	return collision;
}

/* Who wrote leaf->found, and when. Returns false if that is not known any more. */
static bool
found_written(RcLeaf *leaf, RepOriginId *origin, TimestampTz *time)
{
	TransactionId xmin = rc_row_xmin(leaf->found);

	*origin = leaf->target->writer->origin;
	*time = 0;
	return TransactionIdIsCurrentTransactionId(xmin) ||
		   (track_commit_timestamp && TransactionIdGetCommitTsData(xmin, time, origin));
}

/* Has anyone but this subscription written leaf->found since the table's copy? */
bool
rc_conflict_origin_differs(RcLeaf *leaf)
{
	const RcTarget *target = leaf->target;
	RepOriginId origin;
	TimestampTz time;

	return found_written(leaf, &origin, &time) && origin != target->writer->origin &&
		   time > target->subscribed->synced_at &&
		   !rc_xid_is_neutral(RelationGetRelid(target->rel), rc_row_xmin(leaf->found));
}

/* Has another written leaf->found after that time? */
bool
rc_conflict_is_later(RcLeaf *leaf, TimestampTz than)
{
	RepOriginId origin;
	TimestampTz time;

	return rc_conflict_origin_differs(leaf) && found_written(leaf, &origin, &time) && time > than;
}

/* Is this subscription known to have been the last to write leaf->found? */
bool
rc_conflict_row_is_ours(RcLeaf *leaf)
{
	Oid relid = RelationGetRelid(leaf->target->rel);
	TransactionId xmin = rc_row_xmin(leaf->found);
	RepOriginId origin;
	TimestampTz time;

	/* A rewrite that we replayed gave our origin to everyone's rows. */
	if (rc_xid_is_neutral(relid, xmin))
		return rc_xid_is_copy(relid, xmin, &leaf->target->writer->subscription->id);
	return found_written(leaf, &origin, &time) && origin == leaf->target->writer->origin;
}

/* Put leaf->found on the record of the current change's conflict. */
RcLocalRow *
rc_conflict_keep_found(RcLeaf *leaf)
{
	RcAttempt *attempt = &leaf->target->writer->attempt;
	RcLocalRow *local = palloc(sizeof(RcLocalRow));
	RepOriginId origin;

	rc_writer_act_for(leaf->target->writer, leaf->rel);
	local->row = rc_json_of_row(leaf->found);
	if (rc_target_has_versions(leaf->target))
	{
		RcEntry entry = rc_entry_read(leaf->target->tracked, leaf->found);

		local->time = rc_version_of_row(leaf->target->tracked, &entry, leaf->found).time;
	}
	else if (!found_written(leaf, &origin, &local->time))
		local->time = 0;
	attempt->local_rows = lappend(attempt->local_rows, local);
	return local;
}

/*
 * Decide a conflict by the table's policy, and note it in the writer's attempt. A change has
 * at most one conflict: the last that it met.
 */
RcAction
rc_conflict_decide(RcTarget *target, RcConflictKind kind, RcOrder order, bool whole)
{
	RcAttempt *attempt = &target->writer->attempt;

	attempt->conflicted = true;
	attempt->kind = kind;
	attempt->action = rc_decide(attempt->forced ? RC_POLICY_APPLY_REMOTE : target->policies->by_kind[kind],
								kind, order, whole);
	return attempt->action;
}

/* Note in the writer's attempt that something other than a row refuses the change. */
void
rc_conflict_refuse(RcWriter *writer, const RcPolicies *policies, const char *error)
{
	RcAttempt *attempt = &writer->attempt;

	attempt->conflicted = true;
	attempt->kind = RC_APPLY_ERROR;
	attempt->action = rc_decide(attempt->forced ? RC_POLICY_PARK : policies->by_kind[RC_APPLY_ERROR], RC_APPLY_ERROR, RC_UNORDERED, true);
	attempt->error = error;
	attempt->local_rows = NIL;
	attempt->identical = attempt->partly_written = false;
}

/* Has another subscription written leaf->found, as far as is known? */
bool
rc_conflict_row_is_anothers(RcLeaf *leaf)
{
	RepOriginId origin;
	TimestampTz time;

	if (rc_xid_is_neutral(RelationGetRelid(leaf->target->rel), rc_row_xmin(leaf->found)))
		return !rc_conflict_row_is_ours(leaf) && rc_xid_has_source(RelationGetRelid(leaf->target->rel), rc_row_xmin(leaf->found));
	return found_written(leaf, &origin, &time) && origin != InvalidRepOriginId && origin != leaf->target->writer->origin;
}
