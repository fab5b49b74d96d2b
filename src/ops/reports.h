/*-------------------------------------------------------------------------
 *
 * reports.h
 *	  The coordinator's renewal of a large fleet's reports.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_OPS_REPORTS_H
#define RC_OPS_REPORTS_H

#include "base/registry.h"

extern TimestampTz rc_reports_run(RcDatabase *database, bool may_start);

#endif /* RC_OPS_REPORTS_H */
