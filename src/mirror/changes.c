/*-------------------------------------------------------------------------
 *
 * changes.c
 *	  The output format that puts decoded changes into a mirror's change logs.
 *
 * It runs inside decoding, so it can read catalogs and write files, but run no SQL.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/procarray.h"

#include "mirror/changes.h"
#include "mirror/follow_parts.h"
#include "mirror/reject.h"
#include "mirror/row.h"
#include "mirror/stage.h"

static RcLogChange
change_of(const RcMirrorFormat *format, const char *op)
{
	return (RcLogChange){op, format->txn.commit_lsn, format->commit_time, format->txn.first_order};
}

static void
mirror_begin(RcFormat *base, ReorderBufferTXN *txn, const pg_uuid_t *author)
{
	RcMirrorFormat *format = (RcMirrorFormat *) base;

	format->txn = (RcDecoded){txn->xid, txn->final_lsn, format->mirror->next_order};
	format->commit_time = rc_format_commit_time(format->decoding, txn);
	format->local_time = rc_format_local_time(format->decoding);
}

/* A mapper lasts as long as the plugin's cache entry. Returns NULL if the table has gone stale. */
static RcRowMapper *
mapper_of(RcMirrorFormat *format, RcMirrorTable *table, RcCachedTable *cached)
{
	RcRowMapper **mapper;
	MemoryContext caller;

	/* There is one for the table, and one for its successor. */
	if (unlikely(cached->described == 0))
		cached->described = (uintptr_t) MemoryContextAllocZero(cached->context, 2 * sizeof(RcRowMapper *));
	mapper = (RcRowMapper **) (uintptr_t) cached->described + (table->staged != NULL);
	if (likely(*mapper != NULL && (*mapper)->shape == table->shape))
		return *mapper;

	rc_follow_shape(table, &format->txn, cached->source->projection->ncolumns);
	if (!rc_mirror_table_takes_changes(table))
		return NULL;

	/* A table with several writers passes on deletes of rows that it never had. */
	table->inexact |= cached->source->table.whole_rows;

	caller = MemoryContextSwitchTo(cached->context);
	*mapper = rc_mapper_create(table, cached->source->new_slot->tts_tupleDescriptor, cached->source->projection->published);
	MemoryContextSwitchTo(caller);
	return *mapper;
}

/* A partition's replica identity need not be the key of the table that it belongs to. */
static bool
key_is_logged(const RcRowMapper *mapper, const RcSource *source)
{
	for (int i = 0; i < mapper->shape->nkeys; i++)
	{
		AttrNumber attnum = mapper->attnums[mapper->shape->keys[i]];

		if (attnum != 0 && !bms_is_member(attnum, source->identity))
			return false;
	}
	return true;
}

/* Take large values from the old row, and return the columns that it does not have either. */
static Bitmapset *
find_unchanged(const RcRowMapper *mapper, const RcSourceChange *change)
{
	Bitmapset *unchanged = NULL;

	for (int i = 0; i < mapper->shape->ncolumns; i++)
	{
		AttrNumber attnum = mapper->attnums[i];

		if (attnum == 0 || !rc_source_is_unchanged(change->new_row, attnum))
			continue;
		if (change->old_row != NULL && !change->old_row->tts_isnull[attnum - 1])
			change->new_row->tts_values[attnum - 1] = change->old_row->tts_values[attnum - 1];
		else
			unchanged = bms_add_member(unchanged, i);
	}
	return unchanged;
}

static bool
same_key(const RcShape *shape, const RcCell *a, const RcCell *b)
{
	RcBlob left = {.arena = rc_current_arena()};
	RcBlob right = {.arena = rc_current_arena()};

	for (int i = 0; i < shape->nkeys; i++)
	{
		rc_cell_pack(&left, &shape->fields[shape->keys[i]], &a[shape->keys[i]]);
		rc_cell_pack(&right, &shape->fields[shape->keys[i]], &b[shape->keys[i]]);
	}
	return rc_span_equal(rc_blob_span(&left), rc_blob_span(&right));
}

