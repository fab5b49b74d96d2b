/*-------------------------------------------------------------------------
 *
 * copy.c
 *	  Copying a table into a mirror, so that it meets the stream exactly.
 *
 * The table is locked and then read at an ordinary snapshot, which is stored with it.
 * The stream passes over the transactions that this snapshot saw, and takes the rest:
 *
 *	WAL        A      B      C      D      | copy_lsn    E
 *	snapshot   sees   sees   no     sees                 no
 *	stream     done   skips  takes  skips                takes
 *
 * C and D became visible out of their order, so they wrote no row in common. All that
 * was captured before is visible, which slot.c sees to. The table is a cut with
 * the others once the stream has passed copy_lsn.
 *
 * Under a rule without deletes, the copy is logged as updates, on top of the old rows.
 * The stream then skips nothing: B may have inserted a row that D has deleted, and
 * repeating what the copy has seen ends in the same rows.
 *
 * A slot's snapshot would do too, but making one waits for every open transaction in
 * the cluster, and the table can be altered between it and the lock.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/errors.h"
#include "base/query.h"
#include "catalog/message.h"
#include "mirror/apply.h"
#include "mirror/catalog.h"
#include "mirror/changelog.h"
#include "mirror/commit.h"
#include "mirror/copy.h"
#include "mirror/lake_write.h"
#include "mirror/report.h"
#include "mirror/row.h"
#include "mirror/slot.h"
#include "mirror/survey.h"
#include "publish/rule.h"
#include "publish/source.h"

typedef struct Copy
{
	RcMirrorTable *table;
	Snapshot snapshot;
	List *tree; /* the table and its partitions */
	RcSurveyed rules;
	RcShape *shape;

	/* Rows go to the target's files or, to be merged with the old ones, to the log. */
	RcLake *target;
	RcFileWriter *writer;
	RcLogChange change;
} Copy;

static List *
tree_of(Oid relid)
{
	return get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE ? find_all_inheritors(relid, NoLock, NULL)
															   : list_make1_oid(relid);
}

/* Waiting for a lock would hold up the capture of every other table. */
static bool
lock_and_take_snapshot(Copy *copy)
{
	Oid relid = copy->table->relid;
	ListCell *cell;

	if (!ConditionalLockRelationOid(relid, AccessShareLock) || get_rel_name(relid) == NULL)
		return false;
	copy->tree = tree_of(relid);
	foreach(cell, copy->tree)
	{
		if (!ConditionalLockRelationOid(lfirst_oid(cell), AccessShareLock))
			return false;
	}
	copy->snapshot = RegisterSnapshot(GetLatestSnapshot());

	/* A partition can be attached under our lock. */
	AcceptInvalidationMessages();
	return equal(copy->tree, tree_of(relid));
}

/* Returns false if the table has left the sets, which the stream has yet to tell us. */
static bool
describe(Copy *copy)
{
	RcMirrorTable *table = copy->table;
	RcSurveyed *rules = hash_search(rc_survey(table->mirror->sets, copy->snapshot), &table->relid, HASH_FIND, NULL);
	Relation rel;

	if (rules == NULL)
		return false;
	rel = table_open(table->relid, NoLock);
	copy->rules = *rules;
	copy->shape = rc_shape_of_table(rel, rc_projection_build(rel, rc_rules_covering(rel, table->mirror->sets, copy->snapshot), NULL));
	table_close(rel, NoLock);
	return true;
}

/* Without deletes in its rule, the mirror may have rows that nobody else still has. */
static bool
must_merge(const Copy *copy)
{
	const RcMirrorTable *table = copy->table;

	return copy->rules.keeps_rows && table->shape != NULL && !table->discard &&
		   (table->rows > 0 || table->pending || table->streams);
}

