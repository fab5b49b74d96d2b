/*-------------------------------------------------------------------------
 *
 * source.h
 *	  The start of a round: reaching the source, and proving that nothing was missed.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SUBSCRIBE_SOURCE_H
#define RC_SUBSCRIBE_SOURCE_H

#include "subscribe/round.h"

/* Work that a higher feature has on the round's connection: before a table's copy, or with NULL, before each fetch of the manifest. */
extern void (*rc_round_catch_up_hook)(RcRound *round, const RcSubscribedTable *table);

extern void rc_round_plan_connection(RcRound *round);
extern void rc_round_open_connection(RcRound *round);
extern void rc_round_take_snapshot(RcRound *round);
extern void rc_round_connect(RcRound *round);
extern void rc_round_refresh(RcRound *round);

#endif /* RC_SUBSCRIBE_SOURCE_H */
