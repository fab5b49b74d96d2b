/*-------------------------------------------------------------------------
 *
 * deferred.h
 *	  Firing deferred triggers, at the end of the source's transaction.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_DEFERRED_H
#define RC_APPLY_DEFERRED_H

#include "apply/remote_rel.h"
#include "apply/writer.h"

extern void rc_triggers_fire_deferred(RcWriter *writer, const RcRemoteRel *only);
extern void rc_triggers_forget_deferred(RcWriter *writer, const RcRemoteRel *remote);

#endif /* RC_APPLY_DEFERRED_H */
