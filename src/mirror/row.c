/*-------------------------------------------------------------------------
 *
 * row.c
 *	  Turning the rows of one relation into a mirrored table's cells.
 *
 * A value that Iceberg has no form for either stops the mirror, or becomes NULL and
 * is recorded. Records wait in a spool, since decoding cannot write to a table.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/errors.h"
#include "base/query.h"
#include "mirror/row.h"

/* A rejected value is these records of the spool. */
enum
{
	REJECT_TABLE,
	REJECT_COLUMN,
	REJECT_KEY,
	REJECT_VALUE,
	REJECT_LSN,
	REJECT_FIELDS,
};

/*
 * Pair the table's columns with the attributes of one relation, and set up their
 * converters. They are paired by name, since a partition may number them differently.
 */
RcRowMapper *
rc_mapper_create(RcMirrorTable *table, TupleDesc desc, const Bitmapset *published)
{
	const RcShape *shape = table->shape;
	RcRowMapper *mapper = palloc(sizeof(RcRowMapper));

	*mapper = (RcRowMapper){table, shape, palloc0(sizeof(AttrNumber) * shape->ncolumns),
							palloc0(sizeof(RcConverter) * shape->ncolumns)};
	for (int i = 0; i < shape->ncolumns && shape->columns[i].attnum != 0; i++)
	{
		for (int index = 0; index < desc->natts; index++)
		{
			if (strcmp(NameStr(TupleDescAttr(desc, index)->attname), shape->columns[i].name) == 0)
				mapper->attnums[i] = (AttrNumber) (index + 1);
		}
		if (mapper->attnums[i] == 0)
			elog(ERROR, "a partition of table %s has no column \"%s\"", rc_mirror_table_label(table),
				 shape->columns[i].name);
		if (!bms_is_member(mapper->attnums[i], published))
			ereport(ERROR,
					errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("a partition of table %s is published with other columns than its parent",
						   rc_mirror_table_label(table)),
					errhint("Give the two rules the same columns, or unpublish one of them."));
		rc_converter_init(&mapper->converters[i], shape->columns[i].type, true);
	}
	return mapper;
}

static char *
print_value(const TupleTableSlot *row, AttrNumber attnum)
{
	Oid function;
	bool is_varlena;

	getTypeOutputInfo(TupleDescAttr(row->tts_tupleDescriptor, attnum - 1)->atttypid, &function, &is_varlena);
	return OidOutputFunctionCall(function, row->tts_values[attnum - 1]);
}

/* A JSON object, or an empty string where there is no key. */
static char *
print_key(const RcRowMapper *mapper, const TupleTableSlot *row)
{
	const RcShape *shape = mapper->shape;
	StringInfoData json;

	initStringInfo(&json);
	for (int i = 0; i < shape->nkeys && !shape->keyless; i++)
	{
		appendStringInfoString(&json, i == 0 ? "{" : ", ");
		escape_json(&json, shape->columns[shape->keys[i]].name);
		appendStringInfoString(&json, ": ");
		escape_json(&json, print_value(row, mapper->attnums[shape->keys[i]]));
	}
	if (json.len > 0)
		appendStringInfoChar(&json, '}');
	return json.data;
}

/* Only the error's detail has values of the row. */
static void
refuse_value(const RcRowMapper *mapper, const TupleTableSlot *row, int column, const char *problem)
{
	const RcShape *shape = mapper->shape;
	bool in_key = shape->columns[column].is_key && !shape->keyless;
	bool is_export = mapper->table->state == RC_MIRROR_TABLE_EXPORTED;
	char *key;

	if (mapper->table->mirror->write_nulls && !in_key)
		return;
	key = print_key(mapper, row);
	ereport(ERROR,
			errcode(RC_ERRCODE_MIRROR_STOPPED),
			errmsg("column \"%s\" of table %s holds %s, which Iceberg has no form for", shape->columns[column].name,
				   rc_mirror_table_label(mapper->table), problem),
			key[0] != '\0' ? errdetail("The row's key is %s.", key) : 0,
			errhint("%s%s", is_export ? "Cast the column to text" : "Mend the row and call repcoord.resync_mirror()",
					in_key ? "." : ", or set the mirror's option on_unrepresentable to \"null\"."));
}

