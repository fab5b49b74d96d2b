/*-------------------------------------------------------------------------
 *
 * collected.c
 *	  Applying one holder's changes of a collected table on the other.
 *
 * An update writes the columns that it has stamped, where its stamp is the later: see
 * conflict/edit.c.  Neither holder takes back a row that it has deleted.  A worker passes over
 * the hub's edits of one.  The hub parks a worker's updates of one, and passes over it in a copy.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "utils/timestamp.h"

#include "apply/collected.h"
#include "apply/conflict.h"
#include "apply/lookup.h"
#include "apply/received.h"
#include "base/query.h"
#include "conflict/edit.h"
#include "conflict/version.h"
#include "publish/rule.h"

/* What becomes of an update's columns. */
typedef struct Merge
{
	RcEntry entry;
	RcRow *row;		/* those that are taken */
	bool takes;		/* a value that the row lacks */
	bool overrides; /* one that was edited here, unknown to the other holder */
	bool loses;		/* some column keeps such a value */
	bool is_ahead;	/* of our clock */
} Merge;

/* Do the hub's edits have the columns that this worker's table has now? Its steps come by another way. */
bool
rc_collected_fits(RcWriter *writer, RcRemoteRel *remote)
{
	Relation rel;
	ListCell *cell;

	if (remote->fits_in == writer->transactions)
		return true;
	rel = rc_target_open_table(remote->subscribed, RowExclusiveLock);
	foreach(cell, rc_rules_covering(rel, list_make1("repcoord_collected"), NULL))
	{
		if (((RcRule *) lfirst(cell))->serial != remote->table->serial)
			remote->fits_in = -1;
		else
			remote->fits_in = writer->transactions;
	}
	table_close(rel, NoLock);
	return remote->fits_in != -1;
}

static bool
found_differs(RcLeaf *leaf, const RcRow *row, int column)
{
	RcRow *one = rc_row_overlay(leaf->target, NULL, NULL);

	one->values[column] = row->values[column];
	one->nulls[column] = row->nulls[column];
	one->given[column] = true;
	return !rc_found_equals(leaf, one);
}

static void
merge_stamped(const RcArrival *change, RcLeaf *leaf, Merge *merge, int column, RcStamp theirs)
{
	const RcTarget *target = change->target;
	const RcStamp *ours = rc_stamp_find(merge->entry.state.stamps, theirs.column);
	bool is_concurrent = ours != NULL && ours->is_own && ours->time > theirs.after && theirs.is_own;
	bool wins = ours != NULL ? theirs.time > ours->time || (theirs.time == ours->time && is_concurrent && target->subscribed->edits_only)
							 : theirs.time > target->remote->seen || (change->state != NULL && change->state->is_backfill);

	wins |= change->attempt->forced;
	if (is_concurrent && found_differs(leaf, change->row, column))
		*(wins ? &merge->overrides : &merge->loses) = true;
	merge->row->given[column] = wins;
	if (!wins)
		return;
	theirs.is_own = false;
	merge->entry.state.stamps = rc_stamps_put(merge->entry.state.stamps, theirs);
	merge->is_ahead |= theirs.time > GetCurrentTransactionStartTimestamp() && theirs.time > GetCurrentTimestamp();
}

/* "takes_all" is for a row of which the source does not say what has changed. */
static Merge
merge_columns(const RcArrival *change, RcLeaf *leaf, bool takes_all)
{
	RcTarget *target = change->target;
	Merge merge = {rc_entry_read(target->tracked, leaf->found), rc_row_overlay(target, change->row, NULL)};
	List *stamps = change->state != NULL ? change->state->stamps : NIL;

	for (int i = 0; i < target->table->ncolumns; i++)
	{
		const RcStamp *theirs = rc_stamp_find(stamps, target->table->columns[i].name);
		const RcStamp *ours = rc_stamp_find(merge.entry.state.stamps, target->table->columns[i].name);

		if (!merge.row->given[i])
			continue;
		if (theirs != NULL)
			merge_stamped(change, leaf, &merge, i, *theirs);
		else
			merge.row->given[i] = takes_all && (ours == NULL || !ours->is_own || ours->time <= target->remote->horizon.seen);
	}
	merge.takes = change->counts_change || !rc_found_equals(leaf, merge.row);
	return merge;
}

/* The hub's edits that are on their way name a key that the worker's row has given up, so they go again. */
static void
repeat_edits(const RcAttempt *attempt, const RcEntry *entry)
{
	RcRowState state = {entry->state.version};
	ListCell *cell;

	foreach(cell, entry->state.stamps)
	{
		if (((RcStamp *) lfirst(cell))->is_own)
			state.stamps = lappend(state.stamps, lfirst(cell));
	}
	if (state.stamps != NIL)
		rc_version_announce(attempt->new_leaf->target->tracked, attempt->new_leaf->rel, attempt->new_row, attempt->new_row, &state);
}

