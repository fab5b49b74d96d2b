/*-------------------------------------------------------------------------
 *
 * bytes.h
 *	  Growing buffers to write to, and checked spans to read from.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_ICEBERG_BYTES_H
#define RC_MIRROR_ICEBERG_BYTES_H

#include <string.h>

#include "mirror/iceberg/host.h"

typedef struct RcBlob
{
	RcArena *arena;
	uint8_t *data;
	size_t length;
	size_t room;
} RcBlob;

typedef struct RcSpan
{
	const uint8_t *data;
	size_t length;
} RcSpan;

extern void rc_blob_grow(RcBlob *blob, size_t more);
extern void rc_blob_release(RcBlob *blob);
extern void rc_blob_varint(RcBlob *blob, uint64_t value);
extern void rc_blob_zigzag(RcBlob *blob, int64_t value);
extern void rc_blob_printf(RcBlob *blob, const char *format, ...)
	__attribute__((format(__printf__, 2, 3)));

extern uint64_t rc_span_varint(RcSpan *span);
extern int64_t rc_span_zigzag(RcSpan *span);
extern RcSpan rc_span_copy(RcArena *arena, RcSpan span);
extern uint64_t rc_span_hash(RcSpan span);

/* Lengthen a blob, and return where to write the new bytes. */
static inline uint8_t *
rc_blob_extend(RcBlob *blob, size_t length)
{
	if (blob->data == NULL || length > blob->room - blob->length)
		rc_blob_grow(blob, length);
	blob->length += length;
	return blob->data + blob->length - length;
}

static inline void
rc_blob_append(RcBlob *blob, const void *data, size_t length)
{
	if (length > 0)
		memcpy(rc_blob_extend(blob, length), data, length);
}

static inline void
rc_blob_byte(RcBlob *blob, uint8_t byte)
{
	*rc_blob_extend(blob, 1) = byte;
}

static inline RcSpan
rc_blob_span(const RcBlob *blob)
{
	return (RcSpan){blob->data, blob->length};
}

static inline RcSpan
rc_span_of(const char *text)
{
	return (RcSpan){(const uint8_t *) text, strlen(text)};
}

static inline bool
rc_span_equal(RcSpan a, RcSpan b)
{
	return a.length == b.length && (a.length == 0 || memcmp(a.data, b.data, a.length) == 0);
}

/*
 * Take bytes off the front. All reading goes through here, so that no length in a file is
 * trusted.
 */
static inline RcSpan
rc_span_take(RcSpan *span, uint64_t length)
{
	RcSpan taken = {span->data, length};

	if (length > span->length)
		rc_iceberg_damaged("a value runs past the end of its data");
	if (length > 0)
		span->data += length;
	span->length -= length;
	return taken;
}

static inline uint8_t
rc_span_byte(RcSpan *span)
{
	return rc_span_take(span, 1).data[0];
}

static inline uint32_t
rc_span_uint32(RcSpan *span)
{
	uint32_t value;

	memcpy(&value, rc_span_take(span, sizeof(value)).data, sizeof(value));
	return value;
}

static inline uint64_t
rc_span_uint64(RcSpan *span)
{
	uint64_t value;

	memcpy(&value, rc_span_take(span, sizeof(value)).data, sizeof(value));
	return value;
}

#endif /* RC_MIRROR_ICEBERG_BYTES_H */
