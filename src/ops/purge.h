/*-------------------------------------------------------------------------
 *
 * purge.h
 *	  The coordinator's purge of old conflicts and row versions.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_OPS_PURGE_H
#define RC_OPS_PURGE_H

#include "datatype/timestamp.h"

extern TimestampTz rc_purge_run(void);

#endif /* RC_OPS_PURGE_H */
