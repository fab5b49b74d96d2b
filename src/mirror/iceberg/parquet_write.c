/*-------------------------------------------------------------------------
 *
 * parquet_write.c
 *	  Gathering rows into the row groups of a Parquet file.
 *
 *-------------------------------------------------------------------------
 */
#include <math.h>

#include "mirror/iceberg/parquet_encode.h"
#include "mirror/iceberg/parquet_footer.h"
#include "mirror/iceberg/parquet_write.h"

/* A row group ends at either. It is the unit of skipping, and of a reader's memory. */
#define GROUP_ROWS	(128 * 1024)
#define GROUP_BYTES (32 * 1024 * 1024)

/* A column over the whole file. */
typedef struct Totals
{
	RcRange range;
	int64_t nans;
	bool unbounded; /* some row group has values, but no bounds */
} Totals;

struct RcParquetWriter
{
	RcArena *arena;
	RcParquetSink sink;
	void *arg;
	bool compress;
	int ncolumns;
	RcColumnBuffer *columns;
	Totals *totals;
	RcBlob groups; /* RcRowGroup */
	int64_t group_rows;
	int64_t rows;
	int64_t written;
};

/* The fewest bytes that hold that many digits and a sign. */
static int
decimal_width(int precision)
{
	unsigned __int128 limit = 1;
	int width = 1;

	for (int i = 0; i < precision; i++)
		limit *= 10;
	while (limit > (unsigned __int128) 1 << (8 * width - 1))
		width++;
	return width;
}

/* Iceberg prescribes these. */
static RcParquetLeaf
leaf_of(const RcField *field)
{
	int present = field->element_id != 0 ? RC_ITEM_PRESENT : !field->required;
	RcKind kind = field->kind;

	if (kind == RC_KIND_DECIMAL && field->precision <= 18)
		kind = field->precision <= 9 ? RC_KIND_INT : RC_KIND_LONG;

	switch (kind)
	{
		case RC_KIND_BOOLEAN:
			return (RcParquetLeaf){field->id, RC_PHYSICAL_BOOLEAN, 1, present};
		case RC_KIND_INT:
		case RC_KIND_DATE:
			return (RcParquetLeaf){field->id, RC_PHYSICAL_INT32, 4, present};
		case RC_KIND_FLOAT:
			return (RcParquetLeaf){field->id, RC_PHYSICAL_FLOAT, 4, present};
		case RC_KIND_DOUBLE:
			return (RcParquetLeaf){field->id, RC_PHYSICAL_DOUBLE, 8, present};
		case RC_KIND_DECIMAL:
			return (RcParquetLeaf){field->id, RC_PHYSICAL_FIXED, decimal_width(field->precision), present};
		case RC_KIND_UUID:
			return (RcParquetLeaf){field->id, RC_PHYSICAL_FIXED, RC_UUID_SIZE, present};
		case RC_KIND_STRING:
		case RC_KIND_BINARY:
			return (RcParquetLeaf){field->id, RC_PHYSICAL_BYTES, 0, present};
		default:
			return (RcParquetLeaf){field->id, RC_PHYSICAL_INT64, 8, present};
	}
}

static void
emit(RcParquetWriter *writer, RcSpan bytes)
{
	if (writer->written == 0)
	{
		writer->sink(writer->arg, rc_span_of(RC_PARQUET_MAGIC));
		writer->written = strlen(RC_PARQUET_MAGIC);
	}
	if (bytes.length > 0)
		writer->sink(writer->arg, bytes);
	writer->written += (int64_t) bytes.length;
}

/*
 * Start a file, whose bytes go to the sink a row group at a time. The fields must outlast
 * the writer.
 */
RcParquetWriter *
rc_parquet_create(RcArena *arena, const RcField *fields, int nfields, bool compress,
				  RcParquetSink sink, void *arg)
{
	RcParquetWriter *writer = rc_arena_alloc(arena, sizeof(RcParquetWriter));

	*writer = (RcParquetWriter){arena, sink, arg, compress, nfields, .groups = {.arena = arena}};
	writer->columns = rc_arena_alloc(arena, sizeof(RcColumnBuffer) * (size_t) nfields);
	writer->totals = rc_arena_alloc(arena, sizeof(Totals) * (size_t) nfields);
	for (int i = 0; i < nfields; i++)
		writer->columns[i] = (RcColumnBuffer){&fields[i], leaf_of(&fields[i]), {.arena = arena}, {.arena = arena}, 0};
	return writer;
}

