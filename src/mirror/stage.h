/*-------------------------------------------------------------------------
 *
 * stage.h
 *	  Changes that wait for a copy to end.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_STAGE_H
#define RC_MIRROR_STAGE_H

#include "mirror/changelog.h"

extern void rc_stage_change(RcSpool *spool, const RcShape *shape, const RcLogChange *change);
extern void rc_stage_replay(RcSpool *spool, RcMirrorTable *table, bool as_updates);

#endif /* RC_MIRROR_STAGE_H */
