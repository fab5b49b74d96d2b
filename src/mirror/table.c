/*-------------------------------------------------------------------------
 *
 * table.c
 *	  A mirrored table, as a process holds it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/transam.h"
#include "utils/builtins.h"

#include "mirror/table.h"

RcMirrorTable *
rc_mirror_table_find(RcMirror *mirror, Oid relid, bool create)
{
	bool found;
	RcMirrorTable *table = hash_search(mirror->tables, &relid, create ? HASH_ENTER : HASH_FIND, &found);

	if (create && !found)
		*table = (RcMirrorTable){.relid = relid, .mirror = mirror};
	return table;
}

/* Those of an earlier generation may be another server's, and are only ever read. */
bool
rc_mirror_table_has_files_here(const RcMirrorTable *table)
{
	const char *folder = table->mirror->folder;

	return table->target.id != NULL && strncmp(table->target.folder, folder, strlen(folder)) == 0;
}

char *
rc_mirror_table_label(const RcMirrorTable *table)
{
	return quote_qualified_identifier(table->shape->schema, table->shape->name);
}

/* Iceberg lets a decimal gain digits with no change to its files, but polars cannot read those. */
static bool
widens_decimal(const RcShape *old, const RcShape *new)
{
	for (int i = 0; old != NULL && i < old->ncolumns; i++)
	{
		for (int j = 0; j < new->ncolumns; j++)
		{
			if (old->fields[i].id == new->fields[j].id && old->fields[i].precision != new->fields[j].precision)
				return true;
		}
	}
	return false;
}

/* The old shape is not freed: DDL is rare, and a row in flight may still use it. */
void
rc_mirror_table_set_shape(RcMirrorTable *table, const RcShape *shape)
{
	MemoryContext caller = MemoryContextSwitchTo(table->mirror->context);
	RcShape *copy = rc_shape_copy(shape);

	table->rewrite |= widens_decimal(table->shape, copy);
	table->shape = copy;
	table->dirty = table->reshaped = table->pending = true;
	table->mirror->views_stale = true;
	MemoryContextSwitchTo(caller);
}

/* Pass over its changes until it is copied. "order" is the first of the transaction at hand. */
void
rc_mirror_table_set_stale(RcMirrorTable *table, int64 order, const char *reason)
{
	table->dirty = true;
	table->streams = false;
	if (table->state == RC_MIRROR_TABLE_STALE && table->reason != NULL)
	{
		table->stale_order = Min(table->stale_order, order);
		return;
	}
	if (table->shape != NULL)
		ereport(LOG, errmsg("mirror \"%s\" will copy table %s again: %s", table->mirror->name,
							rc_mirror_table_label(table), reason));
	if (table->reason != NULL)
		pfree(table->reason);
	table->state = RC_MIRROR_TABLE_STALE;
	table->stale_order = order;
	table->reason = MemoryContextStrdup(table->mirror->context, reason);
}

bool
rc_mirror_table_takes_changes(const RcMirrorTable *table)
{
	return table->state == RC_MIRROR_TABLE_ACTIVE || (table->state == RC_MIRROR_TABLE_STALE && table->streams);
}

/*
 * The table needs a copy, though its changes could still be logged. Under a rule with
 * no deletes they are, since a row that the source drops before the copy would be lost.
 */
void
rc_mirror_table_set_outdated(RcMirrorTable *table, int64 order, const char *reason)
{
	bool streams = rc_mirror_table_takes_changes(table) && table->keeps_rows && !table->shape->keyless;

	rc_mirror_table_set_stale(table, streams ? PG_INT64_MAX : order, reason);
	table->streams = streams;
}

/* Did the table's last copy see that transaction? */
bool
rc_mirror_table_copy_has(const RcMirrorTable *table, TransactionId xid, XLogRecPtr commit_lsn)
{
	return commit_lsn < table->copy_lsn && TransactionIdIsValid(table->copy_xmax) &&
		   TransactionIdPrecedes(xid, table->copy_xmax) &&
		   !list_member_oid(table->copy_running, xid);
}
