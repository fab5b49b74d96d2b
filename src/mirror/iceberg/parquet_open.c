/*-------------------------------------------------------------------------
 *
 * parquet_open.c
 *	  Reading a Parquet file's footer.
 *
 * The bare numbers are the field ids of the struct that each function names.
 *
 *-------------------------------------------------------------------------
 */
#include "mirror/iceberg/parquet_open.h"
#include "mirror/iceberg/thrift.h"

/* One request then fetches the footer, and all of a small file. */
#define TAIL_SIZE (128 * 1024)

/* The footer's length, and the magic. */
#define TRAILER_SIZE 8

typedef struct Element
{
	int64_t type; /* -1 for a group */
	int64_t width;
	int64_t repetition;
	int64_t children;
	int64_t field_id;
} Element;

/*
 * Return a range of the file's bytes: from its tail if that has them, or else read into
 * the arena.
 */
RcSpan
rc_parquet_fetch(RcArena *arena, const RcParquetReader *reader, int64_t offset, int64_t length)
{
	int64_t tail_offset = reader->size - (int64_t) reader->tail.length;
	uint8_t *bytes;

	if (offset < 0 || length <= 0 || offset > reader->size || length > reader->size - offset)
		rc_iceberg_damaged("a part of the file lies outside it");
	if (reader->tail.data != NULL && offset >= tail_offset)
		return (RcSpan){reader->tail.data + (offset - tail_offset), (size_t) length};

	bytes = rc_arena_resize(arena, NULL, (size_t) length);
	reader->source(reader->arg, offset, (size_t) length, bytes);
	return (RcSpan){bytes, (size_t) length};
}

/* SchemaElement */
static Element
read_element(RcSpan *in, size_t *left)
{
	Element element = {.type = -1};

	if ((*left)-- == 0)
		rc_iceberg_damaged("the schema ends early");
	for (RcThriftField field = {.in = in}; rc_thrift_next(&field);)
	{
		if (field.id == 1)
			element.type = rc_thrift_get_count(&field);
		else if (field.id == 2)
			element.width = rc_thrift_get_count(&field);
		else if (field.id == 3)
			element.repetition = rc_thrift_get_count(&field);
		else if (field.id == 5)
			element.children = rc_thrift_get_count(&field);
		else if (field.id == 9)
			element.field_id = rc_thrift_get_count(&field);
		else
			rc_thrift_skip(&field);
	}
	return element;
}

static int
width_of(const Element *element)
{
	switch (element->type)
	{
		case RC_PHYSICAL_BOOLEAN:
			return 1;
		case RC_PHYSICAL_INT32:
		case RC_PHYSICAL_FLOAT:
			return 4;
		case RC_PHYSICAL_INT64:
		case RC_PHYSICAL_DOUBLE:
			return 8;
		case RC_PHYSICAL_BYTES:
			return 0;
		default:
			if (element->type != RC_PHYSICAL_FIXED || element->width < 1 || element->width > 16)
				rc_iceberg_damaged("a column has an unknown type");
			return (int) element->width;
	}
}

static RcParquetLeaf
read_leaf(RcSpan *in, size_t *left)
{
	Element element = read_element(in, left);
	RcParquetLeaf leaf = {.field_id = (int) element.field_id, .present = element.repetition == RC_OPTIONAL};
	bool known = element.repetition <= RC_OPTIONAL;

	if (element.children > 0)
	{
		Element middle = read_element(in, left);

		known = element.children == 1 && element.repetition == RC_OPTIONAL && middle.children == 1 &&
				middle.repetition == RC_REPEATED;
		element = read_element(in, left);
		known = known && element.children == 0 && element.repetition == RC_OPTIONAL;
		leaf.present = RC_ITEM_PRESENT;
	}
	if (!known)
		rc_iceberg_damaged("a column is neither a primitive nor a list of one");
	leaf.width = width_of(&element);
	leaf.physical = (RcPhysical) element.type;
	return leaf;
}

static void
read_schema(RcArena *arena, RcParquetReader *reader, const RcThriftField *list)
{
	size_t left = rc_thrift_get_structs(list);
	Element root = read_element(list->in, &left);

	if (reader->leaves != NULL || (uint64_t) root.children > left || root.children > INT16_MAX)
		rc_iceberg_damaged("the schema is inconsistent");
	reader->nleaves = (int) root.children;
	reader->leaves = rc_arena_alloc(arena, sizeof(RcParquetLeaf) * (size_t) reader->nleaves);
	for (int i = 0; i < reader->nleaves; i++)
		reader->leaves[i] = read_leaf(list->in, &left);
	if (left != 0)
		rc_iceberg_damaged("the schema is inconsistent");
}

