/*-------------------------------------------------------------------------
 *
 * spool.h
 *	  The parts of a transaction, kept on disk until it ends.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SUBSCRIBE_SPOOL_H
#define RC_SUBSCRIBE_SPOOL_H

#include "apply/applier.h"

typedef struct RcPartsSpool RcPartsSpool;

/* A spool goes with the memory context in which it was made. */
extern RcPartsSpool *rc_parts_spool_create(void);
extern void rc_parts_spool_add(RcPartsSpool *spool, const char *frame, int length);
extern void rc_parts_spool_abort_subxact(RcPartsSpool *spool, TransactionId subxid);
extern void rc_parts_spool_apply(RcPartsSpool *spool, RcApplier *applier);

#endif /* RC_SUBSCRIBE_SPOOL_H */
