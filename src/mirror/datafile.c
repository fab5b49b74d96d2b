/*-------------------------------------------------------------------------
 *
 * datafile.c
 *	  A data file, less the rows that are no longer part of its table.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "mirror/datafile.h"

void
rc_part_set_dead(RcLakePart *part, int64 position)
{
	if (part->dead == NULL)
		part->dead = rc_arena_alloc(rc_arena_of(GetMemoryChunkContext(part)), part->entry->contents.rows / 8 + 1);
	part->dead[position / 8] |= 1 << position % 8;
}

static void
read_deletes(const RcStore *store, RcLakePart *part)
{
	RcFileReader *reader;

	if (part->deletes == NULL || part->deletes_read)
		return;
	reader = rc_reader_open(store, part->deletes, &rc_position_fields[1], 1, NULL);
	while (rc_reader_next(reader))
	{
		if (reader->cells[0].null || reader->cells[0].integer < 0 || reader->cells[0].integer >= part->entry->contents.rows)
			rc_format_damaged("it deletes a row that its data file does not have");
		rc_part_set_dead(part, reader->cells[0].integer);
	}
	rc_reader_close(reader);
	part->deletes_read = true;
}

/* Returns NULL if no row of it is wanted. */
RcFileReader *
rc_part_open(const RcStore *store, RcLakePart *part, const RcField *fields, int nfields, const RcPruner *pruner)
{
	RcFileReader *reader = part->all_dead ? NULL : rc_reader_open(store, part->entry, fields, nfields, pruner);

	if (reader != NULL)
		read_deletes(store, part);
	return reader;
}

void
rc_part_copy_rows(const RcStore *store, RcLakePart *part, const RcField *fields, int nfields, RcFileWriter *writer)
{
	RcFileReader *reader = rc_part_open(store, part, fields, nfields, NULL);

	if (reader == NULL)
		return;
	while (rc_part_next(part, reader))
		rc_files_append(writer, reader->cells);
	rc_reader_close(reader);
}
