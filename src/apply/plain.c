/*-------------------------------------------------------------------------
 *
 * plain.c
 *	  A change meets the row that has its key, or none, and the table's policy decides.
 *
 *    change   what is here under its key   conflict
 *    insert   a row                        insert_exists
 *    update   a row that others wrote      update_origin_differs
 *    delete   a row that others wrote      delete_origin_differs
 *    update   no row                       update_missing
 *    delete   no row                       delete_missing
 *
 * modify.c finds the rows that are in the way under other keys.  What a conflict came
 * to is left in the writer's attempt, for attempt.c to record.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "apply/conflict.h"
#include "apply/heap.h"
#include "apply/increment.h"
#include "apply/json.h"
#include "apply/lookup.h"
#include "apply/plain.h"

/* Does the change carry every value of its row? */
bool
rc_plain_is_whole(const RcArrival *change)
{
	for (int i = 0; change->row != NULL && i < change->target->table->ncolumns; i++)
	{
		if (change->target->columns[i].attnum != 0 && !change->row->given[i])
			return false;
	}
	return true;
}

/* The conflict that the change has if a row that it did not know is here. */
RcConflictKind
rc_plain_kind(const RcArrival *change)
{
	if (change->type == RC_MSG_DELETE)
		return RC_DELETE_ORIGIN_DIFFERS;
	return change->type == RC_MSG_UPDATE || change->target->writer->copy_kind == RC_COPY_LEVEL ? RC_UPDATE_ORIGIN_DIFFERS
																							   : RC_INSERT_EXISTS;
}

/* Return the leaf whose "found" has the row with the change's key, or NULL. */
RcLeaf *
rc_plain_find(const RcArrival *change)
{
	if (!rc_writer_is_copying(change->target->writer))
		rc_heap_flush_target(change->target);
	return rc_lookup_find(change->target, change->key);
}

/* Add an update's differences to the counters of leaf->found. The sums go into the attempt. */
void
rc_plain_count(RcArrival *change, RcLeaf *leaf)
{
	if (change->type == RC_MSG_UPDATE && change->old != NULL && change->target->counters != NIL &&
		!rc_writer_is_copying(change->target->writer))
		change->attempt->counts = rc_increments_add(leaf, change->old, change->row, &change->counts_change);
}

static const RcRow *
counted_row(const RcArrival *change)
{
	return change->attempt->counts != NULL ? rc_row_overlay(change->target, change->row, change->attempt->counts) : change->row;
}

/* Update or delete leaf->found. */
RcOutcome
rc_plain_write(const RcArrival *change, RcLeaf *leaf)
{
	return change->row != NULL ? rc_modify_update(leaf, counted_row(change)) : rc_modify_delete(leaf);
}

/* Write only the counters of a change that has lost. The outcome is never that it was written. */
RcOutcome
rc_plain_write_counts(const RcArrival *change, RcLeaf *leaf)
{
	RcOutcome outcome = change->counts_change ? rc_modify_update(leaf, change->attempt->counts) : RC_NOT_WRITTEN;

	change->attempt->partly_written |= outcome == RC_WRITTEN;
	return outcome == RC_AGAIN ? RC_AGAIN : RC_NOT_WRITTEN;
}

/* Write the change, whatever the policy is, and put leaf->found on record. */
RcOutcome
rc_plain_overwrite(const RcArrival *change, RcLeaf *leaf)
{
	if (!rc_heap_lock(leaf))
		return RC_AGAIN;
	rc_conflict_keep_found(leaf);
	change->attempt->conflicted = true;
	change->attempt->kind = change->row != NULL ? RC_UPDATE_ORIGIN_DIFFERS : RC_DELETE_ORIGIN_DIFFERS;
	change->attempt->action = RC_ACTION_APPLY;
	return rc_plain_write(change, leaf);
}

/* Have the policy decide between the change and leaf->found, which its author did not know. */
RcOutcome
rc_plain_decide(const RcArrival *change, RcLeaf *leaf, RcOrder order)
{
	RcTarget *target = change->target;
	RcConflictKind kind = rc_plain_kind(change);
	RcLocalRow *local_row;

	if (!rc_heap_lock(leaf))
		return RC_AGAIN;
	local_row = rc_conflict_keep_found(leaf);
	if (change->type == RC_MSG_UPDATE && change->old == NULL && target->counters != NIL && !change->attempt->forced &&
		!rc_writer_is_copying(target->writer))
		ereport(ERROR,
				errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("the update does not say by how much it changed the table's counter columns"),
				errhint("Call repcoord.set_counter_column() on the source too."));

	switch (rc_conflict_decide(target, kind, order, true))
	{
		case RC_ACTION_APPLY:
			return rc_plain_write(change, leaf);
		case RC_ACTION_KEEP:
			return rc_plain_write_counts(change, leaf);
		case RC_ACTION_RESOLVE:
			return rc_modify_resolve(leaf, kind, local_row->row);
		default:
			return RC_NOT_WRITTEN;
	}
}