static void
make_lakes(Copy *copy)
{
	RcMirrorTable *table = copy->table;
	RcMirrorTable old = *table;
	bool old_is_ours = rc_mirror_table_has_files_here(table);

	rc_lake_create(table->mirror, &table->target, "tables", copy->shape->name);
	rc_lake_create(table->mirror, &table->log, "changes", copy->shape->name);
	copy->target = rc_lake_open(table->mirror, &table->target);
	if (old_is_ours)
	{
		rc_lake_supersede(copy->target, &old.target);
		rc_lake_supersede(copy->target, &old.log);
	}
	if (must_merge(copy))
		rc_lake_add(copy->target, rc_mirror_table_rewrite(&old, table->target.folder));
}

static void
prepare_files(Copy *copy)
{
	RcMirrorTable *table = copy->table;
	bool merge = must_merge(copy);
	bool fresh = table->discard || !rc_mirror_table_has_files_here(table);
	ListCell *cell;

	if ((!rc_shape_inherit(copy->shape, table->shape, merge) || copy->shape->keyless) && merge)
		ereport(ERROR,
				errcode(RC_ERRCODE_MIRROR_STOPPED),
				errmsg("table %s must be copied again (%s), but no key pairs its rows with the mirror's",
					   rc_mirror_table_label(table), table->reason),
				errhint("Its rule has no deletes, so the mirror may hold rows that the table no longer has. "
						"To give those up, call repcoord.resync_mirror() for it."));

	table->stale_order = PG_INT64_MAX;
	if (fresh)
		make_lakes(copy);
	else
		copy->target = rc_lake_open(table->mirror, &table->target);
	foreach(cell, merge ? NIL : rc_lake_data_files(copy->target, 0))
		rc_lake_remove(copy->target, lfirst(cell));

	rc_mirror_table_set_shape(table, copy->shape);
	if (merge && table->streams)
		table->copy_xmax = InvalidTransactionId;
	else
		table->applied_sequence = table->log.sequence;
	copy->change = (RcLogChange){RC_OP_NAME_RELOAD, table->copy_lsn, GetCurrentTimestamp()};
	if (table->copies > 0)
		rc_changelog_mark(table, copy->change);
	else
		rc_changelog_start(table);

	copy->change.op = RC_OP_NAME_UPDATE;
	copy->change.cells = palloc(sizeof(RcCell) * (RC_LOG_COLUMNS + table->shape->ncolumns));
	if (!merge)
		copy->writer = rc_files_begin(table->mirror, table->target.folder, table->shape->fields, table->shape->ncolumns, true);
	table->inexact = copy->rules.inexact;
}

static void
copy_row(Copy *copy, RcSource *source, RcRowMapper *mapper, TupleTableSlot *row)
{
	RcCell *cells = copy->change.cells + RC_LOG_COLUMNS;
	char *reason;

	slot_getallattrs(row);
	switch (rc_source_test(source, source->copy_filter, row, &reason))
	{
		case RC_ROW_PASSES:
			rc_mapper_row(mapper, row, NULL, copy->table->copy_lsn, cells);
			if (copy->writer != NULL)
				rc_files_append(copy->writer, cells);
			else
				rc_changelog_append(copy->table, &copy->change);
			break;
		case RC_ROW_FAILS:
			break;
		case RC_ROW_UNDECIDED:
			ereport(ERROR,
					errcode(ERRCODE_DATA_EXCEPTION),
					errmsg("cannot copy table %s: %s", rc_mirror_table_label(copy->table), reason),
					errhint("Mend the row, or publish the table again with another filter."));
	}
}

