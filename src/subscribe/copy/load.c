/*-------------------------------------------------------------------------
 *
 * load.c
 *	  Writing a copy of one table: the target's half.
 *
 * A first copy adds rows, and meets those that are here by policy. A table that has
 * been ready before is reconciled instead. Where the rule replicates deletes, a
 * first pass over the source's rows marks those that are here, and the rest are
 * swept away; a last pass inserts and updates. It all happens in one transaction,
 * so readers see the old rows or the new.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "apply/attempt.h"
#include "apply/clearing.h"
#include "apply/collected.h"
#include "apply/conflict.h"
#include "apply/heap.h"
#include "apply/leaf.h"
#include "apply/lift.h"
#include "apply/lookup.h"
#include "apply/modify.h"
#include "apply/open.h"
#include "apply/received.h"
#include "apply/shared.h"
#include "apply/tally.h"
#include "apply/target.h"
#include "apply/tenant.h"
#include "apply/xact.h"
#include "base/query.h"
#include "catalog/subscribed.h"
#include "conflict/record.h"
#include "conflict/winner.h"
#include "subscribe/copy/load.h"
#include "subscribe/copy/pairing.h"

struct RcLoad
{
	RcWriter *writer;
	const RcSubscribedTable *subscribed;
	StringInfoData scratch;
	RcChunks chunks;
	RcRemoteRel remote; /* has no table until the source has described it */
	bool has_versions;
	bool has_births;
	RcLoadProgress progress;

	RcVersion version; /* of a row that comes with none */
	TimestampTz cut;   /* the copy has all that the source committed before */

	bool marking;
	Snapshot before; /* the rows that were here when the marking began */
	Tuplesortstate *marks;
	pg_uuid_t mark;		/* the last one read back */
	RcPairing *pairing; /* stands in for lookups where there is no key */
};

/* Is this a first try at filling a large table that nothing else writes? */
bool
rc_load_suits_bulk(const RcSubscribedTable *table)
{
	return rc_table_is_large(table) && table->sole_writer && table->scope_column == NULL &&
		   table->state != RC_SYNC_RECONCILING && table->failures == 0 && !table->edits_only;
}

/* A row's subtransaction closes it. */
static RcTarget *
target_of(RcLoad *load)
{
	return rc_target_open(load->writer, &load->remote);
}

/* A copy that stands in for a stream's changes parks a row as the stream would have. A first one that fails wants mending. */
static RcWriteMode
choose_mode(const RcWriter *writer, const RcSubscribedTable *table)
{
	if (table->failures > 1 && table->failed_at_row && (table->state == RC_SYNC_RECONCILING || writer->subscription->from_worker))
		return RC_WRITE_SUBXACT;
	return table->failures > 0 ? RC_WRITE_CAREFUL : RC_WRITE_FAST;
}

/* Begin to write a copy of a table in the writer's open transaction; if "staged", into its stages. */
RcLoad *
rc_load_begin(RcWriter *writer, RcSubscribedTable *table, bool staged, TimestampTz cut)
{
	RcLoad *load = palloc0(sizeof(RcLoad));

	Assert(writer->open);

	load->writer = writer;
	load->subscribed = table;
	load->remote.subscribed = table;
	load->cut = cut;
	load->version.author = writer->subscription->source_uuid;
	initStringInfo(&load->scratch);
	load->chunks.context =
		AllocSetContextCreate(CurrentMemoryContext, "repcoord chunks", ALLOCSET_SMALL_SIZES);

	rc_writer_set_mode(writer, choose_mode(writer, table));
	if (staged)
		rc_writer_set_copy_kind(writer, RC_COPY_STAGE);
	else
		rc_writer_set_copy_kind(writer, rc_load_suits_bulk(table) ? RC_COPY_BULK : RC_COPY_ADD);
	return load;
}

static int
compare_leaves(const ListCell *a, const ListCell *b)
{
	Oid left = RelationGetRelid(((RcLeaf *) lfirst(a))->rel);
	Oid right = RelationGetRelid(((RcLeaf *) lfirst(b))->rel);

	return (left > right) - (left < right);
}

