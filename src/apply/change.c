/*-------------------------------------------------------------------------
 *
 * change.c
 *	  Applying one insert, update or delete to an open target.
 *
 * 	change   what is here under its key   conflict
 * 	insert   a row                        insert_exists
 * 	update   a row that others wrote      update_origin_differs
 * 	delete   a row that others wrote      delete_origin_differs
 * 	update   no row                       update_missing
 * 	delete   no row                       delete_missing
 *
 * modify.c finds the rows that are in the way under other keys. What a conflict came
 * to is left in the writer's attempt, for attempt.c to record.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "miscadmin.h"

#include "apply/change.h"
#include "apply/conflict.h"
#include "apply/heap.h"
#include "apply/increment.h"
#include "apply/json.h"
#include "apply/leaf.h"
#include "apply/lookup.h"
#include "apply/modify.h"
#include "apply/writer.h"
#include "base/query.h"
#include "catalog/note.h"
#include "conflict/version.h"
#include "conflict/winner.h"

/* A decoded change. An insert is its own key, and a delete has no row. */
typedef struct Change
{
	RcTarget *target;
	RcAttempt *attempt;
	RcMessageType type;
	const RcRow *key;
	const RcRow *old; /* the whole row before, if the source sends that */
	RcRow *row;
} Change;

static bool
is_whole(const Change *change)
{
	for (int i = 0; change->row != NULL && i < change->target->table->ncolumns; i++)
	{
		if (change->target->columns[i].attnum != 0 && !change->row->given[i])
			return false;
	}
	return true;
}

static pg_uuid_t
version_key(RcTarget *target, const RcRow *row)
{
	return rc_versions_key(target->versions, rc_target_form_row(target, row, false));
}

/* Record that the change has been written. A changed key leaves a tombstone. */
static void
store_version(const Change *change, const RcVersion *version, bool row_exists)
{
	RcVersions *versions = change->target->versions;
	pg_uuid_t old_key = version_key(change->target, change->key);
	pg_uuid_t new_key = change->row != NULL ? version_key(change->target, change->row) : old_key;

	if (!rc_uuid_equal(&old_key, &new_key) || !row_exists)
		rc_version_store(versions, &old_key, version, true);
	if (row_exists)
		rc_version_store(versions, &new_key, version, false);
	rc_writer_next_command();
}

/* A copy of a row that came from a third node may just be out of date. */
static bool
is_stale_copy(const Change *change, RcOrder order)
{
	const RcWriter *writer = change->target->writer;

	return rc_writer_is_copying(writer) && order == RC_REMOTE_EARLIER &&
		   !rc_uuid_equal(&change->attempt->version.author, &writer->subscription->source_uuid);
}

static RcOutcome
write_found(const Change *change, RcLeaf *leaf)
{
	if (change->row == NULL)
		return rc_modify_delete(leaf);
	if (change->old != NULL && change->target->counters != NIL)
		return rc_modify_update(leaf, rc_increments_merge(leaf, change->old, change->row, true));
	return rc_modify_update(leaf, change->row);
}

/* A losing update's increments count all the same. The row keeps its version. */
static RcOutcome
keep_found(const Change *change, RcLeaf *leaf, const RcVersion *local)
{
	Change increments = *change;
	RcOutcome outcome;

	if (change->type != RC_MSG_UPDATE || change->old == NULL || change->target->counters == NIL)
		return RC_NOT_WRITTEN;
	increments.row = rc_increments_merge(leaf, change->old, change->row, false);
	if (increments.row == NULL)
		return RC_NOT_WRITTEN;

	outcome = rc_modify_update(leaf, increments.row);
	change->attempt->partly_written = outcome == RC_WRITTEN;
	increments.row = NULL;
	if (outcome == RC_WRITTEN && change->target->versions != NULL)
		store_version(&increments, local, true);
	return outcome == RC_AGAIN ? RC_AGAIN : RC_NOT_WRITTEN;
}

/* Did the change's author not know the row as it is here? */
static bool
is_concurrent(const Change *change, RcLeaf *leaf, const RcVersion *local)
{
	const RcTarget *target = change->target;

	if (change->type == RC_MSG_INSERT && target->writer->copy_kind != RC_COPY_LEVEL)
		return true;
	if (target->versions != NULL ? local->time == 0 || rc_uuid_equal(&local->author,
																	 &change->attempt->version.author)
								 : !rc_conflict_origin_differs(leaf))
		return false;
	return change->old == NULL || !rc_found_equals(leaf, change->old);
}

static RcConflictKind
kind_for_found(const Change *change)
{
	if (change->type == RC_MSG_DELETE)
		return RC_DELETE_ORIGIN_DIFFERS;
	return change->type == RC_MSG_UPDATE || change->target->writer->copy_kind == RC_COPY_LEVEL
			   ? RC_UPDATE_ORIGIN_DIFFERS
			   : RC_INSERT_EXISTS;
}

