/*-------------------------------------------------------------------------
 *
 * bytes.c
 *	  Growing buffers to write to, and checked spans to read from.
 *
 *-------------------------------------------------------------------------
 */
#include <stdarg.h>
#include <stdio.h>

#include "mirror/iceberg/bytes.h"

/* Make room for so many more bytes, which may move the data. */
void
rc_blob_grow(RcBlob *blob, size_t more)
{
	size_t room = blob->room < 64 ? 64 : blob->room * 2;

	if (more > SIZE_MAX / 4 - blob->length)
		rc_iceberg_failed("a buffer is too large");
	if (room < blob->length + more)
		room = blob->length + more;
	blob->data = rc_arena_resize(blob->arena, blob->data, room);
	blob->room = room;
}

/* Free a blob's memory, and leave it empty and usable. */
void
rc_blob_release(RcBlob *blob)
{
	if (blob->data != NULL)
		rc_arena_free(blob->arena, blob->data);
	*blob = (RcBlob){.arena = blob->arena};
}

/* Append an unsigned integer, seven bits to a byte and the lowest first. */
void
rc_blob_varint(RcBlob *blob, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		rc_blob_byte(blob, (uint8_t) (value | 0x80));
	rc_blob_byte(blob, (uint8_t) value);
}

/* Append a signed integer, as a varint whose lowest bit is the sign. */
void
rc_blob_zigzag(RcBlob *blob, int64_t value)
{
	rc_blob_varint(blob, ((uint64_t) value << 1) ^ (value < 0 ? UINT64_MAX : 0));
}

/* Append formatted text, and leave a NUL after the blob's end. */
void
rc_blob_printf(RcBlob *blob, const char *format, ...)
{
	va_list arguments;
	int length;

	va_start(arguments, format);
	length = vsnprintf(NULL, 0, format, arguments);
	va_end(arguments);
	if (length < 0)
		rc_iceberg_failed("a text cannot be formatted");

	va_start(arguments, format);
	vsnprintf((char *) rc_blob_extend(blob, (size_t) length + 1), (size_t) length + 1, format, arguments);
	va_end(arguments);
	blob->length--;
}

/* Read an unsigned integer that rc_blob_varint() wrote. */
uint64_t
rc_span_varint(RcSpan *span)
{
	uint64_t value = 0;

	for (int shift = 0; shift < 64; shift += 7)
	{
		uint8_t byte = rc_span_byte(span);

		value |= (uint64_t) (byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	rc_iceberg_damaged("an integer is too long");
}

/* Read a signed integer that rc_blob_zigzag() wrote. */
int64_t
rc_span_zigzag(RcSpan *span)
{
	uint64_t value = rc_span_varint(span);

	return (int64_t) ((value >> 1) ^ (value & 1 ? UINT64_MAX : 0));
}

/* Copy bytes into the arena, with a NUL after their end. */
RcSpan
rc_span_copy(RcArena *arena, RcSpan span)
{
	uint8_t *copy = rc_arena_alloc(arena, span.length + 1);

	if (span.length > 0)
		memcpy(copy, span.data, span.length);
	return (RcSpan){copy, span.length};
}

static inline uint64_t
mix(uint64_t state, uint64_t word)
{
	state = (state ^ word) * 0x9e3779b97f4a7c15;
	return state ^ (state >> 32);
}

/*
 * Hash bytes to 64 bits. Files store this as their checksum, so it must never change. Each
 * round is a bijection, so damage within one word is always seen.
 */
uint64_t
rc_span_hash(RcSpan span)
{
	uint64_t state = span.length;
	uint64_t tail = 0;

	while (span.length >= sizeof(uint64_t))
		state = mix(state, rc_span_uint64(&span));
	for (size_t i = 0; i < span.length; i++)
		tail = tail << 8 | span.data[i];
	return mix(mix(state, tail), 0);
}