/* Move on to the first mark that is not before "address". */
static bool
is_marked(RcLoad *load, const pg_uuid_t *address)
{
	pg_uuid_t *mark = &load->mark;

	while (memcmp(mark->data, address->data, UUID_LEN) < 0)
	{
		Datum next;
		bool isnull;

		if (rc_tuplesort_next_datum(load->marks, &next, &isnull))
			*mark = *DatumGetUUIDP(next);
		else
			memset(mark->data, 0xFF, UUID_LEN);
	}
	return memcmp(mark->data, address->data, UUID_LEN) == 0;
}

/* Is a row that the source lacks one that it has deleted, and not one that it has yet to get? */
static bool
may_remove(const RcLoad *load, RcLeaf *leaf, bool is_ours)
{
	if (!load->has_versions)
		return is_ours || load->subscribed->sole_writer;
	if (rc_target_places_tenants(leaf->target) && !rc_tenant_found_is_sources(leaf))
		return false;
	if (rc_target_holds_tenants(leaf->target) && rc_tenant_found_is_arriving(leaf))
		return true;
	if (rc_target_holds_tenants(leaf->target) && !rc_shared_takes_absence(leaf->target) && !rc_tenant_found_is_stray(leaf))
		return false;
	return load->subscribed->heard ? rc_shared_found_is_known(leaf) : is_ours;
}

/*
 * Where others write too, only a row that came from this source is ours to remove. One that
 * was written here, or that the source may have lost, is put on record before it goes.
 */
static void
remove_if_extra(RcLoad *load, RcLeaf *leaf)
{
	RcChange nothing_sent = {RC_MSG_DELETE, .leaves = load->subscribed->filtered};
	RcWriter *writer = load->writer;
	pg_uuid_t address = rc_found_address(leaf);
	bool is_ours;
	bool is_conflict;
	bool is_kept;

	if (is_marked(load, &address))
		return;
	is_ours = rc_conflict_row_is_ours(leaf);
	if (!may_remove(load, leaf, is_ours))
		return;
	is_conflict = !load->has_versions && rc_conflict_origin_differs(leaf);
	is_kept = !is_ours || load->subscribed->rejoining;

	writer->attempt = (RcAttempt){.change = &nothing_sent, .kind = RC_DELETE_ORIGIN_DIFFERS};
	if (is_kept)
		rc_conflict_keep_found(leaf);
	if ((load->has_versions ? rc_shared_remove_found(leaf, NULL) : rc_modify_delete(leaf)) != RC_WRITTEN || !is_kept)
		return;
	rc_attempt_record(writer, &load->remote);
	if (is_conflict)
		rc_tally_add(writer, load->subscribed->target, RC_DELETE_ORIGIN_DIFFERS);
}

/* Another source's equal row is another row. A hub knows its replayed ones by their birth. */
static void
add_to_pairing(RcLoad *load, RcLeaf *leaf)
{
	if (load->subscribed->state == RC_SYNC_WAITING &&
		(rc_conflict_row_is_anothers(leaf) || (load->has_births && rc_conflict_row_is_ours(leaf))))
		return;
	rc_writer_act_for(load->writer, leaf->rel);
	rc_pairing_add_found(load->pairing, leaf);
}

/* Put each row in scope into its leaf's "found", in the order of their addresses. */
static void
visit_rows(RcLoad *load, void (*visit)(RcLoad *load, RcLeaf *leaf))
{
	List *leaves = list_copy(rc_leaves_all(target_of(load)));
	ListCell *cell;

	list_sort(leaves, compare_leaves);
	foreach(cell, leaves)
	{
		RcLeaf *leaf = lfirst(cell);
		TableScanDesc scan = table_beginscan_strat(leaf->rel, load->before, 0, NULL, true, false);

		while (table_scan_getnextslot(scan, ForwardScanDirection, leaf->found))
		{
			MemoryContext caller = MemoryContextSwitchTo(load->writer->row_context);

			if (rc_found_in_scope(leaf))
				visit(load, leaf);
			MemoryContextSwitchTo(caller);
			MemoryContextReset(load->writer->row_context);
		}
		ExecClearTuple(leaf->found);
		table_endscan(scan);
	}
}

/* A worker may have had a colocated table whole. */
static bool
may_have_strays(const RcTarget *target)
{
	return rc_target_holds_tenants(target) && target->remote->horizon.seen != 0;
}

static bool
removes_extra(RcLoad *load)
{
	const RcSubscribedTable *table = load->subscribed;

	if (!table->replicates_deletes || table->partitions != NULL)
		return false;
	if (load->has_versions && table->heard)
		return rc_shared_takes_absence(target_of(load)) || may_have_strays(target_of(load));
	return table->state == RC_SYNC_RECONCILING && !table->keeps_extra;
}

