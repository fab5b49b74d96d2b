/*-------------------------------------------------------------------------
 *
 * pooled.h
 *	  One stream in the pool, from when a member takes it until it lets go.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SUBSCRIBE_POOLED_H
#define RC_SUBSCRIBE_POOLED_H

#include "subscribe/stream.h"

/* A stream goes through these in order. One that has no pass only finds out whether its worker is up. */
typedef enum RcPooledPhase
{
	RC_POOLED_NEW,
	RC_POOLED_CONNECTING,
	RC_POOLED_PAUSING, /* before it asks again */
	RC_POOLED_CHECKING,
	RC_POOLED_STARTING,
	RC_POOLED_STREAMING,
	RC_POOLED_RELEASED,
} RcPooledPhase;

typedef struct RcPooled
{
	RcStream *entry;
	MemoryContext context; /* has all of this */
	RcPooledPhase phase;
	RcRound round;
	RcStreaming *streaming;
	int questions;

	/* Its next turn is due when its connection is ready, or at that time. */
	TimestampTz wake_at;
	bool is_ready;
} RcPooled;

extern RcPooled *rc_pooled_create(RcDatabase *database, RcStream *entry);
extern void rc_pooled_take_turn(RcPooled *stream);
extern void rc_pooled_review(RcPooled *stream, List *subscriptions, uint64 changes);

#endif /* RC_SUBSCRIBE_POOLED_H */
