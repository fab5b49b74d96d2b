/*-------------------------------------------------------------------------
 *
 * open.h
 *	  Opening a target for the columns that its source sends, and closing it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_OPEN_H
#define RC_APPLY_OPEN_H

#include "apply/target.h"

extern RcTarget *rc_target_open(RcWriter *writer, RcRemoteRel *remote);
extern void rc_targets_close(RcWriter *writer);
extern void rc_targets_abandon(RcWriter *writer);

#endif /* RC_APPLY_OPEN_H */
