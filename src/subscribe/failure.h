/*-------------------------------------------------------------------------
 *
 * failure.h
 *	  The end of a round that has failed: what the next one must know, and when it starts.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SUBSCRIBE_FAILURE_H
#define RC_SUBSCRIBE_FAILURE_H

#include "subscribe/round.h"

extern bool rc_round_has_given_up_waiting(const RcRound *round, const ErrorData *error);
extern void rc_round_fail(RcRound *round, ErrorData *error);

#endif /* RC_SUBSCRIBE_FAILURE_H */
