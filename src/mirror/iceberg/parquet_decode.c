/*-------------------------------------------------------------------------
 *
 * parquet_decode.c
 *	  Reading the values of a Parquet column chunk, a row at a time.
 *
 *-------------------------------------------------------------------------
 */
#include <zstd.h>

#include "mirror/iceberg/parquet_decode.h"
#include "mirror/iceberg/rle.h"
#include "mirror/iceberg/thrift.h"

typedef struct PageHeader
{
	int64_t type;
	int64_t raw_size;
	int64_t size;
	int64_t count;
	int64_t encoding;
} PageHeader;

struct RcParquetCursor
{
	RcArena *arena;
	const RcParquetLeaf *leaf; /* NULL if the file lacks the column */
	RcKind kind;
	bool compressed;
	RcSpan pages; /* still to be read */

	RcCell *dictionary;
	size_t entries;

	/* The page being read. */
	RcBlob buffer;
	int64_t levels_left;
	RcRleReader repetitions;
	RcRleReader definitions;
	bool indexed;
	RcRleReader values; /* plain values use only its span, and booleans its bits too */
	RcBlob items;
};

/*
 * Fetch a field's chunk of a row group, ready to read. A field that the file lacks reads
 * as null.
 */
RcParquetCursor *
rc_parquet_cursor(RcArena *arena, const RcParquetReader *reader, int group, const RcField *field)
{
	RcParquetCursor *cursor = rc_arena_alloc(arena, sizeof(RcParquetCursor));
	int index = rc_parquet_find_leaf(reader, field);
	const RcParquetChunk *chunk;

	rc_iceberg_assert(group >= 0 && group < reader->ngroups);

	if (index < 0)
		return cursor;
	chunk = &reader->groups[group].chunks[index];
	if (chunk->codec != RC_CODEC_NONE && chunk->codec != RC_CODEC_ZSTD)
		rc_iceberg_damaged("a column has an unknown compression");

	cursor->arena = cursor->buffer.arena = cursor->items.arena = arena;
	cursor->leaf = &reader->leaves[index];
	cursor->kind = field->kind;
	cursor->compressed = chunk->codec == RC_CODEC_ZSTD;
	cursor->pages = rc_parquet_fetch(arena, reader, chunk->offset, chunk->size);
	if (reader->verify && rc_span_hash(cursor->pages) != chunk->checksum)
		rc_iceberg_damaged("a column's checksum is wrong");
	return cursor;
}

/* The headers of data and dictionary pages start alike. */
static PageHeader
read_page_header(RcSpan *in)
{
	PageHeader header = {.type = -1};

	for (RcThriftField field = {.in = in}; rc_thrift_next(&field);)
	{
		if (field.id == 1)
			header.type = rc_thrift_get_count(&field);
		else if (field.id == 2)
			header.raw_size = rc_thrift_get_count(&field);
		else if (field.id == 3)
			header.size = rc_thrift_get_count(&field);
		else if (field.id != 5 && field.id != 7)
			rc_thrift_skip(&field);
		else
		{
			for (RcThriftField inner = rc_thrift_get_struct(&field); rc_thrift_next(&inner);)
			{
				if (inner.id == 1)
					header.count = rc_thrift_get_count(&inner);
				else if (inner.id == 2)
					header.encoding = rc_thrift_get_count(&inner);
				else
					rc_thrift_skip(&inner);
			}
		}
	}
	if (header.count == 0 || header.raw_size > INT32_MAX)
		rc_iceberg_damaged("a page has an impossible size");
	return header;
}

static RcSpan
read_page_body(RcParquetCursor *cursor, const PageHeader *header, RcBlob *buffer)
{
	static ZSTD_DCtx *context;
	RcSpan body = rc_span_take(&cursor->pages, (uint64_t) header->size);
	size_t length = (size_t) header->raw_size;

	if (!cursor->compressed)
		return body;
	if (context == NULL && (context = ZSTD_createDCtx()) == NULL)
		rc_iceberg_failed("out of memory");

	buffer->length = 0;
	if (ZSTD_decompressDCtx(context, rc_blob_extend(buffer, length), length, body.data, body.length) != length)
		rc_iceberg_damaged("a page cannot be decompressed");
	return rc_blob_span(buffer);
}