static inline void
write_plain(RcBlob *out, const RcColumnBuffer *column, const RcCell *cell)
{
	switch (column->leaf.physical)
	{
		case RC_PHYSICAL_BOOLEAN:
			rc_blob_byte(out, cell->integer != 0);
			break;
		case RC_PHYSICAL_INT32:
			rc_blob_append(out, &cell->integer, 4);
			break;
		case RC_PHYSICAL_INT64:
		case RC_PHYSICAL_DOUBLE:
			rc_blob_append(out, &cell->integer, 8);
			break;
		case RC_PHYSICAL_FLOAT:
			rc_blob_append(out, &(float){(float) cell->real}, sizeof(float));
			break;
		case RC_PHYSICAL_BYTES:
			rc_blob_append(out, &(uint32_t){(uint32_t) cell->length}, sizeof(uint32_t));
			rc_blob_append(out, cell->bytes, cell->length);
			break;
		case RC_PHYSICAL_FIXED:
			if (column->field->kind == RC_KIND_DECIMAL)
				rc_decimal_write(out, cell, column->leaf.width);
			else
				rc_blob_append(out, cell->bytes, RC_UUID_SIZE);
			break;
	}
}

static inline void
append_value(RcColumnBuffer *column, const RcCell *cell, int repeats)
{
	rc_blob_byte(&column->levels, (uint8_t) (column->leaf.present - cell->null + repeats));
	if (cell->null)
		return;
	write_plain(&column->values, column, cell);
	column->count++;
}

/* Add a row, which has a cell for each field, and write the row group if that fills it. */
void
rc_parquet_append(RcParquetWriter *writer, const RcCell *row)
{
	size_t buffered = 0;

	for (int i = 0; i < writer->ncolumns; i++)
	{
		RcColumnBuffer *column = &writer->columns[i];
		const RcCell *cell = &row[i];

		if (column->leaf.present != RC_ITEM_PRESENT)
			append_value(column, cell, 0);
		else if (cell->null || cell->length == 0)
			rc_blob_byte(&column->levels, cell->null ? RC_LIST_NULL : RC_LIST_EMPTY);
		else
		{
			for (size_t item = 0; item < cell->length; item++)
				append_value(column, &cell->items[item], item > 0 ? RC_LEVEL_REPEATS : 0);
		}
		buffered += column->values.length + column->levels.length;
	}
	if (++writer->group_rows >= GROUP_ROWS || buffered >= GROUP_BYTES)
		rc_parquet_end_group(writer);
}

static inline void
widen(RcRange *range, RcKind kind, const RcCell *cell)
{
	if (!range->bounded)
		range->lower = range->upper = *cell;
	else if (rc_kind_is_integer(kind) ? cell->integer > range->upper.integer
									  : rc_cell_compare(kind, cell, &range->upper) > 0)
		range->upper = *cell;
	else if (rc_kind_is_integer(kind) ? cell->integer < range->lower.integer
									  : rc_cell_compare(kind, cell, &range->lower) < 0)
		range->lower = *cell;
	range->bounded = true;
}

/*
 * Readers disagree on where NaN sorts, so a column that has one gets no bounds.
 * They disagree on whether the zeros are equal, too.
 */
static RcRange
measure(const RcColumnBuffer *column, int64_t *nans)
{
	RcKind kind = column->field->kind;
	RcRange range = {.nulls = (int64_t) (column->levels.length - column->count)};
	RcSpan in = rc_blob_span(&column->values);
	int64_t nans_before = *nans;
	RcCell cell = RC_NULL_CELL;

	for (size_t i = 0; i < column->count; i++)
	{
		rc_plain_decode(rc_plain_take(&in, &column->leaf), &column->leaf, kind, &cell);
		if (rc_kind_is_real(kind) && isnan(cell.real))
			(*nans)++;
		else
			widen(&range, kind, &cell);
	}
	range.bounded = range.bounded && *nans == nans_before;
	if (rc_kind_is_real(kind) && range.lower.real == 0)
		range.lower.real = -0.0;
	if (rc_kind_is_real(kind) && range.upper.real == 0)
		range.upper.real = 0.0;
	return range;
}

