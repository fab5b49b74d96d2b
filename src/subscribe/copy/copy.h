/*-------------------------------------------------------------------------
 *
 * copy.h
 *	  Copying the tables of a round that are not ready.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SUBSCRIBE_COPY_COPY_H
#define RC_SUBSCRIBE_COPY_COPY_H

#include "subscribe/round.h"

extern TimestampTz rc_round_next_copy(const RcRound *round);
extern RcSubscribedTable *rc_round_first_due(const RcRound *round);
extern bool rc_round_rule_is_current(RcRound *round, const RcSubscribedTable *table);
extern void rc_round_copy_due(RcRound *round);
extern bool rc_round_copy(RcRound *round);

#endif /* RC_SUBSCRIBE_COPY_COPY_H */
