/*-------------------------------------------------------------------------
 *
 * shared.c
 *	  Applying changes to a table whose policy compares times.
 *
 * Each key has a version, and the later of two wins.  A change of key is a delete and an insert,
 * each of which may win or lose.  A counter's totals are merged whichever wins.  Whatever changes
 * a key's state here is announced to this node's own subscribers.
 *
 * Entries are purged once every peer has had them, so a copy also meets keys that have none, on
 * either side.  Each side knows up to when it has had the other's entries ("seen"), and up to
 * when it has purged its own ("settled").  A node that has not seen what the other has settled
 * has gone back or been away, and is outdated:
 *
 *    the source has   we have     what wins
 *    an entry         an entry    the later
 *    an entry         none        the source's, unless we have seen it
 *    none             an entry    ours, unless only we are outdated and the source has seen it
 *    none             none        the side that is not outdated; else the later commit here or there
 *
 * A worker's colocated tables depart from this, as a move brings rows without entries: see weigh_copy().
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/tableam.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "apply/conflict.h"
#include "apply/heap.h"
#include "apply/lookup.h"
#include "apply/received.h"
#include "apply/shared.h"
#include "apply/tenant.h"
#include "base/query.h"
#include "conflict/cleared.h"
#include "conflict/total.h"

/* One key, as it stands here and as the change would have it. */
typedef struct Key
{
	const RcRow *row; /* gives it */
	RcLeaf *leaf;	  /* whose "found" has it, or NULL */
	RcEntry entry;
	RcVersion local;
	RcVersion remote;
	bool is_known;		/* the change tells nothing new of its version */
	bool is_imposed;	/* it replaces what we have with no comparison */
	bool is_replaced;	/* and so do its version and totals, which the changes still to come build on */
	List *totals;		/* merged */
	bool is_disputed;	/* the source must hear of those too */
	bool overrules;		/* the source must take what we have, although that has no entry yet */
	bool by_difference; /* the change has none, so each node adds its increments to a base of its own */
} Key;

static TupleTableSlot *
form_key(RcTarget *target, const Key *key)
{
	return rc_target_form_row(target, key->row, false);
}

static RcVersion
later_of(RcVersion a, RcVersion b)
{
	return rc_version_compare(&a, &b) > 0 ? a : b;
}

/* An insert need not look for its row or its entry while nothing speaks for one: the unique indexes will. */
static bool
may_skip_lookup(const RcArrival *change)
{
	const RcWriter *writer = change->target->writer;

	return change->type == RC_MSG_INSERT && writer->mode == RC_WRITE_FAST && !rc_writer_is_copying(writer);
}

/* The truncate of a partition locks only that, and may have committed while we waited for it. */
static void
enter_leaf(RcTarget *target, const Key *key)
{
	(void) rc_leaf_locate(target, form_key(target, key));
	if (target->leaves_entered != list_length(target->leaves))
		rc_target_read_cleared(target);
}

/* The later of that version and those of the removals that cover a key. */
static RcVersion
with_cleared(RcTarget *target, const Key *key, RcVersion version)
{
	ListCell *cell;

	foreach(cell, target->cleared)
	{
		if (rc_cleared_covers(lfirst(cell), target->rel, target->estate, form_key(target, key)))
			version = later_of(version, ((RcCleared *) lfirst(cell))->state.version);
	}
	return version;
}

static Key
read_key(const RcArrival *change, const RcRow *row)
{
	RcTarget *target = change->target;
	RcArrival probe = {target, .key = row};
	Key key = {row};

	if (target->key_routes)
		enter_leaf(target, &key);
	if (!may_skip_lookup(change))
		key.leaf = rc_plain_find(&probe);
	if (may_skip_lookup(change) && !target->remote->reuses_keys)
		key.entry = rc_entry_assume(target->tracked, form_key(target, &key));
	else
		key.entry = rc_entry_read(target->tracked, form_key(target, &key));
	target->remote->reuses_keys |= change->type == RC_MSG_INSERT && key.entry.exists;

	/* We may have waited for its insert. */
	if (key.leaf == NULL && key.entry.exists && !key.entry.deleted)
		key.leaf = rc_plain_find(&probe);
	key.local = rc_version_of_row(target->tracked, &key.entry, key.leaf != NULL ? key.leaf->found : NULL);
	if (key.leaf == NULL)
		key.local = with_cleared(target, &key, key.local);
	return key;
}

