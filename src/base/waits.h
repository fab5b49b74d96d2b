/*-------------------------------------------------------------------------
 *
 * waits.h
 *	  Our wait events, which have names of their own from PostgreSQL 17 on.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_BASE_WAITS_H
#define RC_BASE_WAITS_H

typedef enum RcWait
{
	RC_WAIT_IDLE,
	RC_WAIT_SYNC,
	RC_WAIT_CONNECT,
	RC_WAIT_QUERY,
	RC_WAIT_RECEIVE,

} RcWait;

extern uint32 rc_wait_event(RcWait wait);

#endif /* RC_BASE_WAITS_H */
