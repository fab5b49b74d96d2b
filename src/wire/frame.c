/*-------------------------------------------------------------------------
 *
 * frame.c
 *	  Frames: runs of whole messages, compressed together.
 *
 * A frame is a codec byte, the size of its messages, the messages in that codec, and
 * a checksum. No state passes from one frame's compression to the next.
 *
 * Most changed bits would leave a well-formed row with another value, and TCP's own
 * checksum is weak and ends at each proxy.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <zstd.h>

#include "port/pg_bswap.h"
#include "port/pg_crc32c.h"

#include "wire/frame.h"

/* Above the widest message: two rows of the most columns, all held inline. */
#define MAX_FRAME_SIZE (64 * 1024 * 1024)

/* Below this, compressing costs more time than the bytes would. */
#define MIN_COMPRESSED_SIZE 512

#define ZSTD_LEVEL 1

enum
{
	CODEC_NONE,
	CODEC_ZSTD,
};

/* The library's working memory, kept for the life of the process. */
static ZSTD_CCtx *compressor;
static ZSTD_DCtx *decompressor;

static void *
require_memory(void *pointer)
{
	if (pointer == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	return pointer;
}

/* In network byte order. */
static pg_crc32c
checksum_of(const char *data, size_t length)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, data, length);
	FIN_CRC32C(crc);
	return pg_hton32(crc);
}

/* Set up a writer that hands each finished frame to "sink". */
void
rc_frame_writer_init(RcFrameWriter *writer, bool compress, RcFrameSink sink, void *sink_arg)
{
	initStringInfo(&writer->messages);
	initStringInfo(&writer->frame);
	writer->compress = compress;
	writer->sink = sink;
	writer->sink_arg = sink_arg;
}

/* Append the compressed messages, unless that would make them no smaller. */
static bool
append_compressed(StringInfo frame, const StringInfoData *messages)
{
	size_t size;

	if (compressor == NULL)
		compressor = require_memory(ZSTD_createCCtx());

	enlargeStringInfo(frame, messages->len);
	size = ZSTD_compressCCtx(compressor, frame->data + frame->len, messages->len,
							 messages->data, messages->len, ZSTD_LEVEL);
	if (ZSTD_isError(size))
		return false;
	frame->len += (int) size;
	return true;
}

/* Make a frame of the messages that wait, if any do, and hand it to the sink. */
void
rc_frame_flush(RcFrameWriter *writer)
{
	StringInfo messages = &writer->messages;
	StringInfo frame = &writer->frame;
	pg_crc32c checksum;

	if (messages->len == 0)
		return;

	resetStringInfo(frame);
	rc_put_byte(frame, CODEC_ZSTD);
	rc_put_uint(frame, messages->len);
	if (!writer->compress || messages->len < MIN_COMPRESSED_SIZE ||
		!append_compressed(frame, messages))
	{
		frame->data[0] = CODEC_NONE;
		appendBinaryStringInfoNT(frame, messages->data, messages->len);
	}
	checksum = checksum_of(frame->data, frame->len);
	appendBinaryStringInfoNT(frame, (const char *) &checksum, sizeof(checksum));
	resetStringInfo(messages);
	writer->sink(writer->sink_arg, frame->data, frame->len);
}

/* A reader of what precedes the checksum. */
static RcReader
verify_checksum(const char *frame, int length)
{
	RcReader in = {frame, frame + Max(length - (int) sizeof(pg_crc32c), 0)};
	pg_crc32c checksum = checksum_of(in.next, in.end - in.next);

	if (rc_at_end(&in) || memcmp(in.end, &checksum, sizeof(checksum)) != 0)
		rc_wire_damaged("A frame does not match its checksum.");
	return in;
}

/*
 * Check and decompress a frame. Returns a reader of its messages, which lie in "frame" or
 * "scratch".
 */
RcReader
rc_frame_open(const char *frame, int length, StringInfo scratch)
{
	RcReader in = verify_checksum(frame, length);
	uint8 codec = rc_get_byte(&in);
	size_t size = rc_get_bounded(&in, MAX_FRAME_SIZE);
	size_t rest = in.end - in.next;

	if (codec == CODEC_NONE)
	{
		if (rest != size)
			rc_wire_damaged("A frame has the wrong length.");
		return in;
	}
	if (codec != CODEC_ZSTD)
		rc_wire_damaged("A frame has an unknown codec.");

	if (decompressor == NULL)
		decompressor = require_memory(ZSTD_createDCtx());

	resetStringInfo(scratch);
	enlargeStringInfo(scratch, (int) size);
	if (ZSTD_decompressDCtx(decompressor, scratch->data, size, in.next, rest) != size)
		rc_wire_damaged("A frame does not decompress.");
	return (RcReader){scratch->data, scratch->data + size};
}
