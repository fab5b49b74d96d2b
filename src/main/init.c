/*-------------------------------------------------------------------------
 *
 * init.c
 *	  The library's entry point.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"

#include "base/settings.h"
#include "base/shmem.h"
#include "ids/fence.h"
#include "ids/setval.h"
#include "main/hooks.h"
#include "main/launcher.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	/* Without preloading, each call explains what is missing. */
	if (!process_shared_preload_libraries_in_progress)
		return;

	rc_settings_init();
	rc_shmem_init();

	if (IsBinaryUpgrade)
		return;

	rc_ddl_hook_init();
	rc_setval_hook_init();
	rc_fence_init();
	rc_launcher_init();
}
