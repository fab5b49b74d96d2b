/*-------------------------------------------------------------------------
 *
 * datafile.h
 *	  A data file, less the rows that are no longer part of its table.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_DATAFILE_H
#define RC_MIRROR_DATAFILE_H

#include "mirror/file.h"

typedef struct RcLakePart
{
	RcManifestEntry *entry;
	RcManifestEntry *deletes; /* its delete file, or NULL */
	bool deletes_read;
	uint8 *dead; /* a bit for each row, once one is set */
	bool all_dead;
	int64 killed;	   /* rows that the delete file does not have */
	int64 first_index; /* in a change log, how many unapplied changes come before it */
} RcLakePart;

extern void rc_part_set_dead(RcLakePart *part, int64 position);
extern RcFileReader *rc_part_open(const RcStore *store, RcLakePart *part, const RcField *fields, int nfields,
								  const RcPruner *pruner);
extern void rc_part_copy_rows(const RcStore *store, RcLakePart *part, const RcField *fields, int nfields,
							  RcFileWriter *writer);

static inline bool
rc_part_is_dead(const RcLakePart *part, int64 position)
{
	return part->dead != NULL && (part->dead[position / 8] >> position % 8 & 1) != 0;
}

/* Moves to the next row that is not dead. */
static inline bool
rc_part_next(const RcLakePart *part, RcFileReader *reader)
{
	while (rc_reader_next(reader))
	{
		if (!rc_part_is_dead(part, reader->position))
			return true;
	}
	return false;
}

#endif /* RC_MIRROR_DATAFILE_H */
