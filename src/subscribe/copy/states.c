/*-------------------------------------------------------------------------
 *
 * states.c
 *	  What a copy's source sends beside the rows of a tracked table.
 *
 * A table with versions sends its deletes first, and then each row with its version.  A collected
 * table sends each row's birth and stamps, and leaves out those that the other holder must have had
 * as they are.  A hub sends only what it has edited, unless the worker has lost more.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_authid.h"

#include "base/query.h"
#include "base/session.h"
#include "conflict/cleared.h"
#include "conflict/version.h"
#include "placement/lookup.h"
#include "subscribe/copy/states.h"

struct RcStateScan
{
	RcTracked *tracked;
	RcSource *source; /* of the table itself */
	RcFrameWriter *writer;
	TimestampTz seen; /* by the subscriber */
	TimestampTz went_back_at;
	bool is_write_back;
	bool is_in_mesh;  /* the subscriber takes only our own changes */
	bool has_deletes; /* still to send */
	RcLeafMoves moves;

	/* If the subscriber gets only its tenants' rows. */
	RcTenantCache *placement;
	int32 node_id;
};

static void
write_cleared(const RcStateScan *scan)
{
	ListCell *cell;

	foreach(cell, rc_cleared_load(scan->tracked))
	{
		const RcCleared *cleared = lfirst(cell);

		rc_write_clearing(scan->writer, &(RcClearing){scan->source->table.id, cleared->condition, false, &cleared->state});
	}
}

/*
 * What a worker has written while the table was shared goes back to it as an edit, and it would add its own increments
 * again: see apply/late.c. So its copy has to stand in for all of those.
 */
static void
require_no_late_changes(Relation rel, const pg_uuid_t *worker)
{
	RcRoleScope scope;
	bool has_more;

	rc_role_enter(BOOTSTRAP_SUPERUSERID, &scope);
	(void) rc_session_fix_settings();
	has_more = rc_query_value("SELECT true FROM repcoord.subscribed_table t JOIN repcoord.subscription_detail s ON s.id = t.subscription "
							  "WHERE (target, source_uuid) = ($1::oid, $2::uuid) AND heard",
							  rc_oid_to_text(RelationGetRelid(rel)), rc_uuid_to_text(worker)) != NULL;
	rc_role_leave(&scope);
	if (has_more)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the hub has yet to get what this worker wrote while table \"%s\" was shared", RelationGetRelationName(rel)));
}

/* Describe the table, after its horizon if it has one. Returns NULL if its rows go with no states. */
RcStateScan *
rc_states_begin(Relation rel, RcSource *source, const RcOutputOptions *options, Snapshot snapshot, RcFrameWriter *writer)
{
	const RcProjection *projection = source->projection;
	RcTracked *tracked = rc_tracked_open(rel, snapshot);
	RcStateScan *scan = palloc(sizeof(RcStateScan));

	if (tracked != NULL && (tracked->kind == RC_TRACK_EDITS ? !projection->has_two_holders : projection->keyless))
		tracked = NULL;
	*scan = (RcStateScan){tracked, source, writer, options->seen, .is_write_back = projection->operations[RC_OP_WRITE_BACK],
						  .is_in_mesh = options->local_only};
	if (projection->by_tenant)
	{
		if (tracked == NULL || tracked->tenancy == NULL)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE), errmsg("colocated table \"%s\" has no versions", source->table.relname),
					errhint("Call repcoord.colocate() for it again."));
		scan->placement = rc_tenant_cache_create(true, snapshot);
		scan->node_id = options->recipient->has_id ? options->recipient->id : 0;
	}
	if (tracked != NULL)
	{
		RcSeen theirs = options->node_uuid != NULL ? rc_tracked_seen(tracked, options->node_uuid) : (RcSeen){0};

		if (scan->is_write_back && tracked->counters != NIL && options->node_uuid != NULL)
			require_no_late_changes(rel, options->node_uuid);
		scan->went_back_at = scan->is_write_back ? theirs.went_back_at : 0;
		rc_write_horizon(writer, &(RcHorizon){Max(tracked->settled_at, scan->went_back_at), theirs.time});
	}
	rc_write_table(&writer->messages, &source->table);

	scan->has_deletes = tracked != NULL && tracked->kind == RC_TRACK_VERSIONS && projection->operations[RC_OP_DELETE];
	if (scan->has_deletes)
	{
		write_cleared(scan);
		rc_entries_begin(tracked);
	}
	return tracked != NULL || scan->is_write_back ? scan : NULL;
}

static bool
is_subscribers(const RcStateScan *scan, TupleTableSlot *row)
{
	return scan->placement == NULL || rc_route_has(rc_tenant_cache_get(scan->placement, rc_tenant_of(scan->tracked->tenancy, row))->route, scan->node_id);
}

/*
 * In a mesh, a subscriber gets a third node's changes from that node alone. If that has lost commits, having seen
 * our entries is no proof of having had those, so they count as stored when we found out.
 */
static void
date_entry(const RcStateScan *scan, RcEntry *entry)
{
	if (scan->is_in_mesh && entry->exists && !rc_uuid_equal(&entry->state.version.author, &scan->tracked->local_node))
		entry->state.stored_at = Max(entry->state.stored_at, rc_tracked_seen(scan->tracked, &entry->state.version.author).went_back_at);
}

