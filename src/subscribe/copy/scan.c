/*-------------------------------------------------------------------------
 *
 * scan.c
 *	  A table's present rows, through its rules, as frames.
 *
 * This is the source's half of a copy. It reads the rows and the rules under the
 * active snapshot, which a subscriber takes from a replication slot.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "base/arguments.h"
#include "base/query.h"
#include "publish/projection.h"
#include "publish/rule.h"
#include "publish/source.h"
#include "subscribe/copy/scan.h"
#include "subscribe/copy/states.h"

/* Rows between progress reports, which also show that we are alive. */
#define REPORT_INTERVAL 50000

/*
 * Where several processes share a table, they take its blocks in turns of this many. Each
 * sees the table at another size, so they could not agree on its halves or quarters.
 */
#define TURN_BLOCKS 128

struct RcScan
{
	RcOutputOptions options;
	Snapshot snapshot;
	MemoryContext context;
	MemoryContext leaf_context;
	MemoryContext row_context;

	RcFrameWriter writer;
	List *frames; /* made, and not yet returned */

	RcStateScan *states; /* if the table is tracked */
	int ncolumns;
	List *leaves; /* still to be read */
	uint64 blocks_total;
	uint64 blocks_done; /* in finished leaves */
	uint64 rows_read;

	/* The leaf being read, if any. */
	Relation rel;
	TableScanDesc table_scan;
	BlockNumber blocks;
	uint64 next_turn; /* where our next one starts */
	TupleTableSlot *slot;
	RcSource *source;
};

static void
keep_frame(void *arg, const char *frame, int length)
{
	RcScan *scan = arg;
	MemoryContext caller = MemoryContextSwitchTo(scan->context);

	scan->frames = lappend(scan->frames, cstring_to_text_with_len(frame, length));
	MemoryContextSwitchTo(caller);
}

static void
check_access(Relation rel, List *rules)
{
	Oid relid = RelationGetRelid(rel);
	ListCell *cell;

	if (rules == NIL || ((RcRule *) llast(rules))->relid != relid)
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("table \"%s\" is in none of the sets", RelationGetRelationName(rel)));

	if (pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
	{
		foreach(cell, rc_published_names(rel, rules))
		{
			if (pg_attribute_aclcheck(relid, get_attnum(relid, lfirst(cell)), GetUserId(),
									  ACL_SELECT) != ACLCHECK_OK)
				aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, RelationGetRelationName(rel));
		}
	}

	if (check_enable_rls(relid, InvalidOid, true) == RLS_ENABLED)
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("row-level security would hide rows of table \"%s\" from the copy",
					   RelationGetRelationName(rel)),
				errhint("Connect as a role with BYPASSRLS."));
}

/* A rewritten table looks empty to an older snapshot. */
static void
check_storage(Relation rel)
{
	if (rc_text_to_bool(rc_query_value("SELECT repcoord.storage_changed($1::pg_catalog.oid)",
									   rc_oid_to_text(RelationGetRelid(rel)))))
		ereport(ERROR,
				errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("table \"%s\" was altered after the copy took its snapshot",
					   RelationGetRelationName(rel)));
}

static bool
is_wanted(Relation leaf, List *partitions)
{
	bool wanted = partitions == NIL || list_member_oid(partitions, RelationGetRelid(leaf));
	ListCell *cell;

	foreach(cell, wanted ? NIL : get_partition_ancestors(RelationGetRelid(leaf)))
		wanted |= list_member_oid(partitions, lfirst_oid(cell));
	return wanted;
}

/* Begin to read a table under the active snapshot, if it is published and the user may. */
RcScan *
rc_scan_begin(Oid relid, const RcOutputOptions *options)
{
	RcScan *scan = palloc0(sizeof(RcScan));
	Relation rel = rc_argument_table(relid, AccessShareLock);
	List *tree = list_make1_oid(relid);
	List *rules;
	RcSource *source;
	ListCell *cell;

	scan->options = *options;
	scan->snapshot = RegisterSnapshot(GetActiveSnapshot());
	scan->context = CurrentMemoryContext;
	scan->leaf_context = AllocSetContextCreate(scan->context, "repcoord leaf", ALLOCSET_SMALL_SIZES);
	scan->row_context = AllocSetContextCreate(scan->context, "repcoord row", ALLOCSET_DEFAULT_SIZES);
	rules = rc_rules_covering(rel, options->sets, scan->snapshot);
	check_access(rel, rules);

	if (rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
		tree = find_all_inheritors(relid, AccessShareLock, NULL);
	check_storage(rel);

	rc_frame_writer_init(&scan->writer, options->compress, keep_frame, scan);
	rc_write_hello(&scan->writer, RC_PROTOCOL_VERSION, GetDatabaseEncoding());
	source = rc_source_build(rel, rules, options->recipient);
	scan->ncolumns = source->table.ncolumns;
	scan->states = rc_states_begin(rel, source, options, scan->snapshot, &scan->writer);
	if (scan->states != NULL && !rc_states_want_rows(scan->states))
		tree = NIL;
	table_close(rel, NoLock);

	foreach(cell, tree)
	{
		rel = table_open(lfirst_oid(cell), NoLock);
		if (rel->rd_rel->relkind == RELKIND_RELATION && is_wanted(rel, options->partitions))
		{
			scan->leaves = lappend_oid(scan->leaves, lfirst_oid(cell));
			scan->blocks_total += RelationGetNumberOfBlocks(rel);
		}
		table_close(rel, NoLock);
	}
	return scan;
}

static bool
is_shared(const RcScan *scan)
{
	return scan->options.ranges > 1;
}

/* Returns false if the leaf has no more blocks for us. */
static bool
take_turn(RcScan *scan)
{
	if (scan->next_turn >= scan->blocks)
		return false;
	table_rescan(scan->table_scan, NULL);
	heap_setscanlimits(scan->table_scan, scan->next_turn, Min(TURN_BLOCKS, scan->blocks - scan->next_turn));
	scan->next_turn += (uint64) TURN_BLOCKS * scan->options.ranges;
	return true;
}

/* Returns false if none of its blocks is ours. */
static bool
open_leaf(RcScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(scan->leaf_context);
	List *rules;

	scan->rel = table_open(linitial_oid(scan->leaves), NoLock);
	scan->leaves = list_delete_first(scan->leaves);
	rules = rc_rules_covering(scan->rel, scan->options.sets, scan->snapshot);
	scan->source = rc_source_build(scan->rel, rules, scan->options.recipient);
	if (scan->source->table.ncolumns != scan->ncolumns)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("partition \"%s\" is published with other columns than its parent",
					   RelationGetRelationName(scan->rel)),
				errhint("Give the two rules the same columns, or unpublish one of them."));
	scan->slot = table_slot_create(scan->rel, NULL);
	if (scan->states != NULL)
		rc_states_enter_leaf(scan->states, scan->rel);

	/* A scan that joined another in mid-table could not say how far it is. */
	scan->table_scan = table_beginscan_strat(scan->rel, scan->snapshot, 0, NULL, true, false);
	scan->blocks = RelationGetNumberOfBlocks(scan->rel);
	scan->next_turn = (uint64) TURN_BLOCKS * scan->options.range;
	MemoryContextSwitchTo(caller);

	if (is_shared(scan) && scan->rel->rd_tableam != GetHeapamTableAmRoutine())
	{
		scan->next_turn = scan->blocks;
		return scan->options.range == 0;
	}
	return !is_shared(scan) || take_turn(scan);
}