static RcOutcome
decide_found(const Change *change, RcLeaf *leaf, RcOrder order, const RcVersion *local)
{
	RcTarget *target = change->target;
	RcConflictKind kind = kind_for_found(change);
	RcLocalRow *local_row;

	if (!rc_heap_lock(leaf))
		return RC_AGAIN;

	local_row = rc_conflict_keep_found(leaf);
	if (change->type == RC_MSG_UPDATE && change->old == NULL && target->counters != NIL &&
		!change->attempt->forced)
		ereport(ERROR,
				errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("the update does not say by how much it changed the table's counter columns"),
				errhint("Call repcoord.set_counter_column() on the source too."));

	switch (rc_conflict_decide(target, kind, order, true))
	{
		case RC_ACTION_APPLY:
			return write_found(change, leaf);
		case RC_ACTION_KEEP:
			return keep_found(change, leaf, local);
		case RC_ACTION_RESOLVE:
			return rc_modify_resolve(leaf, kind, local_row->row);
		default:
			return RC_NOT_WRITTEN;
	}
}

/* The source may have lost the change that gave the row its values. */
static RcOutcome
overwrite_on_record(const Change *change, RcLeaf *leaf)
{
	if (!rc_heap_lock(leaf))
		return RC_AGAIN;
	rc_conflict_keep_found(leaf);
	change->attempt->conflicted = true;
	change->attempt->kind = RC_UPDATE_ORIGIN_DIFFERS;
	change->attempt->action = RC_ACTION_APPLY;
	return write_found(change, leaf);
}

static RcOutcome
meet_row(const Change *change, RcLeaf *leaf)
{
	RcTarget *target = change->target;
	RcAttempt *attempt = change->attempt;
	RcVersion local = {0};
	RcOrder order = RC_REMOTE_LATER;
	bool loses_by_time;

	if (change->type == RC_MSG_INSERT && rc_found_equals(leaf, change->row))
	{
		if (rc_writer_is_copying(target->writer))
			return RC_NOT_WRITTEN;
		attempt->identical = true;
	}

	if (target->versions != NULL)
	{
		if (!rc_heap_lock(leaf))
			return RC_AGAIN;
		local = rc_version_of_row(target->versions, leaf->found, NULL);
		order = rc_version_order(&attempt->version, &local, !rc_writer_is_copying(target->writer));
		if (is_stale_copy(change, order))
			return RC_NOT_WRITTEN;
	}

	/* An equal row is written again only to pass its later version on. */
	if (attempt->identical)
	{
		attempt->conflicted = true;
		attempt->kind = RC_INSERT_EXISTS;
		attempt->action = order == RC_REMOTE_LATER ? RC_ACTION_APPLY : RC_ACTION_KEEP;
		return order == RC_REMOTE_LATER ? write_found(change, leaf) : RC_NOT_WRITTEN;
	}

	loses_by_time = order == RC_REMOTE_EARLIER &&
					target->policies->by_kind[kind_for_found(change)] == RC_POLICY_LAST_UPDATE_WINS;
	if (loses_by_time || is_concurrent(change, leaf, &local))
		return decide_found(change, leaf, order, &local);
	if (unlikely(target->subscribed->rejoining) && rc_writer_is_copying(target->writer))
		return overwrite_on_record(change, leaf);
	return write_found(change, leaf);
}

static RcOrder
order_against_deletes(const Change *change)
{
	RcTarget *target = change->target;
	RcVersion deleted;
	pg_uuid_t key;

	if (target->versions == NULL)
		return RC_REMOTE_LATER;
	key = version_key(target, change->key);
	if (!rc_version_of_delete(target->versions, &key, &deleted))
		return RC_REMOTE_LATER;
	return rc_version_order(&change->attempt->version, &deleted, !rc_writer_is_copying(target->writer));
}

static RcOutcome
insert_row(const Change *change, const RcRow *row, RcOrder order)
{
	RcOutcome outcome = rc_modify_insert(change->target, row,
										 change->type == RC_MSG_INSERT ? RC_INSERT_EXISTS : RC_UPDATE_EXISTS);

	/* Only our index entry keeps a session from inserting and deleting the key unseen. */
	if (outcome == RC_WRITTEN && order_against_deletes(change) != order)
		ereport(ERROR,
				errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("a row was deleted here while it was being inserted"));
	return outcome;
}

/* Nodes beyond this one may hold a row that only this delete is late enough to remove. */
static RcOutcome
remember_delete(const Change *change)
{
	RcTarget *target = change->target;

	if (target->versions != NULL)
		rc_note_write(&(RcNote){
			.relid = RelationGetRelid(target->rel),
			.deleted = toast_flatten_tuple(
				ExecCopySlotHeapTuple(rc_target_form_row(target, change->key, false)),
				RelationGetDescr(target->rel)),
		});
	return RC_WRITTEN;
}

