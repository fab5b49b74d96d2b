/*-------------------------------------------------------------------------
 *
 * buffer.h
 *	  The protocol's primitives: integers, byte strings and names.
 *
 * Integers are base-128 varints, low group first; signed ones are zigzagged.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_WIRE_BUFFER_H
#define RC_WIRE_BUFFER_H

#include "lib/stringinfo.h"

#include "base/compat.h"

#define RC_VARINT_MAX_SIZE 10

/* Bytes from a peer. Every read is checked against "end". */
typedef struct RcReader
{
	const char *next;
	const char *end;
} RcReader;

RC_NORETURN extern void rc_wire_damaged(const char *what);

extern void rc_put_bytes(StringInfo out, const char *data, int length);
extern void rc_put_name(StringInfo out, const char *name);
extern char *rc_get_name(RcReader *in, int encoding);

/* Append one byte as it is. */
static inline void
rc_put_byte(StringInfo out, uint8 byte)
{
	appendStringInfoCharMacro(out, (char) byte);
}

/* Append an unsigned varint. */
static inline void
rc_put_uint(StringInfo out, uint64 value)
{
	uint8 *next;

	if (unlikely(out->len + RC_VARINT_MAX_SIZE >= out->maxlen))
		enlargeStringInfo(out, RC_VARINT_MAX_SIZE);

	next = (uint8 *) out->data + out->len;
	for (; value >= 0x80; value >>= 7)
		*next++ = (uint8) (value | 0x80);
	*next++ = (uint8) value;
	out->len = (int) ((char *) next - out->data);
}

/* Append a signed integer, zigzagged so that small ones of either sign are short. */
static inline void
rc_put_int(StringInfo out, int64 value)
{
	rc_put_uint(out, value < 0 ? ~((uint64) value << 1) : (uint64) value << 1);
}

/* Has everything been read? */
static inline bool
rc_at_end(const RcReader *in)
{
	return in->next == in->end;
}

/* Pass over that many bytes, and return where they start. */
static inline const char *
rc_get_raw(RcReader *in, uint64 length)
{
	const char *data = in->next;

	if (unlikely(length > (uint64) (in->end - in->next)))
		rc_wire_damaged("A message runs past the end of its frame.");
	in->next += length;
	return data;
}

/* Read one byte as it is. */
static inline uint8
rc_get_byte(RcReader *in)
{
	return (uint8) *rc_get_raw(in, 1);
}

/* Read an unsigned varint. */
static inline uint64
rc_get_uint(RcReader *in)
{
	uint64 value = 0;

	for (int shift = 0; shift < 64; shift += 7)
	{
		uint8 byte = rc_get_byte(in);

		value |= (uint64) (byte & 0x7F) << shift;
		if (byte < 0x80)
			return value;
	}
	rc_wire_damaged("An integer is too long.");
}

/* Read an unsigned varint, and refuse one above "limit". */
static inline uint64
rc_get_bounded(RcReader *in, uint64 limit)
{
	uint64 value = rc_get_uint(in);

	if (unlikely(value > limit))
		rc_wire_damaged("A count or a code is out of range.");
	return value;
}

/* Read a zigzagged varint. */
static inline int64
rc_get_int(RcReader *in)
{
	uint64 value = rc_get_uint(in);

	return (int64) ((value & 1) ? ~(value >> 1) : value >> 1);
}

/* Read a length and that many bytes. The result points into the input. */
static inline const char *
rc_get_bytes(RcReader *in, int *length)
{
	*length = (int) rc_get_bounded(in, PG_INT32_MAX);
	return rc_get_raw(in, *length);
}

#endif /* RC_WIRE_BUFFER_H */
