/*-------------------------------------------------------------------------
 *
 * errand.h
 *	  The errand that finishes moves, and removes the rows of tenants that have left.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_TENANTS_ERRAND_H
#define RC_TENANTS_ERRAND_H

#include "datatype/timestamp.h"

extern TimestampTz rc_tenants_run(uint64 changes);

#endif /* RC_TENANTS_ERRAND_H */
