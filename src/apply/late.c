/*-------------------------------------------------------------------------
 *
 * late.c
 *	  A worker's changes from before the hub changed their table's direction or key.
 *
 * The entries that would have put such a change in order are gone, on both sides.  So the hub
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

/* The place of "kind" in repcoord.fleet_table. */
#define FLEET_KIND 2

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

/* What the worker has written since is later than the change, and so beats this. */
static void
send_back(RcTarget *target, RcLeaf *found)
{
	const RcAttempt *attempt = &target->writer->attempt;
	RcTracked *tracked = target->late_tracked;
	bool is_written = attempt->old_leaf != NULL || attempt->new_leaf != NULL;
	RcLeaf *leaf = attempt->new_leaf != NULL ? attempt->new_leaf : found;
	TupleTableSlot *old = found != NULL ? found->found : NULL;
	TupleTableSlot *new = !is_written ? old : attempt->new_leaf != NULL ? attempt->new_row
																		: NULL;
	RcLocalWrite write = {leaf->rel, old, new, .command = InvalidCommandId, .time = attempt->version.time + 1};

	if (tracked->kind == RC_TRACK_EDITS)
	{
		if (old != NULL && new != NULL)
			rc_edit_send_back(tracked, leaf->rel, new, write.time);
		return;
	}
	write.floor = rc_version_floor(tracked);
	if (found != NULL && found != leaf)
	{
		rc_version_local_write(tracked, &(RcLocalWrite){found->rel, old, .command = write.command, .floor = write.floor, .time = write.time});
		write.old = NULL;
	}
	rc_version_local_write(tracked, &write);
}

/* Try a change once. */
RcOutcome
rc_late_try(RcArrival *change)
{
	RcTarget *target = change->target;
	RcAttempt *attempt = change->attempt;
	RcLeaf *leaf = change->type != RC_MSG_INSERT ? rc_plain_find(change) : NULL;
	RcOutcome outcome;

	if (change->state != NULL && !rc_arrival_is_edit(change))
		attempt->version = change->state->version;
	if (leaf != NULL)
		outcome = meet_row(change, leaf);
	else if (change->type == RC_MSG_UPDATE && !attempt->forced)
		outcome = rc_plain_park_missing(change, "the row has been deleted here, or has another key");
	else
		outcome = rc_plain_meet_no_row(change, RC_REMOTE_LATER);

	if (outcome == RC_AGAIN || !(attempt->old_leaf != NULL || attempt->new_leaf != NULL || attempt->partly_written))
		return outcome;
	if (target->late_tracked != NULL)
		send_back(target, leaf);
	else if (!target->has_sent_gap)
		rc_note_write(&(RcNote){RC_NOTE_GAP, RC_REACH_ALL, .relid = RelationGetRelid(target->rel)});
	target->has_sent_gap = true;
	return outcome;
}
