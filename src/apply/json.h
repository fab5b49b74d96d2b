/*-------------------------------------------------------------------------
 *
 * json.h
 *	  Rows as jsonb, for the record of conflicts and for resolvers.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_JSON_H
#define RC_APPLY_JSON_H

#include "utils/jsonb.h"

#include "apply/target.h"

extern Jsonb *rc_json_of_values(const RcTable *table, const RcValue *values, bool key_only,
								int encoding);
extern Jsonb *rc_json_of_row(TupleTableSlot *row);
extern bool rc_json_resolve(RcTarget *target, RcConflictKind kind, Jsonb *local, RcRow **kept);

#endif /* RC_APPLY_JSON_H */