static bool
is_whole_reconcile(const RcSubscribedTable *table)
{
	return table->state == RC_SYNC_RECONCILING && table->partitions == NULL;
}

/* With no key, a row that was updated looks like one that was lost and one that is new. */
static void
record_doubt(RcLoad *load, RcUnpaired unpaired)
{
	RcConflictRecord record = {
		.kind = RC_UPDATE_MISSING,
		.resolution = rc_action_name(RC_ACTION_APPLY),
		.remote_version = load->version,
		.error = psprintf("the table has no key: " INT64_FORMAT " rows that the source lacks were kept and " INT64_FORMAT
						  " were added, so a row whose update was missed is here in both versions",
						  unpaired.here, unpaired.sent),
	};

	rc_conflict_insert(load->writer->subscription, load->subscribed, &record);
	rc_tally_add(load->writer, load->subscribed->target, record.kind);
}

static void
end_marking(RcLoad *load)
{
	if (load->pairing != NULL)
	{
		RcUnpaired unpaired;

		visit_rows(load, add_to_pairing);
		unpaired = rc_pairing_match(load->pairing, load->marks);
		if (is_whole_reconcile(load->subscribed) && !removes_extra(load) && unpaired.here > 0 && unpaired.sent > 0)
			record_doubt(load, unpaired);
	}
	tuplesort_performsort(load->marks);
	if (removes_extra(load))
		visit_rows(load, remove_if_extra);
	tuplesort_end(load->marks);
	UnregisterSnapshot(load->before);
	load->marking = false;
}

static bool
has_rows_in_scope(RcTarget *target)
{
	bool found = false;
	ListCell *cell;

	foreach(cell, rc_leaves_all(target))
	{
		RcLeaf *leaf = lfirst(cell);
		TableScanDesc scan = table_beginscan(leaf->rel, GetActiveSnapshot(), 0, NULL);

		while (!found && table_scan_getnextslot(scan, ForwardScanDirection, leaf->found))
			found = rc_found_in_scope(leaf);
		ExecClearTuple(leaf->found);
		table_endscan(scan);
	}
	return found;
}

/*
 * Without a key, rows pair off by all of their values. That takes the same values as before,
 * unless what is left over can be removed, and no rows of others.
 */
static bool
can_pair(RcLoad *load)
{
	const RcSubscribedTable *subscribed = load->subscribed;

	if (subscribed->sole_writer && (subscribed->replicates_deletes || subscribed->rejoining))
		return true;
	if (has_rows_in_scope(target_of(load)))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot copy table %s again without doubling rows, as it has no key",
					   subscribed->source_name),
				errhint("Give the table a primary key on both nodes, or move the source's rows "
						"out of the table here."));
	return false;
}

/* The copy has whatever has become of their rows. */
static void
supersede_parked(RcLoad *load)
{
	rc_writer_drop_role(load->writer);
	rc_parked_supersede(load->writer->subscription, load->subscribed);
	rc_writer_next_command();
}

/* The hub may have lost those deletes. It sends the others again. */
static void
forget_arriving_deletes(RcLoad *load)
{
	rc_writer_drop_role(load->writer);
	rc_query_rows("DELETE FROM repcoord.row_version WHERE relid = $1::oid::regclass AND deleted "
				  "AND tenant COLLATE pg_catalog.\"C\" IN (SELECT tenant FROM repcoord.held_tenant WHERE state = 'arriving')",
				  rc_oid_to_text(load->subscribed->target));
	rc_writer_next_command();
}

/* A parked row cannot be paired with its copy. Without deletes, it may have none. */
static void
supersede_keyless(RcLoad *load)
{
	if (!rc_parked_any(load->writer->subscription, load->subscribed))
		return;
	if (!load->subscribed->replicates_deletes)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot copy table %s again without doubling its parked rows, as it has no key",
					   load->subscribed->source_name),
				errhint("Settle them with repcoord.resolve_conflict()."));
	supersede_parked(load);
}