static void
copy_leaf(Copy *copy, Relation rel)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "repcoord leaf", ALLOCSET_DEFAULT_SIZES);
	MemoryContext row_context = AllocSetContextCreate(context, "repcoord row", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	RcSource *source = rc_source_build(rel, rc_rules_covering(rel, copy->table->mirror->sets, copy->snapshot), NULL);
	RcRowMapper *mapper = rc_mapper_create(copy->table, RelationGetDescr(rel), source->projection->published);
	TupleTableSlot *row = table_slot_create(rel, NULL);

	/* From the start, so that rows in the order of their key give narrow bounds. */
	TableScanDesc scan = table_beginscan_strat(rel, copy->snapshot, 0, NULL, true, false);

	while (table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		CHECK_FOR_INTERRUPTS();
		MemoryContextSwitchTo(row_context);
		copy_row(copy, source, mapper, row);
		MemoryContextSwitchTo(context);
		MemoryContextReset(row_context);
	}
	ExecDropSingleTupleTableSlot(row);
	table_endscan(scan);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

static void
remember_snapshot(RcMirrorTable *table, Snapshot snapshot)
{
	MemoryContext caller = MemoryContextSwitchTo(table->mirror->context);

	list_free(table->copy_running);
	table->copy_running = NIL;
	for (uint32 i = 0; i < snapshot->xcnt; i++)
		table->copy_running = lappend_oid(table->copy_running, snapshot->xip[i]);
	table->copy_xmax = snapshot->xmax;
	table->copy_lsn = table->mirror->ready_lsn = rc_mark_write(NULL);
	MemoryContextSwitchTo(caller);
}

static void
copy_rows(Copy *copy)
{
	RcMirrorTable *table = copy->table;
	ListCell *cell;

	rc_mirror_report(RC_STREAM_COPYING, psprintf("table %s is being copied: %s",
												 quote_qualified_identifier(copy->shape->schema, copy->shape->name), table->reason));
	PushActiveSnapshot(copy->snapshot);
	remember_snapshot(table, copy->snapshot);
	prepare_files(copy);
	foreach(cell, copy->tree)
	{
		Relation rel = table_open(lfirst_oid(cell), NoLock);

		if (rel->rd_rel->relkind == RELKIND_RELATION)
			copy_leaf(copy, rel);
		table_close(rel, NoLock);
	}
	PopActiveSnapshot();
}

static void
finish(Copy *copy)
{
	RcMirrorTable *table = copy->table;

	if (copy->writer != NULL)
		rc_lake_add(copy->target, rc_files_end(copy->writer));
	rc_lake_set_schema(copy->target, table->shape->fields, table->shape->ncolumns, table->shape->last_field_id);
	rc_lake_snapshot(copy->target, false);
	rc_lake_finish(copy->target);

	rc_mirror_table_set_active(table);
	table->signature = copy->rules.signature;
	table->keeps_rows = copy->rules.keeps_rows;
	table->rows = rc_lake_rows(copy->target);
	table->copies++;
	if (table->mirror->waiting_since == 0)
		table->mirror->waiting_since = copy->change.commit_time;
}

/*
 * Copy a stale table, or first apply the changes that the copy must keep, and commit.
 * Returns false if the table is locked or has left the sets, so that nothing can be done
 * just now.
 */
bool
rc_mirror_copy(RcMirrorTable *table)
{
	Copy copy = {.table = table};
	bool possible;
	bool apply_first;

	Assert(table->state == RC_MIRROR_TABLE_STALE);
	Assert(table->writer == NULL);

	(void) rc_mirror_enter_catalog();
	possible = lock_and_take_snapshot(&copy) && describe(&copy);

	/* Changes that are to be kept have to be applied under the shape that they were made in. */
	apply_first = possible && must_merge(&copy) && table->pending && !table->streams &&
				  rc_mirror_table_has_files_here(table);
	if (possible && !apply_first)
		copy_rows(&copy);
	UnregisterSnapshot(copy.snapshot);
	rc_transaction_commit();
	if (!possible)
		return false;

	if (apply_first)
	{
		table->stale_order = PG_INT64_MAX;
		table->inexact = true;
		rc_mirror_table_apply(table);
	}
	else
		finish(&copy);
	rc_mirror_commit(table->mirror, false);
	return true;
}
