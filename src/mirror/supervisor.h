/*-------------------------------------------------------------------------
 *
 * supervisor.h
 *	  The coordinator's care of the mirror workers.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_SUPERVISOR_H
#define RC_MIRROR_SUPERVISOR_H

#include "datatype/timestamp.h"

extern TimestampTz rc_mirrors_run(TimestampTz wake_at);

#endif /* RC_MIRROR_SUPERVISOR_H */
