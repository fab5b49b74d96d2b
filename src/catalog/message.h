/*-------------------------------------------------------------------------
 *
 * message.h
 *	  Our logical messages.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_CATALOG_MESSAGE_H
#define RC_CATALOG_MESSAGE_H

#include "access/xlogdefs.h"

#include "catalog/origin.h"

/* The prefix that they all have. */
#define RC_MESSAGE_PREFIX "repcoord"

extern void rc_provenance_write(const RcProvenance *provenance);
extern bool rc_provenance_read(const char *message, Size size, RcProvenance *provenance);
extern XLogRecPtr rc_mark_write(const pg_uuid_t *node);
extern bool rc_mark_read(const char *message, Size size, pg_uuid_t *node);

#endif /* RC_CATALOG_MESSAGE_H */