static bool
source_is_outdated(const RcTarget *target)
{
	return target->subscribed->heard && target->remote->seen != 0 && target->tracked->settled_at > target->remote->horizon.seen;
}

/* In a copy: does a key for which the source has no entry, nor perhaps a row, overrule ours? */
bool
rc_shared_takes_absence(const RcTarget *target)
{
	return rc_target_is_outdated(target) && target->remote->horizon.seen != 0 && !source_is_outdated(target);
}

static RcVersion
just_after(RcVersion version)
{
	version.step++;
	return version;
}

/* On a hub: has it had this very row while the table was collected? What it has made of it since then stands. */
static bool
was_collected(const RcArrival *change)
{
	RcTarget *target = change->target;

	return target->writer->subscription->from_worker && target->remote->seen == 0 &&
		   (change->state->version.time != 0 || !target->subscribed->rejoining) && rc_received_has(target, change->state);
}

/* On a hub: was the change made before the table's entries began? Then none tells what the hub has done to its row. */
static bool
predates_entries(const RcArrival *change, const Key *key)
{
	const RcTarget *target = change->target;

	return unlikely(change->attempt->version.time < target->tracked->since) && target->writer->subscription->from_worker &&
		   !key->entry.exists && !change->attempt->forced;
}

/* Such an update may be of a row that the hub has deleted. */
static bool
may_revive(const RcArrival *change, const Key *key)
{
	const RcTarget *target = change->target;

	if (!rc_writer_is_copying(target->writer))
		return change->type == RC_MSG_UPDATE && predates_entries(change, key);
	return change->state != NULL && change->state->was_updated && target->remote->seen == 0 && !key->entry.exists &&
		   target->writer->subscription->from_worker && rc_received_is_pruned(target);
}

/* The table at the head of this file. */
static void
weigh_copy(const RcArrival *change, Key *key)
{
	const RcTarget *target = change->target;
	const RcRowState *ours = key->entry.exists ? &key->entry.state : NULL;
	TimestampTz stored_at = change->state->stored_at;
	bool may_guess = ours == NULL && key->leaf != NULL && key->local.time == 0;

	key->is_replaced = rc_tenant_takes_copy(change, &key->entry);
	if (key->is_replaced)
	{
		key->local = (RcVersion){0};
		key->is_imposed = true;
		may_guess = false;
	}
	else if (stored_at == 0 && rc_shared_takes_absence(target) && (ours == NULL || ours->stored_at <= target->remote->horizon.seen))
		key->is_imposed = true;
	else if (stored_at != 0 && ours == NULL && stored_at <= target->remote->seen)
	{
		/* A row that came with its tenant has never had an entry here, and may be of a commit that the hub has lost. */
		key->is_known = !rc_target_holds_tenants(target) || source_is_outdated(target);
		may_guess &= key->is_known;
	}
	else if (stored_at != 0)
		may_guess &= target->remote->seen == 0;
	else if (ours == NULL && was_collected(change))
		key->overrules = true;
	else
		key->is_known = target->remote->seen != 0 && (ours != NULL || (source_is_outdated(target) && !rc_target_is_outdated(target)));

	/* A source that does not hear from us has no way to give in. */
	if (may_guess && target->subscribed->heard)
		key->local = rc_version_estimate(target->tracked, key->leaf->found);
	if (key->overrules)
		key->local = (RcVersion){Max(key->local.time, key->remote.time) + 1, target->tracked->local_node};
	if (key->is_imposed)
		key->remote = later_of(key->remote, just_after(key->local));
}