/* Statistics */
static void
read_statistics(RcThriftField field, RcParquetChunk *chunk)
{
	while (rc_thrift_next(&field))
	{
		if (field.id == 3)
			chunk->nulls = rc_thrift_get_count(&field);
		else if (field.id == 5)
			chunk->upper = rc_thrift_get_binary(&field);
		else if (field.id == 6)
			chunk->lower = rc_thrift_get_binary(&field);
		else
			rc_thrift_skip(&field);
	}
}

static uint8_t
digit_value(uint8_t digit)
{
	return (digit + (digit > '9' ? 9U : 0U)) & 0x0f;
}

static void
read_own_bounds(RcArena *arena, RcSpan digits, RcParquetChunk *chunk)
{
	size_t length = digits.length / 4;
	uint8_t *bytes = rc_arena_alloc(arena, 2 * length + 1);

	for (size_t i = 0; i < 2 * length; i++)
		bytes[i] = (uint8_t) (digit_value(digits.data[2 * i]) << 4 | digit_value(digits.data[2 * i + 1]));
	chunk->lower = (RcSpan){bytes, length};
	chunk->upper = (RcSpan){bytes + length, length};
}

/* KeyValue */
static void
read_pair(RcArena *arena, RcThriftField field, RcParquetChunk *chunk)
{
	RcSpan key = {NULL, 0};

	while (rc_thrift_next(&field))
	{
		RcSpan text = rc_thrift_get_binary(&field);

		if (field.id == 1)
			key = text;
		else if (rc_span_equal(key, rc_span_of(RC_BOUNDS_KEY)))
			read_own_bounds(arena, text, chunk);
		else if (rc_span_equal(key, rc_span_of(RC_CHECKSUM_KEY)))
		{
			for (size_t i = 0; i < text.length; i++)
				chunk->checksum = chunk->checksum << 4 | digit_value(text.data[i]);
		}
	}
}

/* ColumnMetaData */
static void
read_chunk_metadata(RcArena *arena, RcThriftField field, RcParquetChunk *chunk)
{
	while (rc_thrift_next(&field))
	{
		if (field.id == 4)
			chunk->codec = rc_thrift_get_count(&field);
		else if (field.id == 7)
			chunk->size = rc_thrift_get_count(&field);
		else if (field.id == 8)
		{
			for (size_t count = rc_thrift_get_structs(&field); count > 0; count--)
				read_pair(arena, (RcThriftField){.in = field.in}, chunk);
		}
		else if (field.id == 9 || field.id == 11)
			chunk->offset = rc_thrift_get_count(&field); /* a dictionary comes first */
		else if (field.id == 12)
			read_statistics(rc_thrift_get_struct(&field), chunk);
		else
			rc_thrift_skip(&field);
	}
}

/* ColumnChunk */
static RcParquetChunk
read_chunk(RcArena *arena, RcSpan *in)
{
	RcParquetChunk chunk = {.nulls = -1};

	for (RcThriftField field = {.in = in}; rc_thrift_next(&field);)
	{
		if (field.id == 3)
			read_chunk_metadata(arena, rc_thrift_get_struct(&field), &chunk);
		else
			rc_thrift_skip(&field);
	}
	return chunk;
}

/* RowGroup */
static RcRowGroup
read_group(RcArena *arena, const RcParquetReader *reader, RcSpan *in)
{
	RcRowGroup group = {0, NULL};

	for (RcThriftField field = {.in = in}; rc_thrift_next(&field);)
	{
		if (field.id == 1)
		{
			if (rc_thrift_get_structs(&field) != (size_t) reader->nleaves)
				rc_iceberg_damaged("a row group does not match the schema");
			group.chunks = rc_arena_alloc(arena, sizeof(RcParquetChunk) * (size_t) reader->nleaves);
			for (int i = 0; i < reader->nleaves; i++)
				group.chunks[i] = read_chunk(arena, in);
		}
		else if (field.id == 3)
			group.rows = rc_thrift_get_count(&field);
		else
			rc_thrift_skip(&field);
	}
	if (group.chunks == NULL || group.rows == 0 || group.rows > INT32_MAX)
		rc_iceberg_damaged("a row group is incomplete");
	return group;
}

/* FileMetaData */
static void
read_footer(RcArena *arena, RcParquetReader *reader, RcSpan in)
{
	for (RcThriftField field = {.in = &in}; rc_thrift_next(&field);)
	{
		if (field.id == 2)
			read_schema(arena, reader, &field);
		else if (field.id == 4 && reader->leaves != NULL)
		{
			size_t count = rc_thrift_get_structs(&field);

			if (count > INT32_MAX)
				rc_iceberg_damaged("there are too many row groups");
			reader->ngroups = (int) count;
			reader->groups = rc_arena_alloc(arena, sizeof(RcRowGroup) * count);
			for (size_t i = 0; i < count; i++)
				reader->groups[i] = read_group(arena, reader, &in);
		}
		else
			rc_thrift_skip(&field);
	}
	if (reader->groups == NULL)
		rc_iceberg_damaged("the footer is incomplete");
}

