/*-------------------------------------------------------------------------
 *
 * parquet_decode.h
 *	  Reading the values of a Parquet column chunk, a row at a time.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_ICEBERG_PARQUET_DECODE_H
#define RC_MIRROR_ICEBERG_PARQUET_DECODE_H

#include "mirror/iceberg/parquet_open.h"

typedef struct RcParquetCursor RcParquetCursor;

extern RcParquetCursor *rc_parquet_cursor(RcArena *arena, const RcParquetReader *reader, int group,
										  const RcField *field);
extern void rc_parquet_next(RcParquetCursor *cursor, RcCell *cell);

#endif /* RC_MIRROR_ICEBERG_PARQUET_DECODE_H */