/* A source that keeps no versions sends its own changes in order, whatever its clock has said. */
static void
weigh(const RcArrival *change, Key *key)
{
	bool is_copy = rc_writer_is_copying(change->target->writer);
	bool has_author = rc_uuid_equal(&change->attempt->version.author, &key->local.author);

	key->remote = change->attempt->version;
	if (!is_copy && key->leaf != NULL && predates_entries(change, key) && !rc_conflict_row_is_ours(key->leaf))
		key->local = later_of(key->local, rc_version_estimate(change->target->tracked, key->leaf->found));
	if (change->state == NULL && has_author && !is_copy)
		key->remote = later_of(key->remote, just_after(key->local));
	if (change->state != NULL && is_copy)
		weigh_copy(change, key);
	if (has_author && !key->is_imposed && rc_version_compare(&key->remote, &key->local) <= 0)
		key->is_known = !change->attempt->forced;
}

static bool
is_later(const RcArrival *change, const Key *key)
{
	return !key->is_known && !change->attempt->declined && rc_version_compare(&key->remote, &key->local) > 0;
}

static const char *
counter_name(const RcTarget *target, int column)
{
	return target->table->columns[column].name;
}

/* A table that does not count a column yet keeps the winner's totals, which its value goes with. */
static void
merge_totals(const RcArrival *change, Key *key, List *theirs)
{
	const RcTarget *target = change->target;
	List *ours = key->entry.state.totals;
	ListCell *cell;

	if (target->counters == NIL || key->is_replaced)
	{
		key->totals = is_later(change, key) ? theirs : ours;
		return;
	}
	foreach(cell, key->leaf != NULL ? target->counters : NIL)
	{
		const char *name = counter_name(target, lfirst_int(cell));

		if (!rc_totals_cover(ours, name) && rc_totals_have_base(theirs, name))
			ours = rc_totals_with_base(ours, name, rc_counter_value(key->leaf->found, name));
	}
	key->totals = rc_totals_merge(ours, theirs, rc_writer_is_copying(target->writer) ? &key->is_disputed : NULL);
}

/* Put the values of the key's counters into the attempt. Those that come with no totals go by their difference. */
static void
count(RcArrival *change, Key *key, RcLeaf *leaf)
{
	RcTarget *target = change->target;
	List *theirs = change->state != NULL ? change->state->totals : NIL;
	RcRow *counts;
	ListCell *cell;

	if (target->counters == NIL)
		return;
	if (leaf != NULL && theirs == NIL)
		rc_plain_count(change, leaf);
	key->by_difference = change->attempt->counts != NULL;
	counts = rc_row_overlay(target, change->attempt->counts, NULL);
	foreach(cell, target->counters)
	{
		int i = lfirst_int(cell);
		const char *name = counter_name(target, i);
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(target->rel), target->columns[i].attnum - 1);
		Oid function;
		Oid ioparam;

		if (!rc_totals_cover(key->totals, name))
			continue;
		if (counts->given[i])
		{
			getTypeOutputInfo(column->atttypid, &function, &(bool){false});
			key->totals = rc_totals_add_to_base(key->totals, name, OidOutputFunctionCall(function, counts->values[i]));
			continue;
		}
		getTypeInputInfo(column->atttypid, &function, &ioparam);
		counts->values[i] = OidInputFunctionCall(function, unconstify(char *, rc_totals_value(key->totals, name)), ioparam, column->atttypmod);
		counts->nulls[i] = false;
		counts->given[i] = true;
	}
	change->attempt->counts = counts;
	change->counts_change = leaf != NULL && !rc_found_equals(leaf, counts);
}

/* Did the change's author not know the row as it is here? */
static bool
is_concurrent(const RcArrival *change, const Key *key)
{
	if (change->type == RC_MSG_INSERT && change->target->writer->copy_kind != RC_COPY_LEVEL)
		return true;
	return key->local.time != 0 && !rc_uuid_equal(&key->local.author, &key->remote.author) &&
		   (change->old == NULL || !rc_found_equals(key->leaf, change->old));
}

