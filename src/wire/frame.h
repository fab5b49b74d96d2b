/*-------------------------------------------------------------------------
 *
 * frame.h
 *	  Frames: runs of whole messages, compressed together.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_WIRE_FRAME_H
#define RC_WIRE_FRAME_H

#include "wire/buffer.h"

/* A writer ends a frame with the message that takes it past this size. */
#define RC_FRAME_TARGET_SIZE (64 * 1024)

typedef void (*RcFrameSink)(void *arg, const char *frame, int length);

typedef struct RcFrameWriter
{
	StringInfoData messages; /* not yet in a frame */
	StringInfoData frame;
	bool compress;
	RcFrameSink sink;
	void *sink_arg;
} RcFrameWriter;

extern void rc_frame_writer_init(RcFrameWriter *writer, bool compress, RcFrameSink sink,
								 void *sink_arg);
extern void rc_frame_flush(RcFrameWriter *writer);
extern RcReader rc_frame_open(const char *frame, int length, StringInfo scratch);

/* End the frame after this message, if it is large enough. */
static inline void
rc_frame_end_message(RcFrameWriter *writer)
{
	if (writer->messages.len >= RC_FRAME_TARGET_SIZE)
		rc_frame_flush(writer);
}

#endif /* RC_WIRE_FRAME_H */
