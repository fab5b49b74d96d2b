/*-------------------------------------------------------------------------
 *
 * deferred.h
 *	  Firing deferred triggers, at the end of the source's transaction.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_DEFERRED_H
#define RC_APPLY_DEFERRED_H

#include "apply/writer.h"

extern void rc_triggers_fire_deferred(RcWriter *writer);

#endif /* RC_APPLY_DEFERRED_H */
