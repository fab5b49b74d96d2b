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

#include "base/registry.h"

PG_FUNCTION_INFO_V1(repcoord_is_preloaded);
PG_FUNCTION_INFO_V1(repcoord_state_changed);
PG_FUNCTION_INFO_V1(repcoord_is_settled);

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

Datum
repcoord_is_settled(PG_FUNCTION_ARGS)
{
	rc_shmem_require();
	PG_RETURN_BOOL(rc_database_settled(MyDatabaseId));
}
