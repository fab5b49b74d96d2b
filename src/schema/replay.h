/*-------------------------------------------------------------------------
 *
 * replay.h
 *	  Running a source's DDL steps in an apply worker.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SCHEMA_REPLAY_H
#define RC_SCHEMA_REPLAY_H

#include "catalog/subscription.h"

extern bool rc_replay_step(const RcSubscription *subscription, const char *step, XLogRecPtr lsn);
extern void rc_replay_finish(const RcSubscription *subscription);
extern void rc_replay_for_copy(const RcSubscription *subscription, const char *definitions,
							   const char *part);

#endif /* RC_SCHEMA_REPLAY_H */
