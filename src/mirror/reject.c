/*-------------------------------------------------------------------------
 *
 * reject.c
 *	  Keeping track of the values that Iceberg has no form for.
 *
 * Such a value is written as NULL, and recorded in repcoord.mirror_reject. Unless the mirror is to
 * write nulls, the record holds its table: the changes go on to the log, but nothing is applied or
 * published, and the live view refuses to show the column. A later change that replaces the value
 * releases the record. A row whose key has no form stays out of the files altogether.
 *
 * Decoding cannot write to a table, so all this waits in a spool for the next commit.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/query.h"
#include "mirror/catalog.h"
#include "mirror/reject.h"

/* An event is so many records of the spool. The first is its kind, and an empty one is null. */
#define EVENT_FIELDS 9

static void
write_event(RcMirrorTable *table, const char *const fields[EVENT_FIELDS])
{
	if (table->rejects == NULL)
		table->rejects = rc_spool_create(table->mirror->context);
	for (int i = 0; i < EVENT_FIELDS; i++)
		(void) rc_spool_write(table->rejects, rc_span_of(fields[i] != NULL ? fields[i] : ""));
	table->dirty = true;
}

static void
hold_fields(RcMirrorTable *table, List *fields)
{
	MemoryContext caller = MemoryContextSwitchTo(table->mirror->context);

	table->held = list_concat_unique_oid(table->held, fields);
	MemoryContextSwitchTo(caller);
}

static char *
list_fields(List *fields)
{
	StringInfo text = makeStringInfo();
	ListCell *cell;

	foreach(cell, fields)
		appendStringInfo(text, "%s%u", text->len > 0 ? "," : "", lfirst_oid(cell));
	return psprintf("{%s}", text->data);
}

/* Record a value. */
void
rc_reject_add(RcMirrorTable *table, const RcReject *reject)
{
	write_event(table, (const char *[EVENT_FIELDS]){reject->holds ? "held" : "nulled", reject->row_id, rc_int_to_text(reject->column->field_id),
													rc_mirror_table_label(table), reject->column->name, reject->key, reject->value,
													reject->problem, rc_lsn_to_text(reject->lsn)});
	if (reject->holds)
		hold_fields(table, list_make1_oid(reject->column->field_id));
}

/* A row has lost its values, but for those in some fields, which are now another row's. */
void
rc_reject_release(RcMirrorTable *table, const char *row_id, const char *new_row_id, List *kept_fields)
{
	write_event(table, (const char *[EVENT_FIELDS]){"released", row_id, new_row_id, list_fields(kept_fields)});
}

/* All rows have. */
void
rc_reject_release_all(RcMirrorTable *table)
{
	if (rc_rejects_may_hold(table))
		rc_reject_release(table, NULL, NULL, NIL);
}

/* Move what was recorded for a copy to the table itself. */
void
rc_rejects_take_over(RcMirrorTable *table, RcMirrorTable *from)
{
	if (from->rejects == NULL)
		return;
	if (table->rejects == NULL)
		table->rejects = from->rejects;
	else
		rc_spool_drain(from->rejects, table->rejects);
	from->rejects = NULL;
	hold_fields(table, from->held);
}

static void
store_event(const RcMirrorTable *table, char *const fields[EVENT_FIELDS])
{
	if (strcmp(fields[0], "released") != 0)
		rc_query_rows(("INSERT INTO repcoord.mirror_reject (mirror, tbl, status, row_id, field_id, table_name, column_name, key, value, problem, lsn) "
					   "VALUES ($1::uuid, $2::uuid, $3, $4, $5::int, $6, $7, $8::jsonb, $9, $10, nullif($11, '0/0')::pg_lsn)"),
					  table->mirror->id, table->id, fields[0], fields[1], fields[2], fields[3], fields[4], fields[5], fields[6], fields[7], fields[8]);
	else if (table->held != NIL)
		rc_query_rows("SELECT repcoord.release_rejects($1::uuid, $2, $3, $4::int[])", table->id, fields[1], fields[2], fields[3]);
}

static void
store_events(RcMirrorTable *table)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "repcoord rejected value", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	char *fields[EVENT_FIELDS];
	int count = 0;
	int64 offset = 0;
	RcSpan field;

	while (rc_spool_read(table->rejects, &offset, &field))
	{
		fields[count] = field.length > 0 ? pnstrdup((const char *) field.data, field.length) : NULL;
		if (++count < EVENT_FIELDS)
			continue;
		store_event(table, fields);
		count = 0;
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	rc_spool_close(table->rejects);
	table->rejects = NULL;
}

/* Write the records of a table that has just been stored, and find what still holds it. */
void
rc_rejects_store(RcMirrorTable *table)
{
	if (table->rejects != NULL)
		store_events(table);
	if (table->held == NIL)
		return;
	rc_query_rows("SELECT repcoord.release_pointless_rejects($1::uuid, $2::int[])", table->id, list_fields(table->held));
	rc_mirror_table_load_held(table);
}