/* A copy of a row that came from a third node may just be out of date. */
static bool
loses_quietly(const RcArrival *change, const Key *key)
{
	const RcWriter *writer = change->target->writer;

	return key->is_known || change->attempt->declined ||
		   (rc_writer_is_copying(writer) && !is_later(change, key) &&
			(key->remote.time == 0 || !rc_uuid_equal(&key->remote.author, &writer->subscription->source_uuid)));
}

static RcOutcome
meet_row(const RcArrival *change, const Key *key)
{
	RcAttempt *attempt = change->attempt;
	const RcTarget *target = change->target;
	RcOrder order = is_later(change, key) ? RC_REMOTE_LATER : RC_REMOTE_EARLIER;
	bool is_copy = rc_writer_is_copying(target->writer);

	if (loses_quietly(change, key))
		return rc_plain_write_counts(change, key->leaf);

	/* An equal row is not written again, but its later version is kept and passed on. */
	if (change->type == RC_MSG_INSERT && rc_found_equals(key->leaf, change->row) && !change->counts_change)
	{
		attempt->conflicted = attempt->identical = true;
		attempt->kind = RC_INSERT_EXISTS;
		attempt->action = order == RC_REMOTE_LATER ? RC_ACTION_APPLY : RC_ACTION_KEEP;
		if (order != RC_REMOTE_LATER || (is_copy && (change->state == NULL || change->state->stored_at == 0) && !(key->is_replaced && key->entry.exists)))
			return RC_NOT_WRITTEN;
		attempt->old_leaf = attempt->new_leaf = key->leaf;
		attempt->new_row = key->leaf->found;
		return rc_heap_lock(key->leaf) ? RC_WRITTEN : RC_AGAIN;
	}
	if (key->is_imposed)
		return rc_plain_overwrite(change, key->leaf);
	if (is_concurrent(change, key) ||
		(order == RC_REMOTE_EARLIER && target->policies->by_kind[rc_plain_kind(change)] == RC_POLICY_LAST_UPDATE_WINS))
		return rc_plain_decide(change, key->leaf, order);
	return is_copy && target->subscribed->rejoining ? rc_plain_overwrite(change, key->leaf) : rc_plain_write(change, key->leaf);
}

static RcOutcome
meet_no_row(const RcArrival *change, const Key *key)
{
	if (loses_quietly(change, key))
		return RC_NOT_WRITTEN;

	if (is_later(change, key) && may_revive(change, key))
		return rc_plain_park(change, RC_UPDATE_MISSING, "the row is not here, and may be one that has been deleted here");

	/* A copy sends each delete that it knows of, whether or not we ever had the row. */
	if (change->row == NULL && rc_writer_is_copying(change->target->writer))
		return is_later(change, key) ? RC_WRITTEN : RC_NOT_WRITTEN;
	if (is_later(change, key) && change->type != RC_MSG_INSERT && rc_tenant_is_filling(change))
		return change->row != NULL ? rc_plain_meet_no_row(&(RcArrival){change->target, change->attempt, RC_MSG_INSERT, change->row, NULL, change->row}, RC_REMOTE_LATER)
								   : RC_WRITTEN;
	return rc_plain_meet_no_row(change, is_later(change, key) ? RC_REMOTE_LATER : RC_REMOTE_EARLIER);
}

/* Returns false if another transaction has written the key, and we have written nothing. */
static bool
store(RcTarget *target, Key *key, RcVersion version, bool deleted)
{
	const RcAttempt *attempt = &target->writer->attempt;

	/* A new row may be in the slot in which a key is formed, and has yet to be announced. */
	TupleTableSlot *row = key->leaf != NULL ? key->leaf->found : deleted ? form_key(target, key)
																		 : attempt->new_row;

	key->entry.state = (RcRowState){version, .totals = key->totals};
	key->entry.deleted = deleted;
	key->entry.command = FirstCommandId;
	if (rc_entry_write(target->tracked, &key->entry, row))
		return true;
	if (attempt->old_leaf != NULL || attempt->new_leaf != NULL)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE), errmsg("a row was written here while it was being inserted"));
	return false;
}

