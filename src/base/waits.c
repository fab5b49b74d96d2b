/*-------------------------------------------------------------------------
 *
 * waits.c
 *	  Our wait events, which have names of their own from PostgreSQL 17 on.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "base/compat.h"
#include "base/waits.h"

/* The wait event to report for one of our waits. */
uint32
rc_wait_event(RcWait wait)
{
	static const char *const names[] = {
		[RC_WAIT_IDLE] = "RepcoordIdle",
		[RC_WAIT_SYNC] = "RepcoordSync",
		[RC_WAIT_CONNECT] = "RepcoordConnect",
		[RC_WAIT_QUERY] = "RepcoordQuery",
		[RC_WAIT_RECEIVE] = "RepcoordReceive",

	};
	static uint32 events[lengthof(names)];

	if (events[wait] == 0)
		events[wait] = rc_wait_event_new(names[wait]);
	return events[wait];
}
