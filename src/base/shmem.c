/*-------------------------------------------------------------------------
 *
 * shmem.c
 *	  Allocation of shared memory.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"

#include "base/registry.h"
#include "base/shmem.h"
#include "conflict/counters.h"
#include "mirror/registry.h"

static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;
static bool attached;

static void
request_shmem(void)
{
	if (next_request_hook)
		next_request_hook();

	RequestAddinShmemSpace(add_size(rc_registry_size(), rc_counters_size()));
#ifdef RC_WITH_MIRROR
	RequestAddinShmemSpace(rc_mirror_registry_size());
#endif
	RequestNamedLWLockTranche("repcoord", 2);
}

static void
attach_shmem(void)
{
	LWLockPadded *locks;

	if (next_startup_hook)
		next_startup_hook();

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	locks = GetNamedLWLockTranche("repcoord");
	rc_registry_attach(&locks[0].lock);
	rc_counters_attach(&locks[1].lock);
#ifdef RC_WITH_MIRROR
	rc_mirror_registry_attach();
#endif
	LWLockRelease(AddinShmemInitLock);
	attached = true;
}

void
rc_shmem_init(void)
{
	next_request_hook = shmem_request_hook;
	shmem_request_hook = request_shmem;
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_shmem;
}

bool
rc_shmem_ready(void)
{
	return attached;
}

void
rc_shmem_require(void)
{
	if (!attached)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("repcoord is not preloaded"),
				errhint("Add repcoord to shared_preload_libraries and restart the server."));
}
