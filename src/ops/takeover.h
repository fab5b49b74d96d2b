/*-------------------------------------------------------------------------
 *
 * takeover.h
 *	  Taking up the work of a node whose server has been promoted.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_OPS_TAKEOVER_H
#define RC_OPS_TAKEOVER_H

#include "datatype/timestamp.h"

extern TimestampTz rc_takeover_try(void);

#endif /* RC_OPS_TAKEOVER_H */
