/*-------------------------------------------------------------------------
 *
 * spool.h
 *	  Records in a temporary file, which outlasts transactions.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_SPOOL_H
#define RC_MIRROR_SPOOL_H

#include "mirror/host.h"

typedef struct RcSpool RcSpool;

extern RcSpool *rc_spool_create(MemoryContext context);
extern int64 rc_spool_write(RcSpool *spool, RcSpan record);
extern bool rc_spool_read(RcSpool *spool, int64 *offset, RcSpan *record);
extern void rc_spool_drain(RcSpool *spool, RcSpool *into);
extern void rc_spool_close(RcSpool *spool);

#endif /* RC_MIRROR_SPOOL_H */