static void
relay(const RcTarget *target, RcNote note)
{
	if (target->writer->mode == RC_WRITE_SUBXACT)
		rc_note_write(&note);
	else
		rc_note_gather(&note);
}

/* Tell our own subscribers what has become of the key. A delete that found no row may find one there. */
static void
announce(RcTarget *target, const Key *key, List *former_totals)
{
	const RcAttempt *attempt = &target->writer->attempt;
	RcLeaf *old = attempt->old_leaf;
	RcLeaf *new = attempt->new_leaf;
	RcNoteReach reach = key->is_disputed || key->overrules ? RC_REACH_ALL : RC_REACH_OTHERS;
	RcRowState state = {key->entry.state.version, .totals = key->by_difference ? NIL : key->totals, .former_totals = former_totals};

	/* A row in an old shape has kept our values of the new columns, so its author must take it back. */
	if (target->table != target->remote->table && old != NULL && old == new)
	{
		state.version = just_after(state.version);
		reach = RC_REACH_ALL;
	}
	if (!target->relays && reach != RC_REACH_ALL)
		return;
	if (old == NULL && new == NULL && key->leaf != NULL)
		relay(target, rc_version_note(target->tracked, key->leaf->rel, key->leaf->found, key->leaf->found, &state, reach, false));
	else if (old == NULL && new == NULL)
		relay(target, rc_version_note(target->tracked, target->rel, form_key(target, key), NULL, &state, reach, false));
	else if (old == new)
		relay(target, rc_version_note(target->tracked, new->rel, old->found, attempt->new_row, &state, reach, false));
	else
	{
		if (old != NULL)
			relay(target, rc_version_note(target->tracked, old->rel, old->found, NULL, &(RcRowState){state.version, .totals = new != NULL ? former_totals : key->totals},
										  reach, new != NULL || attempt->change->leaves));
		if (new != NULL)
			relay(target, rc_version_note(target->tracked, new->rel, NULL, attempt->new_row, &(RcRowState){state.version, .totals = key->totals}, reach, false));
	}
}

/* A row that a first copy finds settled needs no entry here either, unless others are to get it from us. */
static bool
needs_entry(const RcArrival *change, const Key *key)
{
	return !rc_writer_is_copying(change->target->writer) || change->target->relays || key->entry.exists ||
		   change->state == NULL || change->state->stored_at != 0;
}

static bool
was_set_aside(const RcAttempt *attempt)
{
	return attempt->lifted || (attempt->conflicted && (attempt->action == RC_ACTION_PARK || attempt->action == RC_ACTION_HOLD ||
													   attempt->kind == RC_APPLY_ERROR));
}

static bool
is_anothers(const RcArrival *change, const Key *key)
{
	return key->leaf != NULL && rc_target_places_tenants(change->target) && !rc_tenant_admits_found(change, key->leaf);
}

static RcOutcome
apply_to_key(RcArrival change, const RcRow *row, List *totals)
{
	RcTarget *target = change.target;
	RcAttempt *attempt = change.attempt;
	Key key = read_key(&change, row);
	RcOutcome outcome;
	bool has_row;

	attempt->old_leaf = attempt->new_leaf = NULL;
	attempt->counts = NULL;
	if (is_anothers(&change, &key))
		return RC_NOT_WRITTEN;
	weigh(&change, &key);
	merge_totals(&change, &key, totals);
	count(&change, &key, key.leaf);
	outcome = key.leaf != NULL ? meet_row(&change, &key) : meet_no_row(&change, &key);

	if (attempt->lifted && key.leaf != NULL && target->relays)
		relay(target, rc_version_note(target->tracked, key.leaf->rel, key.leaf->found, NULL, &(RcRowState){just_after(key.local)}, RC_REACH_OTHERS, true));
	attempt->partly_written |= key.overrules && !attempt->identical;
	if (outcome == RC_AGAIN || was_set_aside(attempt) || !needs_entry(&change, &key) ||
		(outcome == RC_NOT_WRITTEN && key.totals == key.entry.state.totals && !attempt->partly_written))
		return outcome;

	has_row = attempt->new_leaf != NULL || (key.leaf != NULL && attempt->old_leaf == NULL);
	attempt->partly_written |= outcome == RC_NOT_WRITTEN;
	if (outcome == RC_NOT_WRITTEN && key.leaf != NULL && attempt->old_leaf == NULL && !rc_heap_lock(key.leaf))
		return RC_AGAIN;
	if (!store(target, &key, outcome == RC_WRITTEN ? key.remote : key.local, !has_row))
		return RC_AGAIN;
	announce(target, &key, NIL);
	return outcome;
}

