/*-------------------------------------------------------------------------
 *
 * version.c
 *	  The versions of rows, on tables whose policy compares times.
 *
 * Each write of such a row stores its version in the key's entry, and announces both in a note.
 * Subscribers are sent the notes, and not the table's own changes.  So a version is the same on
 * every node, whether it came in a stream, in a copy or by way of another node.
 *
 * A version is later than the one that it replaces, whatever the clock says.  An entry is purged
 * once no older change can arrive, so a key that has none loses to whatever a stream brings.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "replication/origin.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "base/process.h"
#include "base/query.h"
#include "catalog/note.h"
#include "conflict/cleared.h"
#include "conflict/total.h"
#include "conflict/version.h"
#include "node/standing.h"
#include "placement/route.h"
#include "placement/writers.h"

/*
 * The best guess at the version of a stored row that has no entry: when it was committed here,
 * unless a copy, a rewrite or a restore did that.
 */
RcVersion
rc_version_estimate(const RcTracked *tracked, TupleTableSlot *row)
{
	TransactionId xmin = rc_row_xmin(row);
	RcVersion version = {rc_commit_time(xmin, NULL), tracked->local_node};

	if (version.time < rc_restored_at() || rc_xid_is_neutral(tracked->relid, xmin))
		version.time = 0;
	return version;
}

/* The version of a key, whose stored row may be NULL. A local write from before the table was tracked has no entry. */
RcVersion
rc_version_of_row(const RcTracked *tracked, const RcEntry *entry, TupleTableSlot *row)
{
	RepOriginId origin = InvalidRepOriginId;
	RcVersion untracked;

	if (row == NULL || entry->key_values != (Datum) 0 || tracked->settled_at >= tracked->since ||
		rc_commit_time(rc_row_xmin(row), &origin) >= tracked->since || origin != InvalidRepOriginId)
		return entry->state.version;
	untracked = rc_version_estimate(tracked, row);
	return untracked.time > entry->state.version.time ? untracked : entry->state.version;
}

/* What any new version of the table's rows has to be later than. */
TimestampTz
rc_version_floor(const RcTracked *tracked)
{
	TimestampTz floor = tracked->settled_at;
	ListCell *cell;

	foreach(cell, rc_cleared_load(tracked))
		floor = Max(floor, ((RcCleared *) lfirst(cell))->state.version.time);
	return floor;
}

/* The version for a write that this transaction makes now. Our workers commit with their source's time. */
RcRowState
rc_version_next(const RcTracked *tracked, TimestampTz floor)
{
	static FullTransactionId transaction;
	static int64 step;

	if (!FullTransactionIdEquals(transaction, GetTopFullTransactionId()))
		step = 0;
	transaction = GetTopFullTransactionId();
	return (RcRowState){{Max(GetCurrentTimestamp(), Max(floor, rc_tenants_floor()) + 1), tracked->local_node, ++step}, .at_commit = !rc_process_is_ours()};
}

static HeapTuple
flatten(TupleTableSlot *row)
{
	HeapTuple tuple = row != NULL ? ExecCopySlotHeapTuple(row) : NULL;

	return tuple != NULL && HeapTupleHasExternal(tuple) ? toast_flatten_tuple(tuple, row->tts_tupleDescriptor) : tuple;
}

/* The note that has subscribers sent a change of a row, which has the layout of "rel". One that "leaves" was not deleted. */
RcNote
rc_version_note(const RcTracked *tracked, Relation rel, TupleTableSlot *old, TupleTableSlot *new, const RcRowState *state, RcNoteReach reach,
				bool leaves)
{
	RcNote note = {.kind = leaves ? RC_NOTE_LEAVE : RC_NOTE_ROW,
				   .relid = RelationGetRelid(rel),
				   .reach = reach,
				   .old_row = flatten(old),
				   .new_row = flatten(new),
				   .state = rc_note_pack_state(state, RelationGetDescr(rel))};

	if (tracked->tenancy != NULL && tracked->tenancy->on_hub && !state->is_moving)
		rc_route_note(tracked->tenancy, old, new, &note);
	return note;
}

