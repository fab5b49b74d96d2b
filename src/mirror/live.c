/*-------------------------------------------------------------------------
 *
 * live.c
 *	  The foreign data wrapper behind the live views.
 *
 * A scan reads a table's pointers at the query's snapshot, so all the live views of a
 * mirror show one captured position. It then merges the target with the changes that
 * are not applied, as applying them would, and returns the rows that are left.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_authid.h"
#include "commands/defrem.h"
#include "commands/explain.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/planmain.h"
#include "optimizer/restrictinfo.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "base/session.h"
#include "mirror/catalog.h"
#include "mirror/lake.h"
#include "mirror/live_checks.h"
#include "mirror/merge.h"
#include "mirror/pushdown.h"

PG_FUNCTION_INFO_V1(repcoord_live_handler);

/* Reading manifests and merging come before the first row, and again at each rescan. */
#define STARTUP_COST 1000.0

typedef struct LiveScan
{
	RcMirrorTable *table;
	List *attnums; /* those that the query uses */
	List *tests;
	List *values;
	RcLiveColumn *columns;
	RcField *fields; /* for each of attnums */

	/* A pass over the rows. */
	MemoryContext context;
	bool started;
	const RcPruner *pruner;
	List *files;
	int next_file;
	RcFileReader *reader;

	int64 files_read;
	int64 files_skipped;
	int64 groups_read;
	int64 groups_skipped;
	int64 changes;
} LiveScan;

/* The privileges that count are those on the view, which the executor checks. */
static RcMirrorTable *
load_table(Oid live, Snapshot snapshot, Relation to_scan)
{
	RcMirrorTable *table;
	RcRoleScope scope;

	rc_role_enter(BOOTSTRAP_SUPERUSERID, &scope);
	(void) rc_session_fix_settings();
	PushActiveSnapshot(snapshot);
	table = rc_mirror_load_live(live);
	if (table != NULL && to_scan != NULL)
		rc_live_check_mirror(table, to_scan);
	PopActiveSnapshot();
	rc_role_leave(&scope);
	return table;
}

static void
live_estimate(PlannerInfo *root, RelOptInfo *rel, Oid live)
{
	const RcMirrorTable *table = ActiveSnapshotSet() ? load_table(live, GetActiveSnapshot(), NULL) : NULL;

	/* The count leaves out what is not applied, so a small one is not trusted. */
	rel->tuples = Max(table != NULL ? (double) table->rows : 0, 1000);
	set_baserel_size_estimates(root, rel);
}

static void
live_paths(PlannerInfo *root, RelOptInfo *rel, Oid live)
{
	Cost total = STARTUP_COST + rel->tuples * (cpu_tuple_cost + rel->baserestrictcost.per_tuple);

	add_path(rel, (Path *) rc_foreign_path(root, rel, STARTUP_COST, total));
}

static ForeignScan *
live_plan(PlannerInfo *root, RelOptInfo *rel, Oid live, ForeignPath *path, List *tlist, List *clauses, Plan *outer)
{
	List *quals = extract_actual_clauses(clauses, false);
	Bitmapset *used = NULL;
	List *attnums = NIL;
	List *values = NIL;
	List *tests = rc_pushdown_plan(rel, quals, &values);

	pull_varattnos((Node *) rel->reltarget->exprs, rel->relid, &used);
	pull_varattnos((Node *) quals, rel->relid, &used);
	for (int attnum = 1; attnum <= rel->max_attr; attnum++)
	{
		bool whole_row = bms_is_member(0 - FirstLowInvalidHeapAttributeNumber, used);

		if (whole_row ? OidIsValid(get_atttype(live, (AttrNumber) attnum)) : bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber, used))
			attnums = lappend_int(attnums, attnum);
	}
	return make_foreignscan(tlist, quals, rel->relid, values, list_make2(attnums, tests), NIL, NIL, outer);
}

static const RcMirrorColumn *
source_column(const RcShape *shape, Oid live, AttrNumber attnum)
{
	ListCell *cell;

	foreach(cell, GetForeignColumnOptions(live, attnum))
	{
		if (strcmp(lfirst_node(DefElem, cell)->defname, "attnum") == 0)
			return rc_shape_column(shape, pg_strtoint16(defGetString(lfirst(cell))));
	}
	return NULL;
}

static void
bind_column(LiveScan *scan, Relation live, AttrNumber attnum)
{
	const RcShape *shape = scan->table->shape;
	const RcMirrorColumn *source = source_column(shape, RelationGetRelid(live), attnum);
	RcLiveColumn *column = &scan->columns[attnum - 1];

	rc_converter_init(&column->converter, rc_live_check_column(scan->table, live, attnum, source), false);
	column->field = &shape->fields[source - shape->columns];
}

static void
live_begin(ForeignScanState *node, int flags)
{
	ForeignScan *plan = (ForeignScan *) node->ss.ps.plan;
	Relation live = node->ss.ss_currentRelation;
	LiveScan *scan = palloc0(sizeof(LiveScan));
	ListCell *cell;

	node->fdw_state = scan;
	scan->attnums = linitial(plan->fdw_private);
	scan->tests = lsecond(plan->fdw_private);
	if (flags & EXEC_FLAG_EXPLAIN_ONLY)
		return;

	scan->table = load_table(RelationGetRelid(live), node->ss.ps.state->es_snapshot, live);
	if (scan->table == NULL)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("no mirror feeds live view \"%s\"", RelationGetRelationName(live)),
				errhint("After a restore from a dump, call repcoord.create_mirror() again."));

	scan->values = ExecInitExprList(plan->fdw_exprs, &node->ss.ps);
	scan->context = AllocSetContextCreate(CurrentMemoryContext, "repcoord live view", ALLOCSET_DEFAULT_SIZES);
	scan->columns = palloc0(sizeof(RcLiveColumn) * RelationGetNumberOfAttributes(live));
	scan->fields = palloc(sizeof(RcField) * list_length(scan->attnums));
	foreach(cell, scan->attnums)
	{
		bind_column(scan, live, (AttrNumber) lfirst_int(cell));
		scan->fields[foreach_current_index(cell)] = *scan->columns[lfirst_int(cell) - 1].field;
	}
}

