/*-------------------------------------------------------------------------
 *
 * attempt.h
 *	  A source table's changes on their way in: each is applied, decided or parked.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_ATTEMPT_H
#define RC_APPLY_ATTEMPT_H

#include "apply/remote_rel.h"
#include "apply/writer.h"

extern void rc_attempt_record(RcWriter *writer, RcRemoteRel *remote);
extern void rc_attempt_run(RcWriter *writer, RcRemoteRel *remote);
extern void rc_attempt_skip(RcWriter *writer, RcRemoteRel *remote, const RcChange *change, const RcVersion *version, const char *reason);
extern void rc_attempt_change(RcWriter *writer, RcRemoteRel *remote, const RcChange *change, const RcVersion *version);

#endif /* RC_APPLY_ATTEMPT_H */
