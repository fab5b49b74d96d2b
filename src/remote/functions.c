/*-------------------------------------------------------------------------
 *
 * functions.c
 *	  SQL-callable functions that read a DSN.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "base/principal.h"
#include "remote/dsn.h"

PG_FUNCTION_INFO_V1(repcoord_check_dsn);
PG_FUNCTION_INFO_V1(repcoord_host_count);

/*
 * Refuse a DSN that is malformed, or that the caller may not use. Should the calling statement
 * fail, the log must not quote its password.
 */
Datum
repcoord_check_dsn(PG_FUNCTION_ARGS)
{
	char *dsn = text_to_cstring(PG_GETARG_TEXT_PP(0));

	if (rc_dsn_check(dsn))
		(void) set_config_option("log_min_error_statement", "panic", PGC_SUSET, PGC_S_SESSION,
								 GUC_ACTION_LOCAL, true, 0, false);
	if (PG_GETARG_BOOL(1) || rc_principal_is_lesser())
		rc_dsn_check_confined(dsn);
	PG_RETURN_VOID();
}

/* How many hosts a DSN names. */
Datum
repcoord_host_count(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(list_length(rc_dsn_hosts(text_to_cstring(PG_GETARG_TEXT_PP(0)))));
}
