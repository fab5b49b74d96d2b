/*-------------------------------------------------------------------------
 *
 * history.h
 *	  Giving tables the changes that their copy cannot stand in for.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SUBSCRIBE_COPY_HISTORY_H
#define RC_SUBSCRIBE_COPY_HISTORY_H

#include "subscribe/round.h"

extern void rc_round_replay(RcRound *round, List *tables);

#endif /* RC_SUBSCRIBE_COPY_HISTORY_H */
