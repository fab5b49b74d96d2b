/*-------------------------------------------------------------------------
 *
 * parquet.c
 *	  Fuzzes the Parquet reader, with checksums off so that damage gets in.
 *
 *-------------------------------------------------------------------------
 */
#include <stdlib.h>

#include "mirror/iceberg/parquet_decode.h"
#include "mirror/iceberg/parquet_write.h"
#include "host.h"

/* A few bytes can rightly stand for billions of rows. */
#define MAX_ROWS   200
#define MAX_GROUPS 4

static const RcField fields[] = {
	{1, "boolean", RC_KIND_BOOLEAN},
	{2, "int", RC_KIND_INT},
	{3, "long", RC_KIND_LONG, .required = true},
	{4, "date", RC_KIND_DATE},
	{5, "moment", RC_KIND_TIMESTAMPTZ},
	{6, "float", RC_KIND_FLOAT},
	{7, "double", RC_KIND_DOUBLE},
	{8, "narrow", RC_KIND_DECIMAL, 9, 2},
	{9, "wide", RC_KIND_DECIMAL, 30, 2},
	{10, "string", RC_KIND_STRING},
	{11, "uuid", RC_KIND_UUID},
	{12, "ints", RC_KIND_INT, .element_id = 20},
	{13, "strings", RC_KIND_STRING, .element_id = 21},
	{14, "flags", RC_KIND_BOOLEAN, .element_id = 22},
};

#define NFIELDS ((int) (sizeof(fields) / sizeof(fields[0])))

static void
read_bytes(void *arg, int64_t offset, size_t length, uint8_t *into)
{
	memcpy(into, ((RcSpan *) arg)->data + offset, length);
}

static void
use_cell(const RcField *field, const RcCell *cell)
{
	RcBlob packed = {0};

	rc_cell_pack(&packed, field, cell);
	rc_blob_release(&packed);
	if (field->kind == RC_KIND_UUID && !cell->null && cell->length != RC_UUID_SIZE)
		abort();
}

void
fuzz_read(RcSpan file)
{
	RcParquetReader *reader = rc_parquet_open(NULL, (int64_t) file.length, false, read_bytes, &file);

	for (int group = 0; group < rc_parquet_groups(reader) && group < MAX_GROUPS; group++)
	{
		for (const RcField *field = fields; field < fields + NFIELDS; field++)
		{
			RcRange range = rc_parquet_range(reader, group, field);
			RcParquetCursor *cursor = rc_parquet_cursor(NULL, reader, group, field);
			RcCell cell;

			if (range.bounded)
			{
				use_cell(field, &range.lower);
				use_cell(field, &range.upper);
			}
			for (int row = 0; row < rc_parquet_group_rows(reader, group) && row < MAX_ROWS; row++)
			{
				rc_parquet_next(cursor, &cell);
				if (!cell.null)
					use_cell(field, &cell);
			}
		}
	}
}

static RcCell
make_value(const RcField *field, int n)
{
	static const char text[] = "abcdefghijklmnopqrstuvwxyz0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";

	if (n % 7 == 3 && !field->required)
		return RC_NULL_CELL;
	if (rc_kind_is_bytes(field->kind))
		return (RcCell){.bytes = (const uint8_t *) text + n, .length = field->kind == RC_KIND_UUID ? 16 : n % 5};
	if (rc_kind_is_real(field->kind))
		return (RcCell){.real = n / 4.0};
	return rc_cell_of_decimal(field->kind == RC_KIND_BOOLEAN ? n % 2 : n - 5);
}

static void
keep_bytes(void *arg, RcSpan bytes)
{
	rc_blob_append(arg, bytes.data, bytes.length);
}

/* With few distinct values, a column gets a dictionary. */
static void
make_seed(const RcField *first, int count, bool compress, int distinct)
{
	RcBlob file = {0};
	RcParquetWriter *writer = rc_parquet_create(NULL, first, count, compress, keep_bytes, &file);
	RcCell row[NFIELDS];
	RcCell items[NFIELDS][3];

	for (int n = 0; n < 40; n++)
	{
		for (int i = 0; i < count; i++)
		{
			row[i] = make_value(&first[i], n % distinct);
			if (first[i].element_id == 0 || row[i].null)
				continue;
			for (int item = 0; item < 3; item++)
				items[i][item] = make_value(&first[i], (n + item) % distinct);
			row[i] = (RcCell){.items = items[i], .length = (size_t) n % 4};
		}
		rc_parquet_append(writer, row);
		if (n == 30)
			rc_parquet_end_group(writer);
	}
	rc_parquet_finish(writer, NULL);
	fuzz_seed(rc_blob_span(&file));
}

void
fuzz_make_seeds(void)
{
	for (int i = 0; i < NFIELDS; i++)
	{
		make_seed(&fields[i], 1, false, 4);
		make_seed(&fields[i], 1, false, 40);
		make_seed(&fields[i], 1, true, 4);
	}
	make_seed(fields, NFIELDS, false, 5);
}
