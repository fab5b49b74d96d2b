/*-------------------------------------------------------------------------
 *
 * refill.h
 *	  Keeping this node's sequences supplied with ranges.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_IDS_REFILL_H
#define RC_IDS_REFILL_H

#include "datatype/timestamp.h"

extern TimestampTz rc_ids_refill(void);
extern bool rc_ids_need_refills(void);

#endif /* RC_IDS_REFILL_H */
