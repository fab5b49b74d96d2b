/*-------------------------------------------------------------------------
 *
 * report.h
 *	  What the mirror worker tells others, in its entry of the registry.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_REPORT_H
#define RC_MIRROR_REPORT_H

#include "mirror/registry.h"

extern RcMirrorEntry *rc_mirror_attach(const pg_uuid_t *id);
extern void rc_mirror_report(RcStreamState state, const char *reason);
extern void rc_mirror_report_capture(TimestampTz captured_at, bool behind);
extern void rc_mirror_report_error(const ErrorData *error);

#endif /* RC_MIRROR_REPORT_H */
