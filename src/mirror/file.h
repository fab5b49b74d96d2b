/*-------------------------------------------------------------------------
 *
 * file.h
 *	  Writing rows to a store as Parquet files, and reading them back.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_FILE_H
#define RC_MIRROR_FILE_H

#include "mirror/iceberg/manifest.h"
#include "mirror/iceberg/parquet_decode.h"
#include "mirror/mirror.h"

typedef struct RcFileWriter RcFileWriter;

extern RcFileWriter *rc_files_begin(RcMirror *mirror, const char *folder, const RcField *fields, int nfields,
									bool roll);
extern RcFileWriter *rc_files_begin_for_job(RcMirror *mirror, const char *folder, const RcField *fields, int nfields);
extern void rc_files_discard(RcFileWriter *writer);
extern void rc_files_append(RcFileWriter *writer, const RcCell *row);
extern Size rc_files_memory(const RcFileWriter *writer);
extern List *rc_files_end(RcFileWriter *writer);

/* A file, or one of its row groups. */
typedef struct RcZone
{
	const RcManifestEntry *entry;
	const RcParquetReader *parquet; /* NULL for the file */
	int group;
} RcZone;

extern RcRange rc_zone_range(const RcZone *zone, const RcField *field);

/* Tells from the bounds whether a zone can hold a wanted row. */
typedef struct RcPruner RcPruner;
struct RcPruner
{
	bool (*may_match)(const RcPruner *pruner, const RcZone *zone);
	const RcPruner *next; /* another that must agree, or NULL */
};

typedef struct RcFileReader
{
	const RcStore *store;
	RcZone zone;
	const RcPruner *pruner;
	const RcField *fields;
	int nfields;
	int nearly; /* how many of the fields are read for every row */

	RcCell *cells;
	int64 position; /* of the row at hand */
	int groups_read;
	int groups_skipped;

	MemoryContext context;
	MemoryContext group_context;
	RcParquetCursor **cursors;
	int64 group_end;
	int64 late_position; /* how far the other fields have been read */
} RcFileReader;

extern RcFileReader *rc_reader_open(const RcStore *store, const RcManifestEntry *entry, const RcField *fields,
									int nfields, const RcPruner *pruner);
extern bool rc_reader_next(RcFileReader *reader);
extern void rc_reader_fetch_late(RcFileReader *reader);
extern void rc_reader_close(RcFileReader *reader);

#endif /* RC_MIRROR_FILE_H */