/* The update is made as one if it wins under both keys, so that the row keeps what only this node has of it. */
static RcOutcome
change_key(RcArrival *change, List *totals, List *former_totals)
{
	RcTarget *target = change->target;
	RcAttempt *attempt = change->attempt;
	Key new = read_key(change, change->row);
	Key old = read_key(change, change->key);
	RcOutcome outcome;

	if (is_anothers(change, &old) || is_anothers(change, &new))
		return RC_NOT_WRITTEN;
	weigh(change, &old);
	weigh(change, &new);
	if (old.leaf == NULL || new.leaf != NULL || !is_later(change, &old) || !is_later(change, &new))
	{
		RcArrival half = {target, attempt, RC_MSG_DELETE, change->key, change->old, .state = change->state};

		if (apply_to_key(half, change->key, former_totals) == RC_AGAIN)
			return RC_AGAIN;
		if (was_set_aside(attempt))
			return RC_NOT_WRITTEN;
		attempt->touched = true;
		half = (RcArrival){target, attempt, RC_MSG_INSERT, change->row, NULL, change->row, change->state};
		outcome = apply_to_key(half, change->row, totals);
		attempt->partly_written = !was_set_aside(attempt);
		return outcome;
	}

	merge_totals(change, &old, former_totals);
	merge_totals(change, &new, totals);
	count(change, &new, old.leaf);
	outcome = meet_row(change, &old);
	if (outcome != RC_WRITTEN)
		return outcome;
	(void) store(target, &old, old.remote, true);
	(void) store(target, &new, new.remote, attempt->new_leaf == NULL);
	announce(target, &new, old.totals);
	return outcome;
}

static void
assert_row(RcTarget *target, Relation rel, TupleTableSlot *row, bool exists)
{
	TimestampTz floor = Max(target->writer->attempt.version.time, rc_version_floor(target->tracked));

	rc_version_local_write(target->tracked, &(RcLocalWrite){rel, row, exists ? row : NULL, NULL, InvalidCommandId, floor});
}

static bool
assert_key(const RcArrival *change, const RcRow *row)
{
	RcLeaf *leaf = rc_lookup_find(change->target, row);

	if (leaf != NULL && !rc_heap_lock(leaf))
		return false;
	assert_row(change->target, leaf != NULL ? leaf->rel : change->target->rel,
			   leaf != NULL ? leaf->found : rc_target_form_row(change->target, row, false), leaf != NULL);
	return true;
}

/*
 * A person's decision is a write of this node's, which every other node takes. So is the row that
 * stood in a declined change's way: the change's author has had to park it.
 */
static RcOutcome
assert_decision(const RcArrival *change)
{
	RcTarget *target = change->target;
	RcLeaf *leaf;

	if (change->attempt->declined && change->row != NULL && rc_target_places_tenants(change->target))
		rc_tenant_take_back(change);
	if (!assert_key(change, change->key) || (change->row != NULL && change->row != change->key && !assert_key(change, change->row)))
		return RC_AGAIN;
	leaf = change->attempt->declined && change->row != NULL ? rc_leaf_locate(target, rc_target_form_row(target, change->row, true)) : NULL;
	if (leaf != NULL)
	{
		bool is_here = rc_lookup_in_leaf(leaf, change->row);
		ItemPointerData self = leaf->found->tts_tid;
		RcCollision collision =
			rc_conflict_find_collision(leaf, rc_leaf_convert(leaf, rc_target_form_row(target, change->row, true)), is_here ? &self : NULL);

		if (collision.rows > 0 && table_tuple_fetch_row_version(leaf->rel, &collision.tid, SnapshotAny, leaf->found) && rc_heap_lock(leaf))
			assert_row(target, leaf->rel, leaf->found, true);
	}
	return RC_WRITTEN;
}

