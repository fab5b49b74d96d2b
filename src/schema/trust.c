/*-------------------------------------------------------------------------
 *
 * trust.c
 *	  Running statements that may reach a user's code.
 *
 * A table's checks, index predicates and generated columns can call any function, and
 * the server folds such calls as whoever alters or reads the table, even an empty one.
 * So we act as the table's owner where we can. Where it takes the principal, a function
 * that belongs to someone less is not called.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "utils/regproc.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "base/principal.h"
#include "base/query.h"
#include "base/session.h"
#include "schema/trust.h"

static bool wary;

/* A lesser principal, while it stands in for an object's owner. */
static Oid stand_in;

/*
 * Run a statement as "role", and see that it calls no function of a lesser one. Returns the
 * statement's first value. With no role, it runs as the principal. It may alter a table in "schema".
 */
char *
rc_trust_run(const char *sql, Oid role, Oid schema)
{
	bool was_wary = wary;
	Oid outer_stand_in = stand_in;
	bool stands_in = !OidIsValid(role) && rc_principal_is_lesser();
	volatile Oid actor = stands_in ? rc_principal() : role;
	char *volatile value = NULL;
	RcRoleScope scope;

	if (OidIsValid(actor))
	{
		rc_principal_require_role(actor);
		rc_role_enter(actor, &scope);
		if (OidIsValid(schema))
			rc_role_search(schema);
	}
	wary = true;
	stand_in = stands_in ? actor : InvalidOid;
	PG_TRY();
	{
		value = rc_query_value(sql);
	}
	PG_FINALLY();
	{
		wary = was_wary;
		stand_in = outer_stand_in;
	}
	PG_END_TRY();
	if (OidIsValid(actor))
		rc_role_leave(&scope);
	return value;
}

static Oid
function_owner(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	owner = ((Form_pg_proc) GETSTRUCT(tuple))->proowner;
	ReleaseSysCache(tuple);
	return owner;
}

/*
 * Our own code has no reason to call a user's function at all. For a lesser principal we
 * see to that, as a second line of defence.
 */
static bool
must_be_wary(void)
{
	if (wary)
		return superuser() || GetUserId() == stand_in;
	return rc_principal_is_lesser() && !InSecurityRestrictedOperation();
}

/*
 * Refuse a call that the executor is preparing, if it would run a user's code with more than that
 * user's rights.
 */
void
rc_trust_check_call(Oid function)
{
	if (function >= FirstNormalObjectId && must_be_wary() && !rc_can_set_role(function_owner(function), GetUserId()))
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				superuser() ? errmsg("repcoord will not call function %s as a superuser, since its owner is not one",
									 format_procedure(function))
							: errmsg("repcoord will not call function %s as role \"%s\", since its owner has fewer rights",
									 format_procedure(function), GetUserNameFromId(GetUserId(), false)),
				errhint("Give the table's owner USAGE and CREATE on its schema, or give the function "
						"to a superuser."));
}
