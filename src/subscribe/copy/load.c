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
#include "apply/conflict.h"
#include "apply/heap.h"
#include "apply/leaf.h"
#include "apply/lookup.h"
#include "apply/modify.h"
#include "apply/open.h"
#include "apply/tally.h"
#include "apply/target.h"
#include "apply/xact.h"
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
	RcRemoteRel remote;
	RcTarget *target; /* NULL until the source has described the table */
	RcLoadProgress progress;

	RcVersion version; /* of the next row */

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
		   table->state != RC_SYNC_RECONCILING && table->failures == 0;
}

/* Begin to write a copy of a table in the writer's open transaction; if "staged", into its stages. */
RcLoad *
rc_load_begin(RcWriter *writer, RcSubscribedTable *table, bool staged)
{
	RcLoad *load = palloc0(sizeof(RcLoad));

	Assert(writer->open);

	load->writer = writer;
	load->subscribed = table;
	load->remote.subscribed = table;
	load->version.author = writer->subscription->source_uuid;
	initStringInfo(&load->scratch);
	load->chunks.context =
		AllocSetContextCreate(CurrentMemoryContext, "repcoord chunks", ALLOCSET_SMALL_SIZES);

	rc_writer_set_mode(writer, table->failures > 0 ? RC_WRITE_CAREFUL : RC_WRITE_FAST);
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

/*
 * Where others write too, only a row that came from this source is ours to remove. One that
 * was written here, or that the source may have lost, is put on record before it goes.
 */
static void
remove_if_extra(RcLoad *load, RcLeaf *leaf)
{
	static const RcChange nothing_sent = {RC_MSG_DELETE, NULL, NULL};
	RcWriter *writer = load->writer;
	pg_uuid_t address = rc_found_address(leaf);
	bool is_ours;
	bool is_conflict;
	bool is_kept;

	if (is_marked(load, &address))
		return;
	is_ours = rc_conflict_row_is_ours(leaf);
	if (!is_ours && !load->subscribed->sole_writer)
		return;
	is_conflict = rc_conflict_origin_differs(leaf);
	is_kept = !is_ours || load->subscribed->rejoining;

	writer->attempt = (RcAttempt){.change = &nothing_sent, .kind = RC_DELETE_ORIGIN_DIFFERS};
	if (is_kept)
		rc_conflict_keep_found(leaf);
	if (rc_modify_delete(leaf) != RC_WRITTEN || !is_kept)
		return;
	rc_attempt_record(writer, &load->remote);
	if (is_conflict)
		rc_tally_add(writer, load->subscribed->target, RC_DELETE_ORIGIN_DIFFERS);
}

static void
add_to_pairing(RcLoad *load, RcLeaf *leaf)
{
	rc_writer_act_for(load->writer, leaf->rel);
	rc_pairing_add_found(load->pairing, leaf);
}

/* Put each row in scope into its leaf's "found", in the order of their addresses. */
static void
visit_rows(RcLoad *load, void (*visit)(RcLoad *load, RcLeaf *leaf))
{
	List *leaves = list_copy(rc_leaves_all(load->target));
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

static bool
removes_extra(const RcLoad *load)
{
	return load->subscribed->replicates_deletes && !load->subscribed->keeps_extra;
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
		if (!removes_extra(load) && unpaired.here > 0 && unpaired.sent > 0)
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
	if (has_rows_in_scope(load->target))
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
	rc_parked_supersede(load->writer->subscription, load->subscribed);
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

static void
start_table(RcLoad *load, RcTable *table)
{
	const RcSubscribedTable *subscribed = load->subscribed;

	if (table->id != subscribed->source_id)
		rc_wire_damaged("The source sent another table than was asked for.");

	load->remote.table = table;
	if (table->keyless)
		supersede_keyless(load);
	else if (subscribed->state == RC_SYNC_RECONCILING && removes_extra(load))
		supersede_parked(load);
	load->target = rc_target_open(load->writer, &load->remote);
	if (subscribed->state == RC_SYNC_RECONCILING && table->keyless && can_pair(load))
		load->pairing = rc_pairing_begin();
	if (subscribed->state == RC_SYNC_RECONCILING && !table->keyless && load->writer->copy_kind == RC_COPY_ADD)
		rc_writer_set_copy_kind(load->writer, RC_COPY_LEVEL);

	/* Where versions decide, a row that the source lacks may be one that it has yet to get. */
	load->marking = load->pairing != NULL ||
					(load->writer->copy_kind == RC_COPY_LEVEL && removes_extra(load) && load->target->versions == NULL);
	if (load->marking)
	{
		load->before = RegisterSnapshot(GetTransactionSnapshot());
		load->marks = rc_sort_begin(UUIDOID);
	}
	fire_statement_triggers(load->target, true);
}

static void
mark_row(RcLoad *load, const RcRow *row)
{
	RcLeaf *leaf;
	pg_uuid_t address;

	if (load->pairing != NULL)
	{
		rc_pairing_add_sent(load->pairing, load->target, row, load->progress.rows);
		return;
	}
	leaf = rc_lookup_find(load->target, row);
	if (leaf == NULL)
		return;
	address = rc_found_address(leaf);
	tuplesort_putdatum(load->marks, UUIDPGetDatum(&address), false);
}

static void
load_row(RcLoad *load, RcReader *in)
{
	MemoryContext caller = MemoryContextSwitchTo(load->writer->row_context);
	RcTarget *target = load->target;
	RcChange change = {RC_MSG_INSERT, NULL, NULL};

	if (target == NULL || rc_read_table_id(in) != target->table->id)
		rc_wire_damaged("A row belongs to a table that was not described.");
	rc_read_change(in, target->table, &load->chunks, &change);
	load->writer->change.ordinal++;
	if (load->marking)
	{
		rc_target_decode(target, change.row, target->row);
		mark_row(load, target->row);
	}
	else if (load->pairing == NULL || rc_pairing_is_missing(load->pairing, load->progress.rows))
		rc_attempt_change(load->writer, &load->remote, &change, &load->version);

	rc_chunks_release(&load->chunks);
	load->progress.rows++;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(load->writer->row_context);
}

/* Write the rows of one frame, or in a first pass mark them. Returns how far the pass has got. */
RcLoadProgress
rc_load_frame(RcLoad *load, const char *frame, int length)
{
	RcReader in = rc_frame_open(frame, length, &load->scratch);

	while (!rc_at_end(&in))
	{
		RcTable *table;

		CHECK_FOR_INTERRUPTS();
		switch (rc_get_byte(&in))
		{
			case RC_MSG_INSERT:
				load_row(load, &in);
				break;
			case RC_MSG_CHUNK:
				rc_read_chunk(&in, &load->chunks);
				break;
			case RC_MSG_VERSION:
				load->version = rc_read_version(&in);
				break;
			case RC_MSG_SCANNED:
				load->progress.scanned = rc_read_scanned(&in);
				break;
			case RC_MSG_HELLO:
				load->writer->encoding = rc_read_hello(&in, RC_PROTOCOL_VERSION);
				break;
			case RC_MSG_TABLE:
				table = rc_read_table(&in, load->writer->encoding);
				if (load->target == NULL)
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
	if (load->target == NULL)
		rc_wire_damaged("A copy did not describe its table.");

	if (load->marking)
	{
		end_marking(load);
		load->progress.rows = 0;
		return true;
	}
	if (load->pairing != NULL)
		rc_pairing_end(load->pairing);
	fire_statement_triggers(load->target, false);
	rc_xact_settle(load->writer);
	return false;
}
