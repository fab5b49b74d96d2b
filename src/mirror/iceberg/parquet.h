/*-------------------------------------------------------------------------
 *
 * parquet.h
 *	  Writing Parquet files, and reading those that we wrote.
 *
 * Files use only what every reader has: version 1 data pages, plain and
 * dictionary encoding, and zstd. Columns are found by field id, never by name.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_ICEBERG_PARQUET_H
#define RC_MIRROR_ICEBERG_PARQUET_H

#include "mirror/iceberg/cell.h"

typedef struct RcParquetWriter RcParquetWriter;
typedef struct RcParquetReader RcParquetReader;
typedef struct RcParquetCursor RcParquetCursor;

typedef void (*RcParquetSink)(void *arg, RcSpan bytes);
typedef void (*RcParquetSource)(void *arg, int64_t offset, size_t length, uint8_t *into);

/* What a manifest says of a file's contents. */
typedef struct RcFileContents
{
	int64_t rows;
	int64_t size;
	int nmetrics;
	RcMetrics *metrics;
} RcFileContents;

/* The fields must outlast the writer. */
extern RcParquetWriter *rc_parquet_create(RcArena *arena, const RcField *fields, int nfields,
										  bool compress, RcParquetSink sink, void *arg);
extern void rc_parquet_append(RcParquetWriter *writer, const RcCell *row);
extern void rc_parquet_end_group(RcParquetWriter *writer);
extern int64_t rc_parquet_written(const RcParquetWriter *writer);
extern RcFileContents rc_parquet_finish(RcParquetWriter *writer, RcArena *result);

/* Only a fuzzer has reason not to verify checksums. */
extern RcParquetReader *rc_parquet_open(RcArena *arena, int64_t size, bool verify,
										RcParquetSource source, void *arg);
extern int rc_parquet_groups(const RcParquetReader *reader);
extern int64_t rc_parquet_group_rows(const RcParquetReader *reader, int group);
extern RcRange rc_parquet_range(const RcParquetReader *reader, int group, const RcField *field);

/* A field that the file lacks reads as null. A cell lasts until the cursor's next one. */
extern RcParquetCursor *rc_parquet_cursor(RcArena *arena, const RcParquetReader *reader, int group,
										  const RcField *field);
extern void rc_parquet_next(RcParquetCursor *cursor, RcCell *cell);

#endif /* RC_MIRROR_ICEBERG_PARQUET_H */