static bool
keys_differ(const RcArrival *change)
{
	RcTarget *target = change->target;
	pg_uuid_t old;
	pg_uuid_t new;

	if (change->row == NULL || change->row == change->key)
		return false;
	old = rc_key_digest(target->tracked->key, rc_target_form_row(target, change->key, false), false);
	new = rc_key_digest(target->tracked->key, rc_target_form_row(target, change->row, false), false);
	return !rc_uuid_equal(&old, &new);
}

/* Try a change once. */
RcOutcome
rc_shared_try(RcArrival *change)
{
	RcAttempt *attempt = change->attempt;
	const RcWriter *writer = change->target->writer;
	RcOutcome outcome;

	/* That is the state of a row that was still collected when it was written. */
	if (rc_arrival_is_edit(change))
		change->state = NULL;
	if (change->state != NULL)
		attempt->version = change->state->version;
	rc_writer_check_clock(attempt->version.time);

	if (change->state != NULL && change->state->is_moving && !attempt->declined)
		return rc_tenant_take_row(change);
	if (rc_target_places_tenants(change->target) && !rc_tenant_admits(change))
		return RC_NOT_WRITTEN;

	/* A batched row's entry comes before it, where an application's comes after. */
	if (may_skip_lookup(change))
		rc_writer_give_way(true);

	if (keys_differ(change))
		outcome = change_key(change, change->state != NULL ? change->state->totals : NIL, change->state != NULL ? change->state->former_totals : NIL);
	else
		outcome = apply_to_key(*change, change->key, change->state != NULL ? change->state->totals : NIL);

	if (writer->xact_kind == RC_XACT_BY_HAND && (attempt->declined ? outcome != RC_AGAIN : attempt->forced && outcome == RC_WRITTEN))
		return assert_decision(change);
	return outcome;
}

/* In a copy: has the source had leaf->found as it is here? */
bool
rc_shared_found_is_known(RcLeaf *leaf)
{
	RcEntry entry = rc_entry_read(leaf->target->tracked, leaf->found);

	return !entry.exists || entry.state.stored_at <= leaf->target->remote->horizon.seen;
}

/* Delete leaf->found if it is older than that version, or with none, whatever its version is. */
RcOutcome
rc_shared_remove_found(RcLeaf *leaf, const RcVersion *version)
{
	RcTarget *target = leaf->target;
	Key key = {.leaf = leaf, .entry = rc_entry_read(target->tracked, leaf->found)};
	bool is_stray = rc_target_holds_tenants(target) && (rc_tenant_found_is_stray(leaf) || (version == NULL && rc_tenant_found_is_arriving(leaf)));
	RcOutcome outcome;

	key.local = rc_version_of_row(target->tracked, &key.entry, leaf->found);
	key.totals = key.entry.state.totals;
	if (version != NULL && rc_version_compare(version, &key.local) <= 0)
		return RC_NOT_WRITTEN;
	target->writer->attempt.new_leaf = NULL;
	outcome = rc_modify_delete(leaf);
	if (outcome != RC_WRITTEN)
		return outcome;

	/* Another worker's row lives on, and may be sent here again. */
	key.entry.state.version = version != NULL ? *version : just_after(key.local);
	if (!is_stray)
		(void) store(target, &key, key.entry.state.version, true);
	else if (key.entry.exists)
		rc_entry_remove(target->tracked, &key.entry);
	announce(target, &key, NIL);
	return outcome;
}
