/*-------------------------------------------------------------------------
 *
 * cleanup.h
 *	  Removing what ended subscriptions leave behind.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_OPS_CLEANUP_H
#define RC_OPS_CLEANUP_H

#include "catalog/subscription.h"

extern bool rc_cleanup_run(const RcCleanup *cleanup, bool recorded);
extern void rc_cleanup_subscriber_slots(void);
extern void rc_cleanup_origins(List *origins);

#endif /* RC_OPS_CLEANUP_H */
