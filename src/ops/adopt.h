/*-------------------------------------------------------------------------
 *
 * adopt.h
 *	  The rounds that take over a core subscription.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_OPS_ADOPT_H
#define RC_OPS_ADOPT_H

#include "subscribe/round.h"

extern bool rc_round_adopt(RcRound *round);

#endif /* RC_OPS_ADOPT_H */
