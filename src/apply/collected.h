/*-------------------------------------------------------------------------
 *
 * collected.h
 *	  Applying one holder's changes of a collected table on the other.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_COLLECTED_H
#define RC_APPLY_COLLECTED_H

#include "apply/plain.h"

extern RcOutcome rc_collected_try(RcArrival *change);
extern bool rc_collected_fits(RcWriter *writer, RcRemoteRel *remote);

#endif /* RC_APPLY_COLLECTED_H */
