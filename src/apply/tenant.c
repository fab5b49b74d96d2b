/*-------------------------------------------------------------------------
 *
 * tenant.c
 *	  What a colocated table adds to applying a change by its version.
 *
 * A hub takes from a worker only the rows of the tenants that are placed there, and parks the rest.
 *
 * A worker gets an arriving tenant's changes first, and its other rows among them: see
 * tenants/rows.c.  Each change brings a whole row, and leaves an entry.  So a row that comes
 * with its tenant is inserted unless a change has been here before it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "apply/conflict.h"
#include "apply/lookup.h"
#include "apply/tenant.h"
#include "base/query.h"
#include "placement/route.h"
#include "placement/writers.h"

static const char *
tenant_of_row(RcTarget *target, const RcRow *row)
{
	return rc_tenant_of(target->tracked->tenancy, rc_target_form_row(target, row, false));
}

static bool
is_on_source(const RcTarget *target, const char *name)
{
	return name != NULL && rc_tenant_enter(name, true)->route.workers[0] == target->writer->subscription->source_node_id;
}

static bool
refuse(const RcArrival *change, const char *reason)
{
	(void) rc_plain_park(change, RC_APPLY_ERROR, reason);
	change->attempt->identical = change->attempt->partly_written = false;
	return false;
}

/* Up to when, by the source's clock, a move has brought us all that it has written of a tenant; or 0. */
static TimestampTz
drained_at(const RcTarget *target, const char *name)
{
	return rc_text_to_timestamp(rc_tenants_query("SELECT drained->>$2 FROM repcoord.placement WHERE tenant = $1", name,
												 rc_uuid_to_text(&target->writer->subscription->source_uuid)));
}

/*
 * In a copy: is it merely a row that the worker has had from the hub, or sent before? Its own write is stored
 * anew if the tenant comes back. A hub that has lost a move's end knows of that write only by having it.
 */
static bool
is_no_news(const RcArrival *change, const char *name)
{
	RcTarget *target = change->target;
	const RcRowState *state = change->state;
	bool has_history = state != NULL && target->remote->seen != 0;
	TimestampTz written = has_history ? Min(state->stored_at, state->version.time) : 0;
	RcLeaf *leaf;

	if (has_history && (written <= target->remote->seen || !rc_uuid_equal(&state->version.author, &target->writer->subscription->source_uuid) ||
						written <= drained_at(target, name)))
		return true;
	leaf = rc_plain_find(change);
	if (change->row == NULL)
		return leaf == NULL || !has_history;
	return leaf != NULL && rc_found_equals(leaf, change->row);
}

static bool
admits_row(const RcArrival *change, const RcRow *row, bool is_new)
{
	RcTarget *target = change->target;
	const char *name = tenant_of_row(target, row);
	const RcTenant *tenant = name != NULL ? rc_tenant_enter(name, true) : NULL;
	bool is_copy = rc_writer_is_copying(target->writer);
	bool lists_tenants = target->tracked->tenancy->lists_tenants;

	if (tenant != NULL && !tenant->is_known && !is_new)
		return true;
	if (tenant != NULL && is_new && (!tenant->is_known || (lists_tenants && !tenant->is_live && !is_on_source(target, name))))
		(void) rc_route_place(name, target->writer->subscription->source_node_id, lists_tenants);
	if (is_on_source(target, name))
		return true;

	/* A worker that has had the table before removes such rows as it levels it. */
	if (!is_copy || target->remote->seen == 0)
		change->attempt->stray_tenant = name;
	if (is_copy && is_no_news(change, name))
		return false;
	return refuse(change, name != NULL ? psprintf("tenant \"%s\" is not placed on the worker that wrote this", name) : "the row has no tenant");
}

/* May this change be applied? If not, the attempt says what becomes of it. A person's decision stands. */
bool
rc_tenant_admits(const RcArrival *change)
{
	if (change->attempt->forced || change->attempt->declined)
		return true;
	return (change->row == NULL || admits_row(change, change->row, true)) && (change->key == change->row || admits_row(change, change->key, false));
}

/* The same for the row that is here under its key. */
bool
rc_tenant_admits_found(const RcArrival *change, RcLeaf *leaf)
{
	if (change->attempt->forced || change->attempt->declined || rc_tenant_found_is_sources(leaf))
		return true;
	rc_conflict_keep_found(leaf);
	return refuse(change, "the row that has its key here is of a tenant that lives elsewhere");
}

/* Call once the attempt is over, as its own effects may have been undone. */
void
rc_tenant_dismiss_stray(RcWriter *writer)
{
	const char *name = writer->attempt.stray_tenant;
	RcTenant *tenant = rc_tenant_enter(name, true);

	if (tenant->is_dismissed)
		return;
	tenant->is_dismissed = true;
	rc_tenants_query("SELECT repcoord.dismiss_tenants($2::int, ARRAY[$1])", name, rc_int_to_text(writer->subscription->source_node_id));
	rc_writer_next_command();
}

