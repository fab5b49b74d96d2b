/*-------------------------------------------------------------------------
 *
 * live_checks.h
 *	  Whether a live view can give its table's answer.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_LIVE_CHECKS_H
#define RC_MIRROR_LIVE_CHECKS_H

#include "utils/relcache.h"

#include "mirror/table.h"

extern void rc_live_check_mirror(const RcMirrorTable *table, Relation live);
extern RcBareType rc_live_check_column(const RcMirrorTable *table, Relation live, AttrNumber attnum, const RcMirrorColumn *source);

#endif /* RC_MIRROR_LIVE_CHECKS_H */