/* Look at one more entry, and send it if it is a delete. Returns false once there are none left. */
bool
rc_states_write_delete(RcStateScan *scan)
{
	RcSource *source = scan->source;
	RcEntry entry;
	char *reason;

	scan->has_deletes = scan->has_deletes && rc_entries_next(scan->tracked, &entry);
	if (!scan->has_deletes || !entry.deleted || entry.key_values == (Datum) 0)
		return scan->has_deletes;
	date_entry(scan, &entry);
	rc_key_parse(scan->tracked->key, entry.key_values, ExecStoreAllNullTuple(source->old_slot));
	if (scan->tracked->tenancy != NULL)
		rc_tenant_put(scan->tracked->tenancy, entry.tenant, source->old_slot);
	if (is_subscribers(scan, source->old_slot) && rc_source_test(source, source->copy_filter, source->old_slot, &reason) == RC_ROW_PASSES)
		rc_write_change(scan->writer, &source->table,
						&(RcChange){RC_MSG_DELETE, rc_source_encode(source, source->old_slot, !source->table.whole_rows, false), NULL, &entry.state});
	return true;
}

/* Has the subscriber lost edits of its own, or gone back or been away past what has been purged here? */
static bool
has_lost_edits(const RcStateScan *scan)
{
	return scan->seen < scan->went_back_at || (scan->seen != 0 && scan->seen < scan->tracked->settled_at);
}

/* Is any row to be sent? A hub need not read a table of which it has edited nothing. */
bool
rc_states_want_rows(const RcStateScan *scan)
{
	RcEntry entry;

	if (!scan->is_write_back)
		return true;
	if (scan->tracked == NULL || scan->tracked->kind != RC_TRACK_EDITS || scan->tracked->key == NULL)
		return false;
	rc_entries_begin(scan->tracked);
	return has_lost_edits(scan) || rc_entries_next(scan->tracked, &entry);
}

/* Call before a leaf's rows. */
void
rc_states_enter_leaf(RcStateScan *scan, Relation leaf)
{
	scan->moves = rc_leaf_moves(scan->tracked, leaf);
}

static bool
is_news(const RcStateScan *scan, const RcRowState *state)
{
	if (state->stamps != NIL || has_lost_edits(scan))
		return true;

	/* Where deletes travel, the subscriber removes what it is not sent. */
	return !scan->is_write_back && (state->version.time == 0 || state->version.time > scan->seen ||
									scan->source->projection->operations[RC_OP_DELETE]);
}

static void
write_collected(RcStateScan *scan, RcSource *source, TupleTableSlot *row, RcEntry *entry)
{
	RcChange change = {RC_MSG_INSERT, NULL, NULL, &entry->state};

	rc_edit_find_birth(scan->tracked, entry, row, &scan->moves);
	if (!is_news(scan, &entry->state))
		return;
	change.row = rc_source_encode(source, row, false, false);
	if (entry->former_key != (Datum) 0)
	{
		TupleTableSlot *former = ExecCopySlot(source->old_slot, row);

		rc_key_parse(scan->tracked->key, entry->former_key, former);
		change.key = rc_source_encode(source, former, !source->table.whole_rows, false);
	}
	if (change.key != NULL || scan->is_write_back)
		change.type = RC_MSG_UPDATE;
	if (scan->is_write_back && !has_lost_edits(scan))
		rc_change_keep_stamped(&source->table, &change);
	rc_write_change(scan->writer, &source->table, &change);
}

/* A change of key may have dropped the entry of a write that the subscriber has yet to get. */
static bool
has_lost_entry(const RcStateScan *scan, TimestampTz written)
{
	return scan->seen != 0 && written > Max(scan->seen, scan->tracked->settled_at) && written < scan->tracked->since;
}

/* Send a stored row that has passed the filter, unless the subscriber has no need of it. */
void
rc_states_write_row(RcStateScan *scan, RcSource *source, TupleTableSlot *row)
{
	RcEntry entry;

	if (!is_subscribers(scan, row))
		return;
	entry = scan->tracked->key != NULL ? rc_entry_read(scan->tracked, row) : (RcEntry){0};
	if (scan->tracked->kind == RC_TRACK_EDITS)
	{
		write_collected(scan, source, row, &entry);
		return;
	}
	entry.state.version = entry.exists ? rc_version_of_row(scan->tracked, &entry, row) : rc_version_estimate(scan->tracked, row);
	if (!entry.exists && has_lost_entry(scan, entry.state.version.time))
		entry.state.stored_at = entry.state.version.time;
	date_entry(scan, &entry);
	entry.state.was_updated = !entry.exists && rc_row_was_updated(row);
	rc_write_change(scan->writer, &source->table, &(RcChange){RC_MSG_INSERT, NULL, rc_source_encode(source, row, false, false), &entry.state});
}

/* Release what the scan holds. */
void
rc_states_end(RcStateScan *scan)
{
	if (scan->tracked != NULL)
		rc_entries_close(scan->tracked);
}
