/*-------------------------------------------------------------------------
 *
 * burst.h
 *	  Letting a walsender that is behind decode many records in one turn of its loop.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_PUBLISH_BURST_H
#define RC_PUBLISH_BURST_H

#include "replication/logical.h"

extern void rc_bursts_begin(LogicalDecodingContext *ctx, const XLogRecPtr *known_flushed);

#endif /* RC_PUBLISH_BURST_H */