/* Did the change's author not know the row as it is here? A first copy knows those that the replay before it wrote. */
static bool
is_concurrent(const RcArrival *change, RcLeaf *leaf)
{
	const RcWriter *writer = change->target->writer;

	if (change->type == RC_MSG_INSERT && writer->copy_kind != RC_COPY_LEVEL)
		return !rc_writer_is_copying(writer) || change->target->table->keyless || !rc_conflict_row_is_ours(leaf);
	return rc_conflict_origin_differs(leaf) && (change->old == NULL || !rc_found_equals(leaf, change->old));
}

/* An edit writes only what it has changed, even where its table has since lost its entries. */
static const RcRow *
stamped_columns(const RcArrival *change)
{
	const RcTable *table = change->target->table;
	RcRow *row = rc_row_overlay(change->target, change->row, NULL);

	for (int i = 0; i < table->ncolumns; i++)
		row->given[i] &= table->columns[i].is_key || rc_stamp_find(change->state->stamps, table->columns[i].name) != NULL;
	return row;
}

/* Apply a change to leaf->found, in a table that keeps no entries. */
RcOutcome
rc_plain_meet_row(RcArrival *change, RcLeaf *leaf)
{
	const RcTarget *target = change->target;
	bool is_copy = rc_writer_is_copying(target->writer);

	if (is_copy && rc_found_equals(leaf, change->row))
		return RC_NOT_WRITTEN;
	if (unlikely(rc_arrival_is_edit(change)) && !is_copy)
		change->row = stamped_columns(change);
	rc_plain_count(change, leaf);
	if (is_concurrent(change, leaf))
		return rc_plain_decide(change, leaf, RC_REMOTE_LATER);

	/* The source may have lost the change that gave the row its values. */
	return unlikely(target->subscribed->rejoining) && is_copy ? rc_plain_overwrite(change, leaf) : rc_plain_write(change, leaf);
}

static RcOutcome
insert_row(const RcArrival *change, const RcRow *row)
{
	return rc_modify_insert(change->target, row, change->type == RC_MSG_INSERT ? RC_INSERT_EXISTS : RC_UPDATE_EXISTS);
}

/* Apply a change that finds no row. "order" is how it stands to a delete of that key. A delete counts as written. */
RcOutcome
rc_plain_meet_no_row(const RcArrival *change, RcOrder order)
{
	RcTarget *target = change->target;
	RcAttempt *attempt = change->attempt;
	RcConflictKind kind = change->row != NULL ? RC_UPDATE_MISSING : RC_DELETE_MISSING;
	RcRow *kept;

	if (change->type == RC_MSG_INSERT && order == RC_REMOTE_LATER)
		return insert_row(change, counted_row(change));

	/* A row that is still to be copied is not missing. */
	if (target->writer->is_replaying)
		return change->row != NULL && rc_plain_is_whole(change) ? insert_row(change, change->row) : RC_NOT_WRITTEN;

	if (!rc_plain_is_whole(change))
		attempt->error = "the row is not here, and the update does not carry its large values";
	switch (rc_conflict_decide(target, kind, order, rc_plain_is_whole(change)))
	{
		case RC_ACTION_APPLY:
			return change->row != NULL ? insert_row(change, counted_row(change)) : RC_WRITTEN;
		case RC_ACTION_RESOLVE:
			attempt->resolved = rc_json_resolve(target, kind, NULL, &kept);
			if (!attempt->resolved)
				attempt->action = RC_ACTION_PARK;
			return attempt->resolved && kept != NULL ? insert_row(change, kept) : RC_NOT_WRITTEN;
		default:
			return RC_NOT_WRITTEN;
	}
}

/* Park a change, whatever the table's policy is. */
RcOutcome
rc_plain_park(const RcArrival *change, RcConflictKind kind, const char *reason)
{
	RcAttempt *attempt = change->attempt;

	attempt->conflicted = true;
	attempt->kind = kind;
	attempt->action = RC_ACTION_PARK;
	attempt->error = reason;
	return RC_NOT_WRITTEN;
}

/* In a stream the unique index finds the row that an insert meets. A copy cannot count on one. */
static bool
needs_lookup(const RcArrival *change)
{
	RcTarget *target = change->target;
	RcLeaf *leaf;

	if (change->type != RC_MSG_INSERT || target->writer->copy_kind == RC_COPY_LEVEL)
		return true;
	if (!rc_writer_is_copying(target->writer))
		return false;
	leaf = target->routing == NULL ? target->recent_leaf : rc_leaf_route(target, rc_target_form_row(target, change->row, true));
	return !leaf->was_empty && rc_lookup_is_exact(leaf) && rc_lookup_in_leaf(leaf, change->row);
}

/* Try a change once, in a table that keeps no entries. */
RcOutcome
rc_plain_try(RcArrival *change)
{
	RcLeaf *leaf;

	if (!needs_lookup(change))
		return rc_modify_insert(change->target, change->row, RC_INSERT_EXISTS);
	leaf = rc_plain_find(change);
	return leaf != NULL ? rc_plain_meet_row(change, leaf) : rc_plain_meet_no_row(change, RC_REMOTE_LATER);
}
