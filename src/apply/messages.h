/*-------------------------------------------------------------------------
 *
 * messages.h
 *	  An applier's messages, and which of them a table takes.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_MESSAGES_H
#define RC_APPLY_MESSAGES_H

#include "apply/applier.h"

/* Why rc_applier_run() has returned.  The last two come only between source transactions. */
typedef enum RcApplierStop
{
	RC_STOP_FRAME_END,
	RC_STOP_YIELD,	  /* because of needs_refresh or must_yield() */
	RC_STOP_STREAMED, /* the frame's next message is about a streamed transaction, and is the caller's */
} RcApplierStop;

extern void rc_applier_set_frame(RcApplier *applier, const char *frame, int length);
extern RcApplierStop rc_applier_run(RcApplier *applier);
extern void rc_applier_error_context(void *arg);
extern void rc_applier_apply_block(RcApplier *applier, const char *frame, int length, HTAB *aborted);

#endif /* RC_APPLY_MESSAGES_H */
