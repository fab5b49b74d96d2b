/*-------------------------------------------------------------------------
 *
 * stream.h
 *	  The last phase of a round: receiving frames and acknowledging them.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SUBSCRIBE_STREAM_H
#define RC_SUBSCRIBE_STREAM_H

#include "subscribe/round.h"

typedef struct RcStreaming RcStreaming;

typedef enum RcStreamOutcome
{
	RC_OUTCOME_BUSY,	  /* more may have come */
	RC_OUTCOME_IDLE,	  /* it waits for its source */
	RC_OUTCOME_OVER,	  /* its round is */
	RC_OUTCOME_TOO_LARGE, /* its next transaction is, for the pool */
} RcStreamOutcome;

extern RcStreaming *rc_streaming_create(RcRound *round, char **command);
extern RcStreamOutcome rc_streaming_take_turn(RcStreaming *stream, TimestampTz *wake_at);
extern void rc_streaming_finish(RcStreaming *stream);
extern bool rc_round_stream(RcRound *round);

#endif /* RC_SUBSCRIBE_STREAM_H */