static void
start_pass(LiveScan *scan, ExprContext *econtext)
{
	RcMirrorTable *table = scan->table;
	List *rows = rc_lake_data_files(rc_lake_open(table->mirror, &table->target), 0);
	List *changes = rc_lake_data_files(rc_lake_open(table->mirror, &table->log), table->applied_sequence);
	ListCell *cell;

	scan->pruner = rc_pushdown_start(scan->tests, scan->values, econtext, scan->columns);
	if (!rc_merge(table, rows, changes, scan->pruner))
		ereport(ERROR,
				errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("the files of mirror \"%s\" do not match the changes of table %s", table->mirror->name,
					   rc_mirror_table_label(table)),
				errhint("The mirror copies the table again when it next applies changes."));
	foreach(cell, changes)
		scan->changes += ((RcDataFile *) lfirst(cell))->entry->contents.rows;
	scan->files = list_concat(rows, changes);
	scan->next_file = 0;
	scan->started = true;
}

static void
close_file(LiveScan *scan)
{
	if (scan->reader == NULL)
		return;
	scan->groups_read += scan->reader->groups_read;
	scan->groups_skipped += scan->reader->groups_skipped;
	rc_reader_close(scan->reader);
	scan->reader = NULL;
}

static bool
next_row(LiveScan *scan)
{
	while (scan->reader == NULL || !rc_datafile_next(list_nth(scan->files, scan->next_file - 1), scan->reader))
	{
		close_file(scan);
		if (scan->next_file == list_length(scan->files))
			return false;
		scan->reader = rc_datafile_open(&scan->table->mirror->store, list_nth(scan->files, scan->next_file++), scan->fields,
										list_length(scan->attnums), scan->pruner);
		scan->files_read += scan->reader != NULL;
		scan->files_skipped += scan->reader == NULL;
	}
	return true;
}

static TupleTableSlot *
live_next(ForeignScanState *node)
{
	LiveScan *scan = node->fdw_state;
	TupleTableSlot *slot = ExecClearTuple(node->ss.ss_ScanTupleSlot);
	MemoryContext caller = MemoryContextSwitchTo(scan->context);
	bool found;
	ListCell *cell;

	if (!scan->started)
		start_pass(scan, node->ss.ps.ps_ExprContext);
	found = next_row(scan);
	MemoryContextSwitchTo(caller);
	if (!found)
		return slot;

	memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts);
	foreach(cell, scan->attnums)
	{
		const RcCell *value = &scan->reader->cells[foreach_current_index(cell)];
		int index = lfirst_int(cell) - 1;

		slot->tts_isnull[index] = value->null;
		if (!value->null)
			slot->tts_values[index] = rc_cell_to_datum(&scan->columns[index].converter, value);
	}
	return ExecStoreVirtualTuple(slot);
}

/* The tests may have new values, and so let other rows through the merge. */
static void
live_rescan(ForeignScanState *node)
{
	LiveScan *scan = node->fdw_state;

	close_file(scan);
	MemoryContextReset(scan->context);
	scan->started = false;
}

/* A scan holds nothing but memory. */
static void
live_end(ForeignScanState *node)
{
}

static void
live_explain(ForeignScanState *node, ExplainState *explain)
{
	LiveScan *scan = node->fdw_state;
	List *names = NIL;
	ListCell *cell;

	foreach(cell, scan->attnums)
		names = lappend(names, pstrdup(NameStr(*attnumAttName(node->ss.ss_currentRelation, lfirst_int(cell)))));
	ExplainPropertyList("Columns Read", names, explain);
	ExplainPropertyInteger("Filters Pushed Down", NULL, list_length(scan->tests), explain);
	if (!explain->analyze)
		return;

	close_file(scan);
	ExplainPropertyInteger("Files Read", NULL, scan->files_read, explain);
	ExplainPropertyInteger("Files Skipped", NULL, scan->files_skipped, explain);
	ExplainPropertyInteger("Row Groups Read", NULL, scan->groups_read, explain);
	ExplainPropertyInteger("Row Groups Skipped", NULL, scan->groups_skipped, explain);
	ExplainPropertyInteger("Unapplied Changes", NULL, scan->changes, explain);
}

/* Return the callbacks of the foreign data wrapper. */
Datum
repcoord_live_handler(PG_FUNCTION_ARGS)
{
	FdwRoutine *routine = makeNode(FdwRoutine);

	routine->GetForeignRelSize = live_estimate;
	routine->GetForeignPaths = live_paths;
	routine->GetForeignPlan = live_plan;
	routine->BeginForeignScan = live_begin;
	routine->IterateForeignScan = live_next;
	routine->ReScanForeignScan = live_rescan;
	routine->EndForeignScan = live_end;
	routine->ExplainForeignScan = live_explain;
	PG_RETURN_POINTER(routine);
}