static void
append(RcMirrorTable *table, const RcLogChange *change)
{
	if (unlikely(table->staged != NULL))
		rc_stage_change(table->staged, table->shape, change);
	else if (change->cells == NULL)
		rc_changelog_mark(table, *change);
	else
		rc_changelog_append(table, change);
}

/* Returns whether the new row may keep a value that holds the table. */
static bool
release_old_values(const RcRowMapper *mapper, const RcSourceChange *change, const Bitmapset *unchanged)
{
	const RcMirrorTable *table = mapper->table;

	if (likely(!rc_rejects_may_hold(table)) || (change->type == RC_MSG_INSERT && (!table->inexact || table->shape->keyless)))
		return false;
	return rc_mapper_release(mapper, change->old_row != NULL ? change->old_row : change->new_row, change->new_row, unchanged);
}

/* An update that changes the key is logged as a delete and an insert. */
static void
log_change(RcMirrorFormat *format, RcRowMapper *mapper, const RcSourceChange *change)
{
	const RcShape *shape = mapper->shape;
	size_t size = sizeof(RcCell) * rc_change_cells(shape);
	RcLogChange old = change_of(format, RC_OP_NAME_DELETE);
	RcLogChange new = change_of(format, NULL);
	RcMapped mapped = RC_MAPPED_NOT;
	bool has_old_key = false;
	bool is_update;
	bool is_partial;

	if (change->old_row != NULL)
	{
		old.cells = palloc(size);
		has_old_key = rc_mapper_key(mapper, change->old_row, old.cells + RC_LOG_COLUMNS);
	}
	if (change->type != RC_MSG_DELETE)
		new.unchanged = find_unchanged(mapper, change);
	is_partial = release_old_values(mapper, change, new.unchanged);
	if (change->type != RC_MSG_DELETE)
	{
		new.cells = palloc(size);
		mapped = rc_mapper_row(mapper, change->new_row, new.unchanged, new.commit_lsn, new.cells + RC_LOG_COLUMNS);
		new.old_key = (old.cells != NULL ? old.cells : new.cells) + RC_LOG_COLUMNS;
	}

	is_update = change->type == RC_MSG_UPDATE && mapped != RC_MAPPED_NOT &&
				(old.cells == NULL || (!shape->keyless && same_key(shape, new.old_key, new.cells + RC_LOG_COLUMNS)));
	if (has_old_key && !is_update)
		append(mapper->table, &old);
	if (mapped == RC_MAPPED_NOT)
		return;
	if (is_partial || mapped == RC_MAPPED_PARTLY)
		new.op = is_update ? RC_OP_NAME_PARTIAL_UPDATE : RC_OP_NAME_PARTIAL_INSERT;
	else
		new.op = is_update ? RC_OP_NAME_UPDATE : RC_OP_NAME_INSERT;
	append(mapper->table, &new);
}

/*
 * Give the mapper its leaf's part, and return whether the table is to take that one's changes. While some parts are
 * copied, the successor takes theirs alone, and the table the others', unless the copy is going to be merged.
 */
static bool
find_part(RcMirrorTable *table, RcRowMapper *mapper, Oid leaf)
{
	bool is_partial_copy = table->awaits_parts && table->staged != NULL;

	if (!table->has_parts)
		return true;
	if (mapper->part == NULL || mapper->part->relid != leaf)
		mapper->part = is_partial_copy ? rc_part_find(table, leaf) : rc_part_of(table, leaf);
	return is_partial_copy ? mapper->part != NULL : !mapper->part->unread || !rc_parts_name_rows(table);
}

