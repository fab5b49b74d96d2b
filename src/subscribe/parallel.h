/*-------------------------------------------------------------------------
 *
 * parallel.h
 *	  The parallel apply worker, which applies a large transaction before it commits.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SUBSCRIBE_PARALLEL_H
#define RC_SUBSCRIBE_PARALLEL_H

#include "subscribe/round.h"

typedef struct RcParallel RcParallel;

/* The worker ends with the memory context in which it was started. */
extern RcParallel *rc_parallel_start(RcRound *round, const RcStreamBlock *first);
extern bool rc_parallel_send(RcParallel *parallel, const RcStreamBlock *block, int64 parked);
extern bool rc_parallel_commit(RcParallel *parallel, const RcBegin *begin, XLogRecPtr end_lsn);
extern void rc_parallel_stop(RcParallel *parallel);

#endif /* RC_SUBSCRIBE_PARALLEL_H */
