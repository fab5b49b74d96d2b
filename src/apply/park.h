/*-------------------------------------------------------------------------
 *
 * park.h
 *	  The keys of parked changes, behind which later changes to those keys wait.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_PARK_H
#define RC_APPLY_PARK_H

#include "apply/remote_rel.h"
#include "apply/writer.h"

extern const RcChange *rc_park_complete(RcWriter *writer, RcRemoteRel *remote, const RcChange *backfill);
extern int64 rc_park_find_blocker(RcWriter *writer, RcRemoteRel *remote, const RcChange *change, RcConflictKind *kind);
extern bool rc_park_has_row(RcWriter *writer, RcRemoteRel *remote, const RcValue *row);
extern pg_uuid_t rc_park_digest(const RcTable *table, const RcValue *row, List *columns);
extern void rc_park_make_room(RcWriter *writer);
extern void rc_park_add_keys(RcWriter *writer, RcRemoteRel *remote, int64 id);

#endif /* RC_APPLY_PARK_H */