/* A copy counts as one INSERT statement, as it does in core. */
static void
fire_statement_triggers(RcTarget *target, bool before)
{
	if (target->info->ri_TrigDesc == NULL)
		return;

	rc_heap_flush(target->writer);
	rc_writer_act_for(target->writer, target->rel);
	AfterTriggerBeginQuery();
	if (before)
		ExecBSInsertTriggers(target->estate, target->info);
	else
		ExecASInsertTriggers(target->estate, target->info, NULL);
	AfterTriggerEndQuery(target->estate);
	rc_writer_next_command();
}

/* Does a hub know by their births which rows it has had? */
static bool
goes_by_birth(const RcLoad *load)
{
	return load->remote.has_horizon && load->has_births && load->remote.seen != 0;
}

/* A first copy pairs too, as both sides may have had the same rows before. So does a partition's, for those replayed. */
static bool
needs_pairing(RcLoad *load)
{
	if (goes_by_birth(load) && !removes_extra(load))
		return false;
	if (load->subscribed->partitions != NULL)
		return load->subscribed->replicates_deletes;
	if (load->subscribed->state == RC_SYNC_RECONCILING)
		return can_pair(load);
	return load->writer->copy_kind != RC_COPY_STAGE && has_rows_in_scope(target_of(load));
}

static void
start_table(RcLoad *load, RcTable *table)
{
	const RcSubscribedTable *subscribed = load->subscribed;
	RcWriter *writer = load->writer;
	RcTarget *target;

	if (table->id != subscribed->source_id)
		rc_wire_damaged("The source sent another table than was asked for.");
	load->remote.table = table;
	if (subscribed->edits_only && !rc_collected_fits(writer, &load->remote))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE), errmsg("table %s has yet to get the hub's definition", subscribed->source_name));
	if (!table->keyless && !subscribed->heard && !writer->subscription->from_worker && removes_extra(load))
		supersede_parked(load);
	if (rc_target_holds_tenants(target_of(load)) && subscribed->partitions == NULL)
		forget_arriving_deletes(load);

	target = target_of(load);
	load->has_versions = rc_target_has_versions(target);
	load->has_births = target->tracked != NULL && !load->has_versions;
	if (target->tracked != NULL)
		load->remote.seen = rc_tracked_seen(target->tracked, &writer->subscription->source_uuid).time;

	if (table->keyless && !subscribed->edits_only && needs_pairing(load))
	{
		if (is_whole_reconcile(subscribed))
			supersede_keyless(load);
		load->pairing = rc_pairing_begin();
	}
	if (subscribed->state == RC_SYNC_RECONCILING && !table->keyless && writer->copy_kind == RC_COPY_ADD)
		rc_writer_set_copy_kind(writer, RC_COPY_LEVEL);
	if (!table->keyless && (writer->copy_kind == RC_COPY_LEVEL || load->remote.seen != 0))
		rc_lifted_begin(writer);

	load->marking = load->pairing != NULL || (!table->keyless && removes_extra(load));
	if (load->marking)
	{
		load->before = RegisterSnapshot(GetTransactionSnapshot());
		load->marks = rc_sort_begin(UUIDOID);
	}
	fire_statement_triggers(target, true);
}

static void
mark_row(RcLoad *load, const RcRow *row)
{
	RcLeaf *leaf;
	pg_uuid_t address;

	if (load->pairing != NULL)
	{
		rc_pairing_add_sent(load->pairing, target_of(load), row, load->progress.rows);
		return;
	}
	leaf = rc_lookup_find(target_of(load), row);
	if (leaf == NULL)
		return;
	address = rc_found_address(leaf);
	tuplesort_putdatum(load->marks, UUIDPGetDatum(&address), false);
}

static void
mark_change(RcLoad *load, const RcChange *change)
{
	RcTarget *target = target_of(load);

	rc_target_decode(target, change->row, target->row);
	mark_row(load, target->row);
	if (change->key == NULL)
		return;
	rc_target_decode(target, change->key, target->key);
	mark_row(load, target->key);
}

/* Only a tracked table is sent anything but inserts, and a table that is not passes over the deletes. */
static bool
is_taken(RcLoad *load, const RcChange *change)
{
	if (change->type == RC_MSG_DELETE)
		return load->has_versions && !load->marking;

	/* A replayed row has no partner to wait for. */
	return load->pairing == NULL || change->state == NULL || !load->has_births ||
		   load->subscribed->state != RC_SYNC_WAITING || !rc_received_has(target_of(load), change->state);
}

