/*-------------------------------------------------------------------------
 *
 * received.h
 *	  Which of a worker's transactions the hub has had the rows of.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_RECEIVED_H
#define RC_APPLY_RECEIVED_H

#include "apply/target.h"

extern void rc_received_add(RcWriter *writer, Oid relid, TimestampTz commit_time);
extern void rc_received_store(RcWriter *writer);
extern bool rc_received_is_pruned(const RcTarget *target);
extern bool rc_received_has(RcTarget *target, const RcRowState *state);

#endif /* RC_APPLY_RECEIVED_H */