/* Read the footer of a file of that size. Only a fuzzer has reason not to verify checksums. */
RcParquetReader *
rc_parquet_open(RcArena *arena, int64_t size, bool verify, RcParquetSource source, void *arg)
{
	RcParquetReader *reader = rc_arena_alloc(arena, sizeof(RcParquetReader));
	int64_t tail = size < TAIL_SIZE ? size : TAIL_SIZE;
	int64_t length;
	uint64_t checksum;
	RcSpan in;

	*reader = (RcParquetReader){.source = source, .arg = arg, .verify = verify, .size = size};
	if (size < TRAILER_SIZE)
		rc_iceberg_damaged("it is too short for a Parquet file");
	reader->tail = rc_parquet_fetch(arena, reader, size - tail, tail);

	in = rc_parquet_fetch(arena, reader, size - TRAILER_SIZE, TRAILER_SIZE);
	length = (int64_t) rc_span_uint32(&in) + RC_FOOTER_CHECKSUM_SIZE;
	if (!rc_span_equal(in, rc_span_of(RC_PARQUET_MAGIC)))
		rc_iceberg_damaged("it does not end as a Parquet file does");

	in = rc_parquet_fetch(arena, reader, size - TRAILER_SIZE - length, length);
	checksum = rc_span_uint64(&in);
	if (verify && checksum != rc_span_hash(in))
		rc_iceberg_damaged("the footer's checksum is wrong");
	read_footer(arena, reader, in);
	return reader;
}

/* Return the number of the file's row groups. */
int
rc_parquet_groups(const RcParquetReader *reader)
{
	return reader->ngroups;
}

/* Return the number of rows in a row group, which is never zero. */
int64_t
rc_parquet_group_rows(const RcParquetReader *reader, int group)
{
	rc_iceberg_assert(group >= 0 && group < reader->ngroups);

	return reader->groups[group].rows;
}

/* Is that how the kind is stored, or one that can be promoted to it? */
static bool
holds_kind(const RcParquetLeaf *leaf, RcKind kind)
{
	switch (leaf->physical)
	{
		case RC_PHYSICAL_BOOLEAN:
			return kind == RC_KIND_BOOLEAN;
		case RC_PHYSICAL_INT32:
			return kind == RC_KIND_INT || kind == RC_KIND_LONG || kind == RC_KIND_DATE || kind == RC_KIND_DECIMAL;
		case RC_PHYSICAL_INT64:
			return kind == RC_KIND_LONG || kind == RC_KIND_DECIMAL || (kind >= RC_KIND_TIME && kind <= RC_KIND_TIMESTAMPTZ);
		case RC_PHYSICAL_FLOAT:
			return rc_kind_is_real(kind);
		case RC_PHYSICAL_DOUBLE:
			return kind == RC_KIND_DOUBLE;
		case RC_PHYSICAL_BYTES:
			return kind == RC_KIND_STRING || kind == RC_KIND_BINARY;
		case RC_PHYSICAL_FIXED:
			return kind == RC_KIND_DECIMAL || (kind == RC_KIND_UUID && leaf->width == RC_UUID_SIZE);
	}
	return false;
}

/* Return the index of a field's column, or -1 if the field was added after the file was written. */
int
rc_parquet_find_leaf(const RcParquetReader *reader, const RcField *field)
{
	for (int i = 0; i < reader->nleaves; i++)
	{
		const RcParquetLeaf *leaf = &reader->leaves[i];

		if (leaf->field_id != field->id)
			continue;
		if (!holds_kind(leaf, field->kind) || (leaf->present == RC_ITEM_PRESENT) != (field->element_id != 0))
			rc_iceberg_damaged("a column has another type than the table's");
		return i;
	}
	return -1;
}

/* Return a field's bounds and its count of nulls in a row group. */
RcRange
rc_parquet_range(const RcParquetReader *reader, int group, const RcField *field)
{
	int index = rc_parquet_find_leaf(reader, field);
	int64_t rows = rc_parquet_group_rows(reader, group);
	RcRange range = {.rows = rows, .nulls = rows};
	const RcParquetChunk *chunk;
	const RcParquetLeaf *leaf;

	if (index < 0)
		return range;
	chunk = &reader->groups[group].chunks[index];
	leaf = &reader->leaves[index];
	range.nulls = field->element_id == 0 ? chunk->nulls : -1;
	range.bounded = field->element_id == 0 && chunk->lower.data != NULL && chunk->upper.data != NULL;
	if (!range.bounded)
		return range;

	if (leaf->width > 0 && (chunk->lower.length != (size_t) leaf->width || chunk->upper.length != (size_t) leaf->width))
		rc_iceberg_damaged("a bound has an impossible length");
	rc_plain_decode(chunk->lower, leaf, field->kind, &range.lower);
	rc_plain_decode(chunk->upper, leaf, field->kind, &range.upper);
	return range;
}
