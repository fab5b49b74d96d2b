/*-------------------------------------------------------------------------
 *
 * rle.c
 *	  Parquet's hybrid of runs and packed bits, for levels and dictionary indexes.
 *
 *-------------------------------------------------------------------------
 */
#include "mirror/iceberg/rle.h"

/* Values are packed eight at a time, and only the last group may be padded. */
#define GROUP 8

static void
write_packed(RcBlob *out, const uint32_t *values, size_t count, int width)
{
	size_t groups = (count + GROUP - 1) / GROUP;
	uint64_t bits = 0;
	int nbits = 0;
	uint8_t *next;

	if (count == 0)
		return;
	rc_blob_varint(out, groups << 1 | 1);
	next = rc_blob_extend(out, groups * (size_t) width);
	for (size_t i = 0; i < groups * GROUP; i++)
	{
		bits |= (uint64_t) (i < count ? values[i] : 0) << nbits;
		for (nbits += width; nbits >= 8; nbits -= 8, bits >>= 8)
			*next++ = (uint8_t) bits;
	}
}

/* Append values of "width" bits each: as runs where enough of them repeat, and else packed. */
void
rc_rle_write(RcBlob *out, const uint32_t *values, size_t count, int width)
{
	size_t written = 0;

	rc_iceberg_assert(width >= 1 && width <= 32);

	for (size_t at = 0; at < count;)
	{
		size_t end = at + 1;

		while (end < count && values[end] == values[at])
			end++;
		if (end - at < GROUP)
		{
			at += GROUP;
			continue;
		}
		write_packed(out, values + written, at - written, width);
		rc_blob_varint(out, (end - at) << 1);
		rc_blob_append(out, &values[at], (size_t) (width + 7) / 8);
		written = at = end;
	}
	write_packed(out, values + written, count - written, width);
}

/* Read the header of the next run or packed stretch, for rc_rle_next(). */
void
rc_rle_next_run(RcRleReader *reader)
{
	uint64_t header = rc_span_varint(&reader->in);

	if (header < 2 || header > UINT32_MAX)
		rc_iceberg_damaged("a run has an impossible length");
	reader->packed = header & 1;
	reader->left = (header >> 1) * (reader->packed ? GROUP : 1);
	reader->repeated = 0;
	for (int shift = 0; !reader->packed && shift < reader->width; shift += 8)
		reader->repeated |= (uint32_t) rc_span_byte(&reader->in) << shift;
}
