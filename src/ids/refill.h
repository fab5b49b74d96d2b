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

/* Runs a step in a transaction of its own. Returns its value, or NULL and the problem. */
typedef char *(*RcRefillRunner)(const char *sql, char **problem);

extern TimestampTz rc_ids_refill(RcRefillRunner run);

#endif /* RC_IDS_REFILL_H */
