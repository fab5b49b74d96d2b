/*-------------------------------------------------------------------------
 *
 * parts.h
 *	  The apply worker's handling of transactions that come in parts.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SUBSCRIBE_PARTS_H
#define RC_SUBSCRIBE_PARTS_H

#include "subscribe/round.h"

extern void rc_round_take_parts(void *round, RcMessageType type, RcReader *in);

#endif /* RC_SUBSCRIBE_PARTS_H */
