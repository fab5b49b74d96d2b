/*-------------------------------------------------------------------------
 *
 * spool.h
 *	  The blocks of a streamed transaction, kept on disk until it ends.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SUBSCRIBE_SPOOL_H
#define RC_SUBSCRIBE_SPOOL_H

#include "apply/applier.h"

typedef struct RcBlockSpool RcBlockSpool;

/* A spool goes with the memory context in which it was made. */
extern RcBlockSpool *rc_block_spool_create(void);
extern void rc_block_spool_add(RcBlockSpool *spool, const char *frame, int length);
extern void rc_block_spool_abort_subxact(RcBlockSpool *spool, TransactionId subxid);
extern void rc_block_spool_apply(RcBlockSpool *spool, RcApplier *applier);

#endif /* RC_SUBSCRIBE_SPOOL_H */
