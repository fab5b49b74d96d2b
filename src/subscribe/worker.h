/*-------------------------------------------------------------------------
 *
 * worker.h
 *	  The apply worker: one process for each running subscription.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SUBSCRIBE_WORKER_H
#define RC_SUBSCRIBE_WORKER_H

#include "subscribe/round.h"

/* Work that a higher feature has for a round. If this returns true, the round does no other. */
extern bool (*rc_round_start_hook)(RcRound *round);

#endif /* RC_SUBSCRIBE_WORKER_H */
