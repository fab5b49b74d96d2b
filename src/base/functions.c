/*-------------------------------------------------------------------------
 *
 * functions.c
 *	  SQL-callable functions over the registry.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "base/registry.h"

PG_FUNCTION_INFO_V1(repcoord_is_preloaded);
PG_FUNCTION_INFO_V1(repcoord_state_changed);
PG_FUNCTION_INFO_V1(repcoord_is_settled);
PG_FUNCTION_INFO_V1(repcoord_coordinator_failure);

/* Was the library loaded at the server's start? */
Datum
repcoord_is_preloaded(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(rc_shmem_ready());
}

/* The trigger on the tables that workers act on. */
Datum
repcoord_state_changed(PG_FUNCTION_ARGS)
{
	rc_database_changed_at_commit();
	return PointerGetDatum(NULL);
}

/* Has this database's coordinator acted on every committed change? */
Datum
repcoord_is_settled(PG_FUNCTION_ARGS)
{
	rc_shmem_require();
	PG_RETURN_BOOL(rc_database_settled(MyDatabaseId));
}

/* The error that has ended this database's last coordinator, unless one has since done its work. */
Datum
repcoord_coordinator_failure(PG_FUNCTION_ARGS)
{
	const RcDatabase *database;
	char *failure;

	rc_shmem_require();
	LWLockAcquire(rc_registry_lock, LW_SHARED);
	database = rc_database_find(MyDatabaseId, false);
	failure = pstrdup(database != NULL ? database->failure : "");
	LWLockRelease(rc_registry_lock);

	if (failure[0] == '\0')
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(failure));
}
