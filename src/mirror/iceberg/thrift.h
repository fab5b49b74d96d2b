/*-------------------------------------------------------------------------
 *
 * thrift.h
 *	  Thrift's compact protocol, in which Parquet writes its metadata.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_ICEBERG_THRIFT_H
#define RC_MIRROR_ICEBERG_THRIFT_H

#include "mirror/iceberg/bytes.h"

#define RC_THRIFT_MAX_DEPTH 16

typedef enum RcThriftType
{
	RC_THRIFT_TRUE = 1,
	RC_THRIFT_FALSE,
	RC_THRIFT_BYTE,
	RC_THRIFT_I16,
	RC_THRIFT_I32,
	RC_THRIFT_I64,
	RC_THRIFT_DOUBLE,
	RC_THRIFT_BINARY,
	RC_THRIFT_LIST,
	RC_THRIFT_SET,
	RC_THRIFT_MAP,
	RC_THRIFT_STRUCT,
} RcThriftType;

typedef struct RcThriftWriter
{
	RcBlob *out;
	int depth;
	int last_id[RC_THRIFT_MAX_DEPTH];
} RcThriftWriter;

/* An id of 0 writes a bare value: the outermost struct, or a list's element. */
extern void rc_thrift_begin(RcThriftWriter *writer, int id);
extern void rc_thrift_end(RcThriftWriter *writer);
extern void rc_thrift_empty(RcThriftWriter *writer, int id);
extern void rc_thrift_bool(RcThriftWriter *writer, int id, bool value);
extern void rc_thrift_i32(RcThriftWriter *writer, int id, int64_t value);
extern void rc_thrift_i64(RcThriftWriter *writer, int id, int64_t value);
extern void rc_thrift_binary(RcThriftWriter *writer, int id, RcSpan value);
extern void rc_thrift_list(RcThriftWriter *writer, int id, RcThriftType type, size_t count);

/* A struct being read. Start with {in}, and read or skip each field that is found. */
typedef struct RcThriftField
{
	RcSpan *in;
	int id;
	RcThriftType type;
} RcThriftField;

extern bool rc_thrift_next(RcThriftField *field);
extern void rc_thrift_skip(const RcThriftField *field);
extern int64_t rc_thrift_get_count(const RcThriftField *field);
extern RcSpan rc_thrift_get_binary(const RcThriftField *field);
extern RcThriftField rc_thrift_get_struct(const RcThriftField *field);
extern size_t rc_thrift_get_structs(const RcThriftField *field);

#endif /* RC_MIRROR_ICEBERG_THRIFT_H */