static void
load_row(RcLoad *load, RcReader *in, RcMessageType type)
{
	MemoryContext caller = MemoryContextSwitchTo(load->writer->row_context);
	RcChange change = {type};

	if (load->remote.table == NULL || rc_read_table_id(in) != load->remote.table->id)
		rc_wire_damaged("A row belongs to a table that was not described.");
	rc_read_change(in, load->remote.table, &load->chunks, &change);
	load->writer->change.ordinal++;

	if (!is_taken(load, &change))
		;
	else if (load->marking)
		mark_change(load, &change);
	else if (load->pairing == NULL || rc_pairing_is_missing(load->pairing, load->progress.rows))
		rc_attempt_change(load->writer, &load->remote, &change, &load->version);

	if (!load->marking && change.state != NULL && change.state->version.time > load->cut && load->writer->subscription->from_worker &&
		load->has_births)
	{
		/* What this copy brings must not count as had until it is over. */
		(void) rc_received_has(target_of(load), change.state);
		rc_received_add(load->writer, load->subscribed->target, change.state->version.time);
	}
	rc_chunks_release(&load->chunks);
	load->progress.rows += type != RC_MSG_DELETE;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(load->writer->row_context);
}

/* A removal that we have had, and purged, must not take the rows that have been written and purged since. */
static void
load_clearing(RcLoad *load, RcClearing clearing)
{
	if (load->remote.table == NULL || clearing.table_id != load->remote.table->id || clearing.state == NULL)
		rc_wire_damaged("A removal of rows belongs to a table that was not described.");
	if (!load->marking && clearing.state->stored_at > load->remote.seen)
		(void) rc_clearing_apply(load->writer, &load->remote, &clearing, load->version);
}

static void
load_lifted(RcLoad *load)
{
	MemoryContext caller;
	RcStoredChange stored;

	rc_lifted_put_back(target_of(load));
	caller = MemoryContextSwitchTo(load->writer->row_context);
	while (rc_lifted_next(load->writer, &stored))
	{
		load->writer->change.ordinal++;
		rc_attempt_change(load->writer, &load->remote, &stored.change, &load->version);
		MemoryContextReset(load->writer->row_context);
	}
	MemoryContextSwitchTo(caller);
}

/* Write the rows of one frame, or in a first pass mark them. Returns how far the pass has got. */
RcLoadProgress
rc_load_frame(RcLoad *load, const char *frame, int length)
{
	RcReader in = rc_frame_open(frame, length, &load->scratch);

	while (!rc_at_end(&in))
	{
		RcMessageType type;
		RcTable *table;

		CHECK_FOR_INTERRUPTS();
		switch (type = rc_get_byte(&in))
		{
			case RC_MSG_INSERT:
			case RC_MSG_UPDATE:
			case RC_MSG_DELETE:
				load_row(load, &in, type);
				break;
			case RC_MSG_CLEARING:
				load_clearing(load, rc_read_clearing(&in, load->writer->encoding));
				break;
			case RC_MSG_HORIZON:
				load->remote.horizon = rc_read_horizon(&in);
				load->remote.has_horizon = true;
				break;
			case RC_MSG_CHUNK:
				rc_read_chunk(&in, &load->chunks);
				break;
			case RC_MSG_STATE:
				rc_read_state(&in, &load->chunks);
				break;
			case RC_MSG_SCANNED:
				load->progress.scanned = rc_read_scanned(&in);
				break;
			case RC_MSG_HELLO:
				load->writer->encoding = rc_read_hello(&in, RC_PROTOCOL_VERSION);
				break;
			case RC_MSG_TABLE:
				table = rc_read_table(&in, load->writer->encoding);
				if (load->remote.table == NULL)
					start_table(load, table);
				break;
			default:
				rc_wire_damaged("A copy holds a message of an unknown type.");
		}
	}
	return load->progress;
}

/* Finish a pass over the source's rows. Returns true if they are needed once more. */
bool
rc_load_end_pass(RcLoad *load)
{
	if (load->remote.table == NULL)
		rc_wire_damaged("A copy did not describe its table.");

	if (load->marking)
	{
		end_marking(load);
		load->progress.rows = 0;
		return true;
	}
	if (load->pairing != NULL)
		rc_pairing_end(load->pairing);
	load_lifted(load);
	fire_statement_triggers(target_of(load), false);
	rc_xact_settle(load->writer);
	return false;
}
