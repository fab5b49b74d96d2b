/*-------------------------------------------------------------------------
 *
 * stored.h
 *	  One change, stored with all that is needed to apply it later.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_WIRE_STORED_H
#define RC_WIRE_STORED_H

#include "wire/message.h"

/* Stored changes outlast a protocol's version.  They have the layout of this one, as do all since. */
#define RC_STORED_CHANGE_VERSION 1

typedef struct RcStoredChange
{
	int encoding;
	RcTable *table; /* NULL for a truncate */
	RcChange change;
} RcStoredChange;

extern bytea *rc_stored_change_pack(const RcStoredChange *stored);
extern RcStoredChange rc_stored_change_unpack(const bytea *bytes);

#endif /* RC_WIRE_STORED_H */