static RcSpan
plain_bound(RcArena *arena, const RcColumnBuffer *column, const RcCell *cell)
{
	RcBlob out = {.arena = arena};

	if (column->leaf.physical == RC_PHYSICAL_BYTES)
		return rc_cell_span(cell);
	write_plain(&out, column, cell);
	return rc_blob_span(&out);
}

static void
note_range(RcArena *arena, const RcColumnBuffer *column, RcParquetChunk *chunk, Totals *totals)
{
	RcRange range = measure(column, &totals->nans);

	rc_bounds_shorten(&range, column->field, arena);
	chunk->nulls = range.nulls;
	totals->range.nulls += range.nulls;
	if (!range.bounded)
	{
		totals->unbounded |= column->count > 0;
		return;
	}
	chunk->lower = plain_bound(arena, column, &range.lower);
	chunk->upper = plain_bound(arena, column, &range.upper);
	widen(&totals->range, column->field->kind, &range.lower);
	widen(&totals->range, column->field->kind, &range.upper);
	if (rc_kind_is_real(column->field->kind) && totals->range.upper.real == 0)
		totals->range.upper.real = 0.0;
	if (rc_kind_is_real(column->field->kind) && totals->range.lower.real == 0)
		totals->range.lower.real = -0.0;
}

/* Write the buffered rows, if there are any, as a row group. */
void
rc_parquet_end_group(RcParquetWriter *writer)
{
	RcRowGroup group = {writer->group_rows, NULL};
	RcBlob out = {.arena = writer->arena};

	if (group.rows == 0)
		return;
	group.chunks = rc_arena_alloc(writer->arena, sizeof(RcParquetChunk) * (size_t) writer->ncolumns);
	emit(writer, rc_blob_span(&out));

	for (int i = 0; i < writer->ncolumns; i++)
	{
		RcColumnBuffer *column = &writer->columns[i];
		RcParquetChunk *chunk = &group.chunks[i];

		chunk->offset = writer->written + (int64_t) out.length;
		chunk->codec = writer->compress ? RC_CODEC_ZSTD : RC_CODEC_NONE;
		if (column->field->element_id == 0)
			note_range(writer->arena, column, chunk, &writer->totals[i]);
		rc_parquet_encode_chunk(column, chunk, &out);
		column->values.length = column->levels.length = column->count = 0;

		/* One huge value must not keep its buffer for the rest of the file. */
		if (column->values.room > GROUP_BYTES / 4)
			rc_blob_release(&column->values);
	}
	emit(writer, rc_blob_span(&out));
	rc_blob_release(&out);
	rc_blob_append(&writer->groups, &group, sizeof(group));
	writer->rows += group.rows;
	writer->group_rows = 0;
}

/* Return how many bytes have gone to the sink, which leaves out the buffered rows. */
int64_t
rc_parquet_written(const RcParquetWriter *writer)
{
	return writer->written;
}

/* Write the last row group and the footer, and describe the file for its manifest, in "result". */
RcFileContents
rc_parquet_finish(RcParquetWriter *writer, RcArena *result)
{
	RcFileContents contents = {0};
	RcBlob footer = {.arena = writer->arena};

	rc_parquet_end_group(writer);
	rc_parquet_write_footer(&footer, writer->columns, writer->ncolumns, (const RcRowGroup *) writer->groups.data,
							(int) (writer->groups.length / sizeof(RcRowGroup)));
	emit(writer, rc_blob_span(&footer));

	contents.rows = writer->rows;
	contents.size = writer->written;
	contents.metrics = rc_arena_alloc(result, sizeof(RcMetrics) * (size_t) writer->ncolumns);
	for (int i = 0; i < writer->ncolumns; i++)
	{
		const RcField *field = writer->columns[i].field;
		const Totals *totals = &writer->totals[i];
		RcMetrics *metrics = &contents.metrics[contents.nmetrics];

		if (field->element_id != 0)
			continue;
		contents.nmetrics++;
		metrics->field_id = field->id;
		metrics->nulls = totals->range.nulls;
		metrics->nans = rc_kind_is_real(field->kind) ? totals->nans : -1;
		if (totals->range.bounded && !totals->unbounded && rc_kind_shows_bounds(field->kind))
		{
			metrics->lower = rc_bound_write(result, field->kind, &totals->range.lower);
			metrics->upper = rc_bound_write(result, field->kind, &totals->range.upper);
		}
	}
	return contents;
}
