/*-------------------------------------------------------------------------
 *
 * verify.h
 *	  The coordinator's comparison of tables with their sources.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_OPS_VERIFY_H
#define RC_OPS_VERIFY_H

#include "datatype/timestamp.h"

extern TimestampTz rc_verify_run(bool may_start);

#endif /* RC_OPS_VERIFY_H */
