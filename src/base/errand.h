/*-------------------------------------------------------------------------
 *
 * errand.h
 *	  Errands: work of a coordinator that may have to wait, done by a process of its own.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_BASE_ERRAND_H
#define RC_BASE_ERRAND_H

#include "postmaster/bgworker.h"

typedef struct RcErrand
{
	const char *role; /* as for rc_process_start() */
	BackgroundWorkerHandle *handle;
} RcErrand;

extern bool rc_errand_start(RcErrand *errand, const void *extra, size_t extra_size);
extern bool rc_errand_is_running(RcErrand *errand);
extern void rc_errand_wake(RcErrand *errand);
extern void rc_errand_wake_coordinator(void);
extern void rc_coordinator_session_init(Oid dboid);

#endif /* RC_BASE_ERRAND_H */
