/*-------------------------------------------------------------------------
 *
 * streamed.h
 *	  The apply worker's handling of streamed transactions.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SUBSCRIBE_STREAMED_H
#define RC_SUBSCRIBE_STREAMED_H

#include "subscribe/round.h"

extern void rc_streamed_take_message(RcRound *round);

#endif /* RC_SUBSCRIBE_STREAMED_H */