static RcOutcome
meet_no_row(const Change *change)
{
	RcTarget *target = change->target;
	RcConflictKind kind = change->row != NULL ? RC_UPDATE_MISSING : RC_DELETE_MISSING;
	RcOrder order = order_against_deletes(change);
	RcRow *kept;

	if (change->type == RC_MSG_INSERT && order == RC_REMOTE_LATER)
		return insert_row(change, change->row, order);
	if (is_stale_copy(change, order))
		return RC_NOT_WRITTEN;

	if (!is_whole(change))
		change->attempt->error = "the row is not here, and the update does not carry its large values";
	switch (rc_conflict_decide(target, kind, order, is_whole(change)))
	{
		case RC_ACTION_APPLY:
			return change->row != NULL ? insert_row(change, change->row, order) : remember_delete(change);
		case RC_ACTION_RESOLVE:
			change->attempt->resolved = rc_json_resolve(target, kind, NULL, &kept);
			if (!change->attempt->resolved)
				change->attempt->action = RC_ACTION_PARK;
			return change->attempt->resolved && kept != NULL ? insert_row(change, kept, order)
															 : RC_NOT_WRITTEN;
		default:
			return RC_NOT_WRITTEN;
	}
}

/* In a stream the unique index finds the row that an insert meets. A copy cannot count on one. */
static bool
needs_lookup(const Change *change)
{
	RcTarget *target = change->target;
	RcLeaf *leaf;

	if (change->type != RC_MSG_INSERT || target->versions != NULL || target->writer->copy_kind == RC_COPY_LEVEL)
		return true;
	if (!rc_writer_is_copying(target->writer))
		return false;

	leaf = target->routing == NULL ? target->recent_leaf
								   : rc_leaf_route(target, rc_target_form_row(target, change->row, true));
	return !leaf->was_empty && rc_lookup_is_exact(leaf) && rc_lookup_in_leaf(leaf, change->row);
}

static RcOutcome
try_change(const Change *change)
{
	RcTarget *target = change->target;
	RcLeaf *leaf;

	if (!needs_lookup(change))
		return rc_modify_insert(target, change->row, RC_INSERT_EXISTS);

	if (!rc_writer_is_copying(target->writer))
		rc_heap_flush_target(target);
	leaf = rc_lookup_find(target, change->key);
	if (leaf != NULL)
		return meet_row(change, leaf);
	if (target->versions != NULL && rc_lookup_await_writer(target, change->key))
		return RC_AGAIN;
	return meet_no_row(change);
}

/* An update's row leaves out a large key column that has not changed. */
static void
complete_from_key(const RcTarget *target, RcRow *row, const RcRow *key)
{
	for (int i = 0; i < target->table->ncolumns; i++)
	{
		if (row->given[i] || !target->table->columns[i].is_key || target->columns[i].attnum == 0)
			continue;
		if (!key->given[i])
			rc_wire_damaged("An update has no key.");
		row->values[i] = key->values[i];
		row->nulls[i] = key->nulls[i];
		row->given[i] = true;
	}
}

/*
 * Decode a change, find its row and write it, starting over whenever another session gets in
 * between. What it met is left in the writer's attempt.
 */
void
rc_change_apply(RcTarget *target, const RcChange *sent)
{
	RcAttempt *attempt = &target->writer->attempt;
	Change change = {target, attempt, sent->type, target->row, NULL, NULL};
	RcOutcome outcome;

	Assert(attempt->change == sent);
	Assert((sent->row == NULL) == (sent->type == RC_MSG_DELETE));
	Assert(sent->type == RC_MSG_INSERT || !rc_writer_is_copying(target->writer));

	if (sent->key != NULL)
	{
		rc_target_decode(target, sent->key, target->key);
		change.key = target->key;
		change.old = target->table->whole_rows ? target->key : NULL;
	}
	if (sent->row != NULL)
	{
		rc_target_decode(target, sent->row, target->row);
		change.row = target->row;
	}
	if (sent->type == RC_MSG_UPDATE && change.row != NULL)
		complete_from_key(target, change.row, change.key);

	if (target->versions != NULL)
		rc_writer_await_clock(attempt->version.time);

	while ((outcome = try_change(&change)) == RC_AGAIN)
	{
		CHECK_FOR_INTERRUPTS();
		rc_writer_new_snapshot();

		/* Unless rows have been removed for it, what the change met may be gone. */
		if (!attempt->forced)
			*attempt = (RcAttempt){.change = sent, .version = attempt->version, .touched = attempt->touched};
	}

	if (outcome == RC_WRITTEN && target->versions != NULL)
		store_version(&change, &attempt->version,
					  attempt->resolved ? rc_lookup_find(target, change.key) != NULL : change.row != NULL);
}