static void
read_dictionary(RcParquetCursor *cursor, const PageHeader *header)
{
	RcBlob buffer = {.arena = cursor->arena};
	RcSpan in = read_page_body(cursor, header, &buffer);

	if (cursor->dictionary != NULL || (uint64_t) header->count > in.length || header->encoding != RC_ENCODING_PLAIN)
		rc_iceberg_damaged("a dictionary is inconsistent");
	cursor->entries = (size_t) header->count;
	cursor->dictionary = rc_arena_alloc(cursor->arena, sizeof(RcCell) * cursor->entries);
	for (size_t i = 0; i < cursor->entries; i++)
		rc_plain_decode(rc_plain_take(&in, cursor->leaf), cursor->leaf, cursor->kind, &cursor->dictionary[i]);
}

static RcRleReader
take_levels(RcSpan *in, int width)
{
	uint32_t length = rc_span_uint32(in);

	return (RcRleReader){.in = rc_span_take(in, length), .width = width};
}

static void
next_page(RcParquetCursor *cursor)
{
	PageHeader header = read_page_header(&cursor->pages);
	int present = cursor->leaf->present;
	RcSpan in;

	if (header.type == RC_PAGE_DICTIONARY)
	{
		read_dictionary(cursor, &header);
		header = read_page_header(&cursor->pages);
	}
	if (header.type != RC_PAGE_DATA ||
		(header.encoding != RC_ENCODING_PLAIN && header.encoding != RC_ENCODING_DICTIONARY))
		rc_iceberg_damaged("a page has an unknown type or encoding");

	in = read_page_body(cursor, &header, &cursor->buffer);
	cursor->levels_left = header.count;
	if (present == RC_ITEM_PRESENT)
	{
		cursor->repetitions = take_levels(&in, 1);
		if (rc_rle_next(&cursor->repetitions) != 0)
			rc_iceberg_damaged("a page starts inside a list");
	}
	if (present > 0)
		cursor->definitions = take_levels(&in, present == 1 ? 1 : 2);

	cursor->indexed = header.encoding == RC_ENCODING_DICTIONARY;
	cursor->values = (RcRleReader){.width = 1, .packed = true, .left = UINT64_MAX};
	if (cursor->indexed)
		cursor->values = (RcRleReader){.width = rc_span_byte(&in)};
	if (cursor->values.width > 32)
		rc_iceberg_damaged("a page's indexes are too wide");
	cursor->values.in = in;
}

static inline void
read_value(RcParquetCursor *cursor, RcCell *cell)
{
	if (cursor->indexed)
	{
		uint32_t index = rc_rle_next(&cursor->values);

		if (index >= cursor->entries)
			rc_iceberg_damaged("an index lies outside its dictionary");
		*cell = cursor->dictionary[index];
	}
	else if (cursor->leaf->physical == RC_PHYSICAL_BOOLEAN)
		*cell = (RcCell){.integer = rc_rle_next(&cursor->values)};
	else
		rc_plain_decode(rc_plain_take(&cursor->values.in, cursor->leaf), cursor->leaf, cursor->kind, cell);
}

/* The row's first repetition level has been read, as the end of the row before. */
static void
read_list(RcParquetCursor *cursor, RcCell *cell)
{
	uint32_t level;
	bool more;

	cursor->items.length = 0;
	do
	{
		level = rc_rle_next(&cursor->definitions);
		more = --cursor->levels_left > 0 && rc_rle_next(&cursor->repetitions) != 0;
		if (level >= RC_ITEM_NULL)
		{
			RcCell *item = (RcCell *) rc_blob_extend(&cursor->items, sizeof(RcCell));

			*item = RC_NULL_CELL;
			if (level == RC_ITEM_PRESENT)
				read_value(cursor, item);
		}
		else if (more || cursor->items.length > 0)
			rc_iceberg_damaged("a list is inconsistent");
	} while (more);

	*cell = (RcCell){.items = (RcCell *) cursor->items.data,
					 .length = cursor->items.length / sizeof(RcCell),
					 .null = level == RC_LIST_NULL};
}

/*
 * Read the next row's value, which lasts until the cursor's next one. The caller counts
 * the rows.
 */
void
rc_parquet_next(RcParquetCursor *cursor, RcCell *cell)
{
	if (cursor->leaf == NULL)
	{
		*cell = RC_NULL_CELL;
		return;
	}
	if (cursor->levels_left == 0)
		next_page(cursor);
	if (cursor->leaf->present == RC_ITEM_PRESENT)
	{
		read_list(cursor, cell);
		return;
	}

	cursor->levels_left--;
	if (cursor->leaf->present == 0 || rc_rle_next(&cursor->definitions) != 0)
		read_value(cursor, cell);
	else
		*cell = RC_NULL_CELL;
}
