/*-------------------------------------------------------------------------
 *
 * history.h
 *	  Reading a worker's rows that were written under an older definition.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_HISTORY_H
#define RC_APPLY_HISTORY_H

#include "apply/target.h"

extern List *rc_history_translate(RcTarget *target);
extern const char *rc_history_dropped_value(const RcTarget *target, const RcChange *change);
extern Node *rc_history_added_value(List *history, Form_pg_attribute column);

#endif /* RC_APPLY_HISTORY_H */
