/*-------------------------------------------------------------------------
 *
 * late.h
 *	  A worker's changes from before the hub changed their table's direction or key.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_LATE_H
#define RC_APPLY_LATE_H

#include "apply/plain.h"

extern bool rc_late_is_turned(const RcTarget *target);
extern RcOutcome rc_late_try(RcArrival *change);

#endif /* RC_APPLY_LATE_H */
