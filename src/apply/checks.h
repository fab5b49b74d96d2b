/*-------------------------------------------------------------------------
 *
 * checks.h
 *	  Which of a table's checks a replicated row has to pass.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_CHECKS_H
#define RC_APPLY_CHECKS_H

#include "apply/target.h"

extern void rc_checks_prepare(const RcTarget *target, ResultRelInfo *leaf, EState *estate);

#endif /* RC_APPLY_CHECKS_H */
