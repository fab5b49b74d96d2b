/*-------------------------------------------------------------------------
 *
 * round.h
 *	  What the fleet adds to an apply worker's rounds, on the hub and on a worker.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_FLEET_ROUND_H
#define RC_FLEET_ROUND_H

#include "subscribe/round.h"

extern bool rc_fleet_set_up_worker(RcRound *round);
extern void rc_fleet_catch_up(RcRound *round, const RcSubscribedTable *table);

#endif /* RC_FLEET_ROUND_H */