/* A worker's entry keeps the row's birth. A hub needs one only to put its own edits in order. */
static void
store_entry(const RcArrival *change, Merge *merge, RcLeaf *leaf)
{
	RcTarget *target = change->target;
	const RcAttempt *attempt = change->attempt;
	pg_uuid_t old_key = merge->entry.key;
	RcLeafMoves moves;

	if (attempt->new_leaf == NULL || !(target->subscribed->edits_only || merge->entry.exists || merge->is_ahead))
		return;
	moves = rc_leaf_moves(target->tracked, leaf->rel);
	rc_edit_find_birth(target->tracked, &merge->entry, leaf->found, &moves);
	merge->entry.state.stored_at = attempt->version.time;
	rc_edit_store(target->tracked, &merge->entry, leaf->found, attempt->new_row);
	if (!target->subscribed->edits_only && !rc_uuid_equal(&old_key, &merge->entry.key))
		repeat_edits(attempt, &merge->entry);
}

/* Could the value that a copy replaces be the later one, as it is of commits that a worker has lost? */
static bool
is_in_doubt(const RcTarget *target, bool takes_all)
{
	const RcSubscribedTable *table = target->subscribed;

	return table->edits_only ? takes_all : table->rejoining && (takes_all || table->keeps_extra);
}

static RcOutcome
update_found(RcArrival *change, RcLeaf *leaf, bool takes_all)
{
	RcTarget *target = change->target;
	RcAttempt *attempt = change->attempt;
	bool is_copy = rc_writer_is_copying(target->writer);
	bool has_policy = target->policies->by_kind[RC_UPDATE_ORIGIN_DIFFERS] != RC_POLICY_DEFAULT;
	Merge merge;
	RcOutcome outcome;

	rc_plain_count(change, leaf);
	merge = merge_columns(change, leaf, takes_all);
	if (attempt->counts != NULL)
		merge.overrides = merge.loses = false;
	change->row = merge.row;
	change->type = RC_MSG_UPDATE;

	if (!merge.takes && !merge.loses && is_copy)
		return RC_NOT_WRITTEN;
	if (has_policy && rc_conflict_origin_differs(leaf))
		outcome = rc_plain_decide(change, leaf, RC_REMOTE_LATER);
	else if (merge.overrides || merge.loses || (is_copy && is_in_doubt(target, takes_all)) ||
			 (!target->subscribed->edits_only && rc_conflict_origin_differs(leaf) && (takes_all || rc_conflict_row_is_anothers(leaf))))
	{
		outcome = rc_plain_overwrite(change, leaf);
		if (outcome == RC_WRITTEN && merge.loses && !merge.overrides)
			attempt->action = RC_ACTION_KEEP;
		attempt->partly_written = outcome == RC_WRITTEN;
	}
	else
		outcome = rc_plain_write(change, leaf);
	if (outcome != RC_AGAIN)
		store_entry(change, &merge, leaf);
	return outcome;
}

static RcOutcome
park_missing(const RcArrival *change, const char *reason)
{
	if (change->attempt->forced || change->target->policies->by_kind[RC_UPDATE_MISSING] != RC_POLICY_DEFAULT)
		return rc_plain_meet_no_row(change, RC_REMOTE_LATER);
	return rc_plain_park(change, RC_UPDATE_MISSING, reason);
}

/* The entry tells the copy that follows that this is its row. */
static RcOutcome
insert_replayed(const RcArrival *change)
{
	RcOutcome outcome = rc_plain_meet_no_row(change, RC_REMOTE_LATER);
	TupleTableSlot *row = change->attempt->new_row;

	if (outcome == RC_WRITTEN && change->state != NULL)
	{
		RcEntry entry = rc_entry_read(change->target->tracked, row);

		entry.state = (RcRowState){change->state->version};
		rc_edit_store(change->target->tracked, &entry, row, row);
	}
	return outcome;
}

static RcOutcome
update_missing(const RcArrival *change)
{
	RcTarget *target = change->target;

	if (target->subscribed->edits_only)
		return RC_NOT_WRITTEN;
	if (target->writer->is_replaying &&
		(change->state != NULL ? !rc_received_has(target, change->state) : target->subscribed->state == RC_SYNC_WAITING))
		return insert_replayed(change);
	return park_missing(change, "the row has been deleted here, or has another key");
}

/* In a worker's first copy: could it have got that row from us, while the table was distributed? */
static bool
was_distributed(const RcArrival *change)
{
	const RcTarget *target = change->target;

	return (change->state->may_be_older || change->state->version.time == 0) && target->writer->subscription->source_node_id <= target->tracked->distributed_to;
}

/* A row that is not here, and whose birth we have not had. */
static RcOutcome
copy_new(RcArrival *change)
{
	RcTarget *target = change->target;
	const RcRowState *state = change->state;
	bool may_be_older = state->may_be_older || state->version.time == 0 || (state->was_updated && !rc_target_is_outdated(target));

	change->key = change->row;
	change->type = RC_MSG_UPDATE;
	if (may_be_older && target->remote->seen != 0 && target->table->keyless)
		return park_missing(change, "the table has no key, so the row may be here in an earlier version");
	if (target->remote->seen != 0 ? may_be_older && rc_received_is_pruned(target) : was_distributed(change))
		return park_missing(change, "the row is not here, and may be one that has been deleted here");
	return rc_modify_insert(target, change->row, RC_INSERT_EXISTS);
}