/* Write such a note at once, for every subscriber. */
void
rc_version_announce(const RcTracked *tracked, Relation rel, TupleTableSlot *old, TupleTableSlot *new, const RcRowState *state)
{
	RcNote note = rc_version_note(tracked, rel, old, new, state, RC_REACH_ALL, false);

	rc_note_write(&note);
}

/* A trigger's statement can write a row again before the first write's turn has come. */
static bool
is_overtaken(const RcEntry *entry, const RcLocalWrite *write)
{
	return entry->is_ours && write->command < entry->command;
}

/* The old row's worker may not have been sent the row that has its key now. One that has passes over this version. */
static void
recall_overtaken(const RcTracked *tracked, const RcEntry *entry, const RcLocalWrite *write)
{
	RcNote note = rc_version_note(tracked, write->rel, write->old, NULL, &(RcRowState){entry->state.version, entry->state.at_commit}, RC_REACH_ALL, true);

	note.kind = RC_NOTE_STRAY;
	rc_note_write(&note);
}

static bool
store_write(RcTracked *tracked, RcEntry *entry, const RcRowState *state, const RcLocalWrite *write, TupleTableSlot *old,
			TupleTableSlot *new)
{
	List *totals = write->time != 0 && new != NULL ? rc_totals_rebase(rc_totals_merge(entry->state.totals, write->totals, NULL), tracked->counters, new)
												   : rc_totals_follow_write(entry->state.totals, tracked, old, new, write->joint);

	entry->state = (RcRowState){state->version, state->at_commit, .totals = totals};
	entry->deleted = new == NULL;
	entry->command = Min(write->command, GetCurrentCommandId(true));
	return rc_entry_write(tracked, entry, new != NULL ? new : old);
}

/* Returns false if the key's entry has been written meanwhile. Storing a write twice does no harm. */
static bool
try_write(RcTracked *tracked, const RcLocalWrite *write)
{
	TupleTableSlot *old = write->old;
	TupleTableSlot *new = write->new;
	RcEntry entry = rc_entry_read(tracked, new != NULL ? new : old);
	RcEntry former = entry;
	RcRowState state;
	TimestampTz floor;
	bool is_moved = false;

	if (old != NULL && new != NULL)
	{
		pg_uuid_t key = rc_key_digest(tracked->key, old, false);

		is_moved = !rc_uuid_equal(&key, &entry.key);
		if (is_moved)
			former = rc_entry_read(tracked, old);
	}
	if (is_overtaken(&former, write))
	{
		if ((new == NULL || is_moved) && tracked->tenancy != NULL && tracked->tenancy->on_hub && !tracked->tenancy->lists_tenants)
			recall_overtaken(tracked, &former, write);
		old = NULL;
	}
	if (is_overtaken(&entry, write))
		new = NULL;
	if (old == NULL && new == NULL)
		return true;

	floor = Max(write->floor, Max(entry.state.version.time, former.state.version.time));
	state = rc_version_next(tracked, floor);

	/* A joint write keeps its row's place among the writes that are on their way. */
	if (write->time != 0 || write->joint != NULL)
		state = (RcRowState){{Max(write->time, floor + 1), state.version.author, state.version.step}};
	if (new != NULL && !store_write(tracked, &entry, &state, write, is_moved ? NULL : old, new))
		return false;
	if (old != NULL && (is_moved || new == NULL) && !store_write(tracked, &former, &state, write, old, NULL))
		return false;

	state.totals = new != NULL ? entry.state.totals : former.state.totals;
	state.former_totals = is_moved && old != NULL && new != NULL ? former.state.totals : NIL;
	rc_version_announce(tracked, write->rel, old != NULL && write->announced_old != NULL ? write->announced_old : old, new, &state);
	return true;
}

/* Give a write that this node has made its version, and announce it. */
void
rc_version_local_write(RcTracked *tracked, const RcLocalWrite *write)
{
	Assert(tracked->kind == RC_TRACK_VERSIONS && tracked->key != NULL);
	while (!try_write(tracked, write))
		CHECK_FOR_INTERRUPTS();
}