static void
close_leaf(RcScan *scan)
{
	scan->blocks_done += RelationGetNumberOfBlocks(scan->rel);
	ExecDropSingleTupleTableSlot(scan->slot);
	table_endscan(scan->table_scan);
	table_close(scan->rel, NoLock);
	scan->rel = NULL;
	MemoryContextReset(scan->leaf_context);
}

static void
write_row(RcScan *scan)
{
	RcSource *source = scan->source;
	char *reason;

	slot_getallattrs(scan->slot);
	switch (rc_source_test(source, source->copy_filter, scan->slot, &reason))
	{
		case RC_ROW_PASSES:
			if (scan->states != NULL)
				rc_states_write_row(scan->states, source, scan->slot);
			else
				rc_write_change(&scan->writer, &source->table, &(RcChange){RC_MSG_INSERT, NULL, rc_source_encode(source, scan->slot, false, false)});
			break;
		case RC_ROW_FAILS:
			break;
		case RC_ROW_UNDECIDED:
			ereport(ERROR,
					errcode(ERRCODE_DATA_EXCEPTION),
					errmsg("cannot copy table \"%s\": %s", source->table.relname, reason),
					errhint("Mend the row, or publish the table again with another filter."));
	}
}

static void
read_row(RcScan *scan)
{
	MemoryContext caller;
	bool more;

	if (!table_scan_getnextslot(scan->table_scan, ForwardScanDirection, scan->slot))
	{
		caller = MemoryContextSwitchTo(scan->leaf_context);
		more = is_shared(scan) && take_turn(scan);
		MemoryContextSwitchTo(caller);
		if (!more)
			close_leaf(scan);
		return;
	}

	caller = MemoryContextSwitchTo(scan->row_context);
	write_row(scan);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(scan->row_context);

	if (++scan->rows_read % REPORT_INTERVAL == 0 || scan->writer.messages.len == 0)
		rc_write_scanned(&scan->writer,
						 scan->blocks_done + ItemPointerGetBlockNumber(&scan->slot->tts_tid),
						 scan->blocks_total);
	if (scan->rows_read % REPORT_INTERVAL == 0)
		rc_frame_flush(&scan->writer);
}

static bool
write_delete(RcScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(scan->row_context);
	bool more = scan->states != NULL && rc_states_write_delete(scan->states);

	MemoryContextSwitchTo(caller);
	MemoryContextReset(scan->row_context);
	return more;
}

/* Return the next frame, in the current memory context, or NULL after the last. */
bytea *
rc_scan_next_frame(RcScan *scan)
{
	bytea *kept;
	bytea *frame;

	while (scan->frames == NIL && write_delete(scan))
		CHECK_FOR_INTERRUPTS();
	while (scan->frames == NIL && (scan->rel != NULL || scan->leaves != NIL))
	{
		CHECK_FOR_INTERRUPTS();
		if (scan->rel != NULL || open_leaf(scan))
			read_row(scan);
		else
			close_leaf(scan);
	}
	if (scan->frames == NIL)
		rc_frame_flush(&scan->writer);
	if (scan->frames == NIL)
		return NULL;

	kept = linitial(scan->frames);
	scan->frames = list_delete_first(scan->frames);
	frame = DatumGetByteaPCopy(PointerGetDatum(kept));
	pfree(kept);
	return frame;
}

/* Release a scan's table and snapshot, whether or not it has been read to its end. */
void
rc_scan_end(RcScan *scan)
{
	if (scan->rel != NULL)
		close_leaf(scan);
	if (scan->states != NULL)
		rc_states_end(scan->states);
	UnregisterSnapshot(scan->snapshot);
}