static void
record_value(const RcRowMapper *mapper, const TupleTableSlot *row, int column, XLogRecPtr lsn)
{
	RcMirror *mirror = mapper->table->mirror;
	const char *fields[REJECT_FIELDS] = {
		[REJECT_TABLE] = rc_mirror_table_label(mapper->table),
		[REJECT_COLUMN] = mapper->shape->columns[column].name,
		[REJECT_KEY] = print_key(mapper, row),
		[REJECT_VALUE] = print_value(row, mapper->attnums[column]),
		[REJECT_LSN] = rc_lsn_to_text(lsn),
	};

	if (mirror->rejects == NULL)
		mirror->rejects = rc_spool_create(mirror->batch);
	for (int i = 0; i < REJECT_FIELDS; i++)
		rc_spool_write(mirror->rejects, rc_span_of(fields[i]));
}

/* Returns false if the value had to become NULL. */
static inline bool
convert(RcRowMapper *mapper, const TupleTableSlot *row, int column, RcCell *cell)
{
	AttrNumber attnum = mapper->attnums[column];
	const char *problem;

	*cell = RC_NULL_CELL;
	if (attnum == 0 || row->tts_isnull[attnum - 1])
		return true;
	problem = rc_datum_to_cell(&mapper->converters[column], row->tts_values[attnum - 1], cell);
	if (likely(problem == NULL))
		return true;
	refuse_value(mapper, row, column, problem);
	*cell = RC_NULL_CELL;
	return false;
}

/* Fill in a cell for each column, with null outside the key. The row's attributes are extracted. */
void
rc_mapper_key(RcRowMapper *mapper, const TupleTableSlot *row, RcCell *cells)
{
	for (int i = 0; i < mapper->shape->ncolumns; i++)
	{
		cells[i] = RC_NULL_CELL;
		if (mapper->shape->columns[i].is_key)
			(void) convert(mapper, row, i, &cells[i]);
	}
}

/*
 * Fill in a cell for each column, with null for those in "skipped". The row's attributes
 * are extracted. A value that has to become NULL is recorded, under that position.
 */
void
rc_mapper_row(RcRowMapper *mapper, const TupleTableSlot *row, const Bitmapset *skipped, XLogRecPtr lsn,
			  RcCell *cells)
{
	Assert(mapper->shape == mapper->table->shape);

	for (int i = 0; i < mapper->shape->ncolumns; i++)
	{
		if (skipped != NULL && bms_is_member(i, skipped))
			cells[i] = RC_NULL_CELL;
		else if (!convert(mapper, row, i, &cells[i]))
			record_value(mapper, row, i, lsn);
	}
}

/* Move the records of the values that became NULL from their spool to our table. */
void
rc_mapper_store_rejects(RcMirror *mirror)
{
	MemoryContext context;
	MemoryContext caller;
	char *fields[REJECT_FIELDS];
	int count = 0;
	int64 offset = 0;
	RcSpan field;

	if (mirror->rejects == NULL)
		return;
	context = AllocSetContextCreate(CurrentMemoryContext, "repcoord rejected value", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(context);
	while (rc_spool_read(mirror->rejects, &offset, &field))
	{
		fields[count++] = pnstrdup((const char *) field.data, field.length);
		if (count < REJECT_FIELDS)
			continue;
		rc_query_rows(("INSERT INTO repcoord.mirror_reject (mirror, table_name, column_name, key, value, lsn) "
					   "VALUES ($1::uuid, $2, $3, nullif($4, '')::jsonb, $5, nullif($6, '0/0')::pg_lsn)"),
					  mirror->id, fields[REJECT_TABLE], fields[REJECT_COLUMN], fields[REJECT_KEY],
					  fields[REJECT_VALUE], fields[REJECT_LSN]);
		count = 0;
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	rc_spool_close(mirror->rejects);
	mirror->rejects = NULL;
}
