/*-------------------------------------------------------------------------
 *
 * upkeep.h
 *	  The coordinator's work by the clock.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MAIN_UPKEEP_H
#define RC_MAIN_UPKEEP_H

#include "datatype/timestamp.h"

extern TimestampTz rc_upkeep_run(void);

#endif /* RC_MAIN_UPKEEP_H */
