/*-------------------------------------------------------------------------
 *
 * shared.h
 *	  Applying changes to a table whose policy compares times.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_SHARED_H
#define RC_APPLY_SHARED_H

#include "apply/plain.h"

extern RcOutcome rc_shared_try(RcArrival *change);
extern RcOutcome rc_shared_remove_found(RcLeaf *leaf, const RcVersion *version);
extern bool rc_shared_takes_absence(const RcTarget *target);
extern bool rc_shared_found_is_known(RcLeaf *leaf);

#endif /* RC_APPLY_SHARED_H */