/* A declined row leaves its tenant's worker, which is not sent the row that stays if that is another's. */
void
rc_tenant_take_back(const RcArrival *change)
{
	RcTarget *target = change->target;
	RcRowState state = rc_version_next(target->tracked, change->attempt->version.time);
	RcLeaf *leaf = rc_lookup_find(target, change->row);
	const char *name = tenant_of_row(target, change->row);
	const char *found = leaf != NULL ? rc_tenant_of(target->tracked->tenancy, leaf->found) : NULL;
	RcNote note;

	if (leaf == NULL || name == NULL || (found != NULL && strcmp(name, found) == 0))
		return;
	note = rc_version_note(target->tracked, target->rel, rc_target_form_row(target, change->row, false), NULL, &state, RC_REACH_ALL, true);
	rc_note_write(&note);
}

/* An order closes the targets, and so ends this cache. */
static const RcTenant *
find_held(RcTarget *target, const char *name)
{
	if (target->tenants == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(target->estate->es_query_cxt);

		target->tenants = rc_tenant_cache_create(false, NULL);
		MemoryContextSwitchTo(caller);
	}
	return rc_tenant_cache_get(target->tenants, name);
}

/* Is this node still getting the rows of the change's tenant? Then it lacks some. */
bool
rc_tenant_is_filling(const RcArrival *change)
{
	RcTarget *target = change->target;

	return rc_target_holds_tenants(target) && !rc_tenant_is_whole(find_held(target, tenant_of_row(target, change->key)));
}

/*
 * In a copy: does the hub's row, with its version and totals, replace what this node has under its key? A tenant
 * that is due is already placed here, so the hub will take an entry that it has yet to see.
 */
bool
rc_tenant_takes_copy(const RcArrival *change, const RcEntry *entry)
{
	RcTarget *target = change->target;

	return rc_tenant_is_filling(change) && (find_held(target, tenant_of_row(target, change->key))->hold != RC_HOLD_DUE || !entry->exists ||
											entry->state.stored_at <= target->remote->horizon.seen);
}

/* With no entry, the row is here only if the move has sent it before, or a copy has. The unique index tells us so. */
static bool
has_come_before(const RcArrival *change, const RcEntry *entry)
{
	RcTarget *target = change->target;

	if (entry->exists && entry->deleted)
		return rc_target_is_colocated(target) && entry->state.stored_at >= find_held(target, tenant_of_row(target, change->row))->since;
	if ((!entry->exists && target->writer->mode == RC_WRITE_FAST) || rc_plain_find(change) == NULL)
		return false;
	target->writer->collisions += !entry->exists;
	return true;
}

/* Try once to write a row that comes with its tenant. It needs no entry, but for its totals. */
RcOutcome
rc_tenant_take_row(const RcArrival *change)
{
	RcTarget *target = change->target;
	RcAttempt *attempt = change->attempt;
	RcEntry entry;
	RcOutcome outcome;

	if (change->type != RC_MSG_INSERT || target->writer->subscription->from_worker)
		rc_wire_damaged("A change is marked as a moving tenant's row, and cannot be one.");
	entry = rc_entry_read(target->tracked, rc_target_form_row(target, change->row, false));
	if (has_come_before(change, &entry))
		return RC_NOT_WRITTEN;
	outcome = rc_modify_insert(target, change->row, RC_INSERT_EXISTS);
	if (outcome != RC_WRITTEN || attempt->new_leaf == NULL)
		return outcome;

	if (change->state->totals != NIL)
	{
		entry.state = (RcRowState){change->state->version, .totals = change->state->totals};
		entry.deleted = false;
		(void) rc_entry_write(target->tracked, &entry, attempt->new_row);
	}
	else if (entry.exists)
		rc_entry_remove(target->tracked, &entry);
	if (target->relays)
	{
		RcRowState state = rc_version_next(target->tracked, 0);
		RcNote note = rc_version_note(target->tracked, attempt->new_leaf->rel, NULL, attempt->new_row, &state, RC_REACH_OTHERS, false);

		rc_note_write(&note);
	}
	return outcome;
}

/* On a hub: is leaf->found a row of a tenant that is placed on the source? */
bool
rc_tenant_found_is_sources(RcLeaf *leaf)
{
	return is_on_source(leaf->target, rc_tenant_of(leaf->target->tracked->tenancy, leaf->found));
}

static RcHold
hold_of_found(RcLeaf *leaf)
{
	return find_held(leaf->target, rc_tenant_of(leaf->target->tracked->tenancy, leaf->found))->hold;
}

/* On a worker: is leaf->found a row that it has only from before the table was colocated? */
bool
rc_tenant_found_is_stray(RcLeaf *leaf)
{
	RcHold hold = hold_of_found(leaf);

	return hold == RC_HOLD_NONE || hold == RC_HOLD_GONE;
}

/* Or a row that the hub would not take from it, should the hub have lost that? */
bool
rc_tenant_found_is_arriving(RcLeaf *leaf)
{
	return hold_of_found(leaf) == RC_HOLD_ARRIVING;
}
