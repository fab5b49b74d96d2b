/*-------------------------------------------------------------------------
 *
 * xact.h
 *	  The local transaction that writes a source's rows, and its replication origin.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_XACT_H
#define RC_APPLY_XACT_H

#include "apply/writer.h"

extern void rc_xact_begin(RcWriter *writer, const pg_uuid_t *author);
extern void rc_xact_settle(RcWriter *writer);
extern void rc_xact_commit(RcWriter *writer, XLogRecPtr lsn, TimestampTz time);
extern void rc_xact_forget_origin(void);
extern void rc_xact_init_origin(void);

#endif /* RC_APPLY_XACT_H */
