/*-------------------------------------------------------------------------
 *
 * gate.c
 *	  The gate through which an administrator's calls pass, and questions about roles.
 *
 * A security definer cannot tell who has called it, if that was itself a definer or a
 * trigger. So a configuring call NAME is this gate, which makes its caller the principal
 * and runs NAME_body as a superuser. See base/40_gate.sql.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "nodes/value.h"
#include "parser/parse_func.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "base/principal.h"

PG_FUNCTION_INFO_V1(repcoord_gate);
PG_FUNCTION_INFO_V1(repcoord_principal);
PG_FUNCTION_INFO_V1(repcoord_session_caller);
PG_FUNCTION_INFO_V1(repcoord_can_act_as);
PG_FUNCTION_INFO_V1(repcoord_is_superuser);
PG_FUNCTION_INFO_V1(repcoord_owner_problem);

static FmgrInfo *
body_of(FmgrInfo *gate)
{
	if (gate->fn_extra == NULL)
	{
		List *name = list_make2(makeString("repcoord"), makeString(psprintf("%s_body", get_func_name(gate->fn_oid))));
		FmgrInfo *body = MemoryContextAlloc(gate->fn_mcxt, sizeof(FmgrInfo));
		Oid *types;
		int count;

		get_func_signature(gate->fn_oid, &types, &count);
		fmgr_info_cxt(LookupFuncName(name, count, types, false), body, gate->fn_mcxt);
		fmgr_info_set_expr(gate->fn_expr, body);
		gate->fn_extra = body;
	}
	return gate->fn_extra;
}

/* Run the call's body as a superuser, with the caller as the principal. */
Datum
repcoord_gate(PG_FUNCTION_ARGS)
{
	FmgrInfo *gate = fcinfo->flinfo;
	bool is_lesser = !superuser();
	volatile Oid outer_principal = InvalidOid;
	volatile Datum result = (Datum) 0;
	Oid caller;
	int context;

	GetUserIdAndSecContext(&caller, &context);
	if (!rc_role_is_admin(caller))
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for function %s", get_func_name(gate->fn_oid)),
				errhint("Call it as a member of " RC_ADMIN_ROLE "."));

	fcinfo->flinfo = body_of(gate);
	if (is_lesser)
	{
		outer_principal = rc_principal_set(caller);
		SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, context | SECURITY_LOCAL_USERID_CHANGE);
	}
	PG_TRY();
	{
		result = FunctionCallInvoke(fcinfo);
	}
	PG_FINALLY();
	{
		fcinfo->flinfo = gate;
		SetUserIdAndSecContext(caller, context);
		if (is_lesser)
			(void) rc_principal_set(outer_principal);
	}
	PG_END_TRY();
	return result;
}

/* The role on whose behalf we work. */
Datum
repcoord_principal(PG_FUNCTION_ARGS)
{
	PG_RETURN_OID(rc_principal());
}

/* The role that has called a security definer, or 0 if that cannot be told. */
Datum
repcoord_session_caller(PG_FUNCTION_ARGS)
{
	PG_RETURN_OID(rc_session_caller());
}

/* Can the second role act as the first? A null first is out of reach for all but superusers. */
Datum
repcoord_can_act_as(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(1))
		PG_RETURN_BOOL(false);
	PG_RETURN_BOOL(PG_ARGISNULL(0) ? superuser_arg(PG_GETARG_OID(1)) : rc_can_set_role(PG_GETARG_OID(1), PG_GETARG_OID(0)));
}

/* Is the role a superuser? False if there is no such role. */
Datum
repcoord_is_superuser(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(superuser_arg(PG_GETARG_OID(0)));
}

/* Why nothing may run on behalf of this owner, or null. */
Datum
repcoord_owner_problem(PG_FUNCTION_ARGS)
{
	const char *problem = rc_owner_problem(PG_GETARG_OID(0));

	if (problem == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(problem));
}
