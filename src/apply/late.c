/*-------------------------------------------------------------------------
 *
 * late.c
 *	  A worker's changes from before the hub changed their table's direction or key.
 *
 * The entries that would have put such a change in order may be gone, on both sides.  So the hub
 * decides alone, by commit times, and has the worker take the outcome:
 *
 *    the table is now   the worker gets
 *    shared             the row, as a write of the hub's
 *    collected          the row, as an edit of the hub's
 *    distributed        a gap, after which it levels the table
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "apply/conflict.h"
#include "apply/heap.h"
#include "apply/late.h"
#include "catalog/access.h"
#include "conflict/edit.h"

/* The first columns of repcoord.fleet_table. */
enum
{
	FLEET_RELID,
	FLEET_HUB_RELID,
	FLEET_KIND,
};

/* On a hub: has the table another direction than the worker's changes were made under? */
bool
rc_late_is_turned(const RcTarget *target)
{
	RcTableScan scan = rc_access_begin("fleet_table", NULL, 1, (Datum[]){ObjectIdGetDatum(target->subscribed->target)});
	bool is_turned = true;

	if (rc_access_next(&scan))
	{
		Datum kind = rc_access_get(&scan, FLEET_KIND, NULL);

		is_turned = strcmp(TextDatumGetCString(kind), target->subscribed->heard ? "shared" : "collected") != 0;
	}
	rc_access_end(&scan);
	return is_turned;
}

/* An edit has only its own columns to lose, so it is written in any case. */
static RcOutcome
meet_row(RcArrival *change, RcLeaf *leaf)
{
	RcAttempt *attempt = change->attempt;

	if (attempt->forced || rc_arrival_is_edit(change) || !rc_conflict_is_later(leaf, attempt->version.time))
		return rc_plain_meet_row(change, leaf);
	if (!rc_heap_lock(leaf))
		return RC_AGAIN;
	rc_plain_count(change, leaf);
	rc_conflict_keep_found(leaf);
	attempt->conflicted = attempt->partly_written = true;
	attempt->kind = rc_plain_kind(change);
	attempt->action = RC_ACTION_KEEP;
	return rc_plain_write_counts(change, leaf);
}

/* What the worker has written since is later than its change, and so beats what is sent back. */
static TimestampTz
time_of_answer(const RcTarget *target)
{
	return target->writer->attempt.version.time + 1;
}

static void
write_as_own(const RcArrival *change, Relation rel, TupleTableSlot *old, TupleTableSlot *new)
{
	const RcTarget *target = change->target;

	rc_version_local_write(target->late_tracked, &(RcLocalWrite){rel, old, new, NULL, InvalidCommandId, rc_version_floor(target->late_tracked),
																 time_of_answer(target), .totals = change->state != NULL ? change->state->totals : NIL});
}

/* "found" has the row that the change has met, if any. */
static void
send_back(const RcArrival *change, RcLeaf *found)
{
	RcTarget *target = change->target;
	const RcAttempt *attempt = change->attempt;
	bool is_written = attempt->old_leaf != NULL || attempt->new_leaf != NULL;
	RcLeaf *old = attempt->old_leaf != NULL ? attempt->old_leaf : found;
	RcLeaf *new = is_written ? attempt->new_leaf : found;
	TupleTableSlot *row = found != NULL && !is_written ? found->found : attempt->new_row;

	if (target->late_tracked->kind == RC_TRACK_EDITS)
	{
		if (old != NULL && new != NULL)
			rc_edit_send_back(target->late_tracked, new->rel, old == new ? old->found : row, row, time_of_answer(target));
	}
	else if (old == NULL && new == NULL)
		write_as_own(change, target->rel, rc_target_form_row(target, change->row != NULL ? change->row : change->key, false), NULL);
	else if (old == new)
		write_as_own(change, new->rel, old->found, row);
	else
	{
		if (old != NULL)
			write_as_own(change, old->rel, old->found, NULL);
		if (new != NULL)
			write_as_own(change, new->rel, NULL, row);
	}
}

/* Try a change once. */
RcOutcome
rc_late_try(RcArrival *change)
{
	RcTarget *target = change->target;
	RcAttempt *attempt = change->attempt;
	RcLeaf *leaf = change->type != RC_MSG_INSERT || attempt->declined ? rc_plain_find(change) : NULL;
	RcOutcome outcome;

	if (change->state != NULL && !rc_arrival_is_edit(change))
		attempt->version = change->state->version;
	if (attempt->declined)
		outcome = leaf == NULL || rc_heap_lock(leaf) ? RC_WRITTEN : RC_AGAIN;
	else if (leaf != NULL)
		outcome = meet_row(change, leaf);
	else if (change->type == RC_MSG_UPDATE && !attempt->forced)
		outcome = rc_plain_park(change, RC_UPDATE_MISSING, "the row has been deleted here, or has another key");
	else
		outcome = rc_plain_meet_no_row(change, RC_REMOTE_LATER);

	if (outcome == RC_AGAIN || !(attempt->old_leaf != NULL || attempt->new_leaf != NULL || attempt->partly_written || attempt->declined))
		return outcome;
	if (target->late_tracked != NULL)
		send_back(change, leaf);
	else if (!target->has_sent_gap)
		rc_note_write(&(RcNote){RC_NOTE_GAP, RC_REACH_ALL, .relid = RelationGetRelid(target->rel)});
	target->has_sent_gap = true;
	return outcome;
}
