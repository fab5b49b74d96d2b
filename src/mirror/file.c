/*-------------------------------------------------------------------------
 *
 * file.c
 *	  Writing rows to a store as Parquet files, and reading them back.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "mirror/file.h"
#include "mirror/iceberg/parquet_write.h"

struct RcFileWriter
{
	RcMirror *mirror;
	RcRun *run;
	const char *folder;
	const RcField *fields;
	int nfields;
	bool roll;
	MemoryContext context;
	List *entries;

	/* The open file, if there is one. */
	MemoryContext file_context;
	RcUpload *upload;
	RcParquetWriter *parquet;
};

/*
 * Make a writer of data files in a table's folder. With "roll", a file ends at about the
 * mirror's file_size. The writer and its results live in the current memory context.
 */
RcFileWriter *
rc_files_begin(RcMirror *mirror, const char *folder, const RcField *fields, int nfields, bool roll)
{
	RcFileWriter *writer = palloc(sizeof(RcFileWriter));

	*writer = (RcFileWriter){mirror, &mirror->run, folder, fields, nfields, roll, CurrentMemoryContext};
	return writer;
}

/* The same for a copy or a rewrite. */
RcFileWriter *
rc_files_begin_for_job(RcMirror *mirror, const char *folder, const RcField *fields, int nfields)
{
	RcFileWriter *writer = rc_files_begin(mirror, folder, fields, nfields, true);

	writer->run = &mirror->job_run;
	return writer;
}

static void
send_bytes(void *upload, RcSpan bytes)
{
	rc_upload_write(upload, bytes);
}

static void
open_file(RcFileWriter *writer)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->context);
	char *uri = rc_run_file_name(writer->run, writer->folder, "data", "parquet");

	writer->file_context = AllocSetContextCreate(writer->context, "repcoord file", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(writer->file_context);
	writer->upload = rc_upload_begin(&writer->mirror->store, uri);
	writer->parquet = rc_parquet_create(rc_current_arena(), writer->fields, writer->nfields, true, send_bytes,
										writer->upload);
	MemoryContextSwitchTo(caller);
}

/* Write a row, which has a cell for each field, starting a file if none is open. */
void
rc_files_append(RcFileWriter *writer, const RcCell *row)
{
	if (writer->parquet == NULL)
		open_file(writer);
	rc_parquet_append(writer->parquet, row);
	if (writer->roll && rc_parquet_written(writer->parquet) >= writer->mirror->file_size)
		rc_files_end(writer);
}

/* Return how much memory the open file holds, all of which rc_files_end() would free. */
Size
rc_files_memory(const RcFileWriter *writer)
{
	return writer->parquet != NULL ? MemoryContextMemAllocated(writer->file_context, false) : 0;
}

/* End the open file, and return the entries of all so far. The writer can go on. */
List *
rc_files_end(RcFileWriter *writer)
{
	MemoryContext caller;
	RcManifestEntry *entry;

	if (writer->parquet == NULL)
		return writer->entries;

	entry = MemoryContextAllocZero(writer->context, sizeof(RcManifestEntry));
	caller = MemoryContextSwitchTo(writer->file_context);
	entry->path = writer->upload->uri;
	entry->contents = rc_parquet_finish(writer->parquet, rc_arena_of(writer->context));
	rc_upload_finish(writer->upload);

	MemoryContextSwitchTo(writer->context);
	writer->entries = lappend(writer->entries, entry);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(writer->file_context);
	writer->parquet = NULL;
	return writer->entries;
}

/* Remove all that a writer has written. */
void
rc_files_discard(RcFileWriter *writer)
{
	ListCell *cell;

	foreach(cell, rc_files_end(writer))
		rc_store_remove(&writer->mirror->store, ((RcManifestEntry *) lfirst(cell))->path);
}

/* Return a field's bounds and its count of nulls in a zone. */
RcRange
rc_zone_range(const RcZone *zone, const RcField *field)
{
	rc_file_being_read = zone->entry->path;
	if (field->fill != NULL)
		return (RcRange){.rows = zone->entry->contents.rows, .nulls = -1};
	if (zone->parquet == NULL)
		return rc_contents_range(&zone->entry->contents, field);
	return rc_parquet_range(zone->parquet, zone->group, field);
}

