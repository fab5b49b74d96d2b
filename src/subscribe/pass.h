/*-------------------------------------------------------------------------
 *
 * pass.h
 *	  Checking, on the pool's own connection, that what an apply worker has proven still holds.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SUBSCRIBE_PASS_H
#define RC_SUBSCRIBE_PASS_H

#include "subscribe/round.h"

typedef enum RcPassVerdict
{
	RC_PASS_HOLDS,
	RC_PASS_SLOT_IN_USE, /* for now, perhaps by the sender of the last connection */
	RC_PASS_VOID,
} RcPassVerdict;

extern uint64 rc_pass_source_digest(const RcRound *round);
extern char *rc_pass_question(const RcRound *round);
extern RcPassVerdict rc_pass_judge(RcRound *round, const RcStreamPass *pass, List *answer);

#endif /* RC_SUBSCRIBE_PASS_H */
