/*-------------------------------------------------------------------------
 *
 * refusal.h
 *	  What the end of a transaction has refused, for the next try at it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_REFUSAL_H
#define RC_APPLY_REFUSAL_H

#include "apply/writer.h"

extern pg_uuid_t rc_refusal_of_change(const RcChangeId *change);
extern void rc_refusals_load(RcWriter *writer);
extern const char *rc_refusal_find(const RcWriter *writer, const pg_uuid_t *subject);
extern void rc_refusal_add(RcWriter *writer, pg_uuid_t subject, const char *error);
extern void rc_refusals_raise(const RcWriter *writer);
extern void rc_refusals_store(const RcWriter *writer);

#endif /* RC_APPLY_REFUSAL_H */
