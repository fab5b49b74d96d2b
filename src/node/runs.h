/*-------------------------------------------------------------------------
 *
 * runs.h
 *	  The record of this server's starts.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_NODE_RUNS_H
#define RC_NODE_RUNS_H

#include "storage/lwlock.h"
#include "utils/uuid.h"

extern Size rc_runs_size(void);
extern void rc_runs_attach(LWLock *shared_lock);
extern void rc_runs_record_start(void);
extern pg_uuid_t rc_run_id(void);

#endif /* RC_NODE_RUNS_H */