static bool
zone_may_match(const RcZone *zone, const RcPruner *pruner)
{
	for (; pruner != NULL; pruner = pruner->next)
	{
		if (!pruner->may_match(pruner, zone))
			return false;
	}
	return true;
}

static void
fetch_bytes(void *arg, int64_t offset, size_t length, uint8_t *into)
{
	const RcFileReader *reader = arg;
	MemoryContext caller = MemoryContextSwitchTo(reader->group_context);

	rc_store_read(reader->store, reader->zone.entry->path, offset, length, into);
	MemoryContextSwitchTo(caller);
}

/*
 * Open a Parquet file, to read those fields from the row groups that the pruner lets pass.
 * Returns NULL, without touching the file, if its bounds rule it out.
 */
RcFileReader *
rc_reader_open(const RcStore *store, const RcManifestEntry *entry, const RcField *fields, int nfields,
			   const RcPruner *pruner)
{
	RcZone zone = {entry, NULL, -1};
	MemoryContext context;
	RcFileReader *reader;
	int64 rows = 0;

	if (!zone_may_match(&zone, pruner))
		return NULL;

	context = AllocSetContextCreate(CurrentMemoryContext, "repcoord reader", ALLOCSET_DEFAULT_SIZES);
	reader = MemoryContextAlloc(context, sizeof(RcFileReader));
	*reader = (RcFileReader){store, zone, pruner, fields, nfields, nfields, .position = -1, .context = context};
	reader->group_context = AllocSetContextCreate(context, "repcoord row group", ALLOCSET_DEFAULT_SIZES);
	reader->cells = MemoryContextAllocZero(context, sizeof(RcCell) * nfields);
	reader->cursors = MemoryContextAllocZero(context, sizeof(RcParquetCursor *) * nfields);

	rc_file_being_read = entry->path;
	reader->zone.parquet = rc_parquet_open(rc_arena_of(context), entry->contents.size, true, fetch_bytes, reader);
	for (int i = 0; i < rc_parquet_groups(reader->zone.parquet); i++)
		rows += rc_parquet_group_rows(reader->zone.parquet, i);
	if (rows != entry->contents.rows)
		rc_iceberg_damaged("it has another number of rows than its manifest says");
	return reader;
}

static bool
next_group(RcFileReader *reader)
{
	RcZone *zone = &reader->zone;

	MemoryContextReset(reader->group_context);
	memset(reader->cursors, 0, sizeof(RcParquetCursor *) * reader->nfields);
	while (zone->group + 1 < rc_parquet_groups(zone->parquet))
	{
		reader->position = reader->late_position = reader->group_end;
		reader->group_end += rc_parquet_group_rows(zone->parquet, ++zone->group);
		if (zone_may_match(zone, reader->pruner))
		{
			reader->groups_read++;
			return true;
		}
		reader->groups_skipped++;
	}
	reader->position = reader->group_end;
	return false;
}

static inline void
read_cells(RcFileReader *reader, int first, int end)
{
	rc_file_being_read = reader->zone.entry->path;
	for (int i = first; i < end; i++)
	{
		if (unlikely(reader->cursors[i] == NULL))
		{
			const RcField *field = &reader->fields[i];

			if (field->fill != NULL && rc_parquet_find_leaf(reader->zone.parquet, field) < 0)
			{
				reader->cells[i] = *field->fill;
				continue;
			}
			reader->cursors[i] = rc_parquet_cursor(rc_arena_of(reader->group_context), reader->zone.parquet, reader->zone.group, field);
		}
		rc_parquet_next(reader->cursors[i], &reader->cells[i]);
	}
}

/* Read the next row's first "nearly" fields into the reader's cells, or return false at the end. */
bool
rc_reader_next(RcFileReader *reader)
{
	CHECK_FOR_INTERRUPTS();
	if (++reader->position >= reader->group_end && !next_group(reader))
		return false;
	read_cells(reader, 0, reader->nearly);
	return true;
}

/*
 * Read the row's fields after the first "nearly". A row group in which no row needs them
 * never fetches them.
 */
void
rc_reader_fetch_late(RcFileReader *reader)
{
	for (; reader->late_position <= reader->position; reader->late_position++)
		read_cells(reader, reader->nearly, reader->nfields);
}

/* Free a reader, and with it all that its cells point to. */
void
rc_reader_close(RcFileReader *reader)
{
	MemoryContextDelete(reader->context);
}
