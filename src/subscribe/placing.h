/*-------------------------------------------------------------------------
 *
 * placing.h
 *	  The coordinator's part: giving each stream a process, or a place in the pool.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SUBSCRIBE_PLACING_H
#define RC_SUBSCRIBE_PLACING_H

#include "base/registry.h"
#include "catalog/subscription.h"

typedef struct RcPlacing
{
	TimestampTz wake_at; /* when to call again */
	bool lacks_slot;	 /* a stream is waiting for a worker slot, and so has first claim on the next one */
} RcPlacing;

extern RcPlacing rc_streams_place(RcDatabase *database, List *subscriptions);
extern bool rc_stream_stop(RcStream *stream);

#endif /* RC_SUBSCRIBE_PLACING_H */