static void
take_change(RcMirrorFormat *format, RcMirrorTable *table, RcCachedTable *cached, const RcSourceChange *change)
{
	RcRowMapper *mapper;

	if (change->type == RC_MSG_GAP)
		rc_mirror_table_set_outdated(table, format->txn.first_order, change->gap_reason);
	else if ((mapper = mapper_of(format, table, cached)) == NULL)
		return;
	else if (change->type != RC_MSG_INSERT && !key_is_logged(mapper, cached->source))
		rc_mirror_table_set_outdated(table, format->txn.first_order, "a replica identity does not have the table's key");
	else if (find_part(table, mapper, cached->relid))
		log_change(format, mapper, change);
}

static void
mirror_change(RcFormat *base, ReorderBufferTXN *txn, XLogRecPtr lsn, RcCachedTable *cached,
			  const RcSourceChange *change)
{
	RcMirrorFormat *format = (RcMirrorFormat *) base;
	RcMirrorTable *table = rc_mirror_table_find(format->mirror, cached->source->table.id, false);

	format->survey_needed |= table == NULL || rc_mirror_table_is_absent(table);
	for (; table != NULL; table = table->successor)
	{
		if (rc_follow_takes(table, &format->txn))
			take_change(format, table, cached, change);
	}
}

static void
mirror_truncate(RcFormat *base, ReorderBufferTXN *txn, XLogRecPtr lsn, List *tables)
{
	RcMirrorFormat *format = (RcMirrorFormat *) base;
	RcLogChange change = change_of(format, RC_OP_NAME_TRUNCATE);
	ListCell *cell;

	foreach(cell, tables)
	{
		for (RcMirrorTable *table = rc_mirror_table_find(format->mirror, ((RcTable *) lfirst(cell))->id, false); table != NULL; table = table->successor)
		{
			if (!rc_follow_takes(table, &format->txn))
				continue;
			append(table, &change);
			rc_follow_truncate(table);
			rc_reject_release_all(table);
		}
	}
}

static void
mirror_partition(RcFormat *base, RcCachedTable *cached, RcPartitionEvent event)
{
	RcMirrorFormat *format = (RcMirrorFormat *) base;
	RcMirrorTable *table = rc_mirror_table_find(format->mirror, cached->source->table.id, false);

	format->survey_needed |= table == NULL || rc_mirror_table_is_absent(table);
	for (; table != NULL; table = table->successor)
	{
		if (rc_follow_takes(table, &format->txn))
			rc_follow_partition(table, &format->txn, cached, event);
	}
}

static void
mirror_rules_changed(RcFormat *base, Oid relid)
{
	((RcMirrorFormat *) base)->survey_needed = true;
}

static void
mirror_ddl(RcFormat *base, const char *step)
{
	RcMirrorFormat *format = (RcMirrorFormat *) base;

	format->survey_needed |= !rc_follow_step(format->mirror, &format->txn, step);
}

/* Rules are looked at only here, where a transaction has left them whole. */
static void
mirror_commit(RcFormat *base, ReorderBufferTXN *txn)
{
	RcMirrorFormat *format = (RcMirrorFormat *) base;
	RcMirror *mirror = format->mirror;
	MemoryContext caller = MemoryContextSwitchTo(CurTransactionContext);

	if (format->survey_needed)
		rc_follow_rules(mirror, &format->txn);
	format->survey_needed = false;

	MemoryContextSwitchTo(mirror->batch);
	if (TransactionIdIsInProgress(txn->xid))
		format->invisible = lappend_oid(format->invisible, txn->xid);
	MemoryContextSwitchTo(caller);

	format->took_changes = true;
	if (mirror->waiting_since == 0)
		mirror->waiting_since = format->local_time;
}

/* Make the output format through which the plugin hands its changes to this mirror. */
RcMirrorFormat *
rc_mirror_format(RcMirror *mirror)
{
	RcMirrorFormat *format = palloc0(sizeof(RcMirrorFormat));

	format->format = (RcFormat){
		.begin = mirror_begin,
		.change = mirror_change,
		.truncate = mirror_truncate,
		.commit = mirror_commit,
		.rules_changed = mirror_rules_changed,
		.ddl = mirror_ddl,
		.partition = mirror_partition,
	};
	format->mirror = mirror;
	return format;
}
