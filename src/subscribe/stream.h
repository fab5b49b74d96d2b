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

extern void rc_round_stream(RcRound *round);

#endif /* RC_SUBSCRIBE_STREAM_H */
