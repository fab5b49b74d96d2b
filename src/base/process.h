/*-------------------------------------------------------------------------
 *
 * process.h
 *	  Starting our background workers, and what they have in common.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_BASE_PROCESS_H
#define RC_BASE_PROCESS_H

#include "postmaster/bgworker.h"

/* A worker that could not be started is tried again after this long. */
#define RC_SLOT_RETRY_MS 1000

#define RC_NO_WORKER_SLOT \
	"no background worker slot is free: raise max_worker_processes and restart the server"

extern void rc_process_describe(BackgroundWorker *worker, const char *role);
extern BackgroundWorkerHandle *rc_process_start(const char *role, const char *object, Oid dboid,
												const void *extra, size_t extra_size);
extern bool rc_process_running(BackgroundWorkerHandle **handle);
extern bool rc_process_is_ours(void);
extern void rc_process_sleep(long timeout_ms);
extern bool rc_process_reload(void);
extern char *rc_error_summary(const ErrorData *error);
extern ErrorData *rc_error_catch(MemoryContext context);

#endif /* RC_BASE_PROCESS_H */