/* Is leaf->found the copied row, although we have not had its birth? */
static bool
is_same_row(const RcArrival *change, RcLeaf *leaf)
{
	const RcTarget *target = change->target;
	const RcRowState *state = change->state;
	RcEntry entry = rc_entry_read(target->tracked, leaf->found);

	if (entry.exists && entry.state.version.time == state->version.time)
		return true;
	if (target->remote->seen == 0)
		return target->subscribed->state == RC_SYNC_RECONCILING || rc_conflict_row_is_ours(leaf) || (entry.exists && was_distributed(change));
	return state->may_be_older || state->version.time == 0 || state->was_updated ||
		   (!target->subscribed->rejoining && rc_conflict_row_is_ours(leaf));
}

/* Was a worker's leaf->found born after all that the hub has of its key? It may have taken the key of a row that was lost. */
static bool
is_newer_row(const RcArrival *change, RcLeaf *leaf)
{
	const RcTarget *target = change->target;
	RcEntry entry = rc_entry_read(target->tracked, leaf->found);
	RcLeafMoves moves = rc_leaf_moves(target->tracked, leaf->rel);

	rc_edit_find_birth(target->tracked, &entry, leaf->found, &moves);
	return !entry.state.may_be_older && entry.state.version.time > Max(change->state->version.time, target->remote->horizon.seen);
}

static RcOutcome
try_copied(RcArrival *change)
{
	RcTarget *target = change->target;
	const RcRowState *state = change->state;
	bool is_write_back = target->subscribed->edits_only;
	bool is_known = is_write_back || rc_received_has(target, state);
	RcLeaf *leaf = NULL;

	if (target->tracked->key != NULL && !target->table->keyless && (is_known || target->routing != NULL || !target->recent_leaf->was_empty))
	{
		leaf = rc_lookup_find(target, change->row);
		if (leaf == NULL && change->key != change->row)
			leaf = rc_lookup_find(target, change->key);
	}
	if (leaf == NULL && is_known)
		return state->stamps != NIL && state->stored_at > target->remote->seen && rc_plain_is_whole(change) ? update_missing(change) : RC_NOT_WRITTEN;
	if (leaf == NULL)
		return copy_new(change);
	if (is_write_back)
		return update_found(change, leaf, rc_target_is_outdated(target) && rc_plain_is_whole(change) && !is_newer_row(change, leaf));
	if (is_known || is_same_row(change, leaf))
		return update_found(change, leaf, (target->remote->seen != 0 && rc_target_is_outdated(target)) || (!is_known && !state->may_be_older));
	return rc_modify_insert(target, change->row, RC_INSERT_EXISTS);
}

/* A row that is not here is one that the hub has deleted or, with no key, has changed itself. */
static RcOutcome
try_backfill(RcArrival *change)
{
	RcTracked *tracked = change->target->tracked;
	const RcAttempt *attempt = change->attempt;
	RcLeaf *leaf = rc_plain_find(change);
	RcEntry old;
	RcEntry new;
	RcOutcome outcome;

	if (leaf == NULL)
		return RC_NOT_WRITTEN;
	if (!rc_arrival_is_edit(change) || tracked->key == NULL)
		return rc_plain_write(change, leaf);
	outcome = update_found(change, leaf, false);
	if (outcome != RC_WRITTEN || attempt->new_leaf == NULL)
		return outcome;

	/* The column has since become the key, which took our stamps. The worker may have taken our value meanwhile. */
	old = rc_entry_read(tracked, leaf->found);
	new = rc_entry_read(tracked, attempt->new_row);
	if (!rc_uuid_equal(&old.key, &new.key))
		rc_edit_send_back(tracked, attempt->new_leaf->rel, leaf->found, attempt->new_row, attempt->version.time + 1);
	return outcome;
}

/* Try a change once. */
RcOutcome
rc_collected_try(RcArrival *change)
{
	RcTarget *target = change->target;
	RcLeaf *leaf;

	if (rc_writer_is_copying(target->writer) && change->state != NULL)
		return try_copied(change);
	if (unlikely(change->state != NULL && change->state->is_backfill))
		return try_backfill(change);
	if (change->type != RC_MSG_UPDATE)
		return target->subscribed->edits_only ? RC_NOT_WRITTEN : rc_plain_try(change);

	/* That is the state of a row that was still shared when it was written. */
	if (!rc_arrival_is_edit(change))
		change->state = NULL;
	leaf = rc_plain_find(change);
	if (leaf == NULL)
		return update_missing(change);
	return target->tracked->key != NULL ? update_found(change, leaf, change->state == NULL) : rc_plain_meet_row(change, leaf);
}
