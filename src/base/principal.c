/*-------------------------------------------------------------------------
 *
 * principal.c
 *	  The role on whose behalf repcoord works.
 *
 * Our code needs a superuser's rights for its own tables, for origins and for slots. On
 * anything of a user's, it has only those of its principal: the administrator who has
 * made the call, or the owner of the subscription that this process serves. So whatever
 * a user or a peer has written is run as the principal, or as a role that it could take
 * on with SET ROLE.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"

#include "base/compat.h"
#include "base/principal.h"

static Oid principal;

/*
 * The role on whose behalf we work. Code that runs as a lesser role, such as a trigger, acts for
 * nobody else.
 */
Oid
rc_principal(void)
{
	return OidIsValid(principal) && superuser() ? principal : GetUserId();
}

/* Work on behalf of "role" from now on. Returns what to set it back to. */
Oid
rc_principal_set(Oid role)
{
	Oid outer = principal;

	principal = role;
	return outer;
}

/* Do we hold a superuser's rights on behalf of a role that does not? */
bool
rc_principal_is_lesser(void)
{
	return OidIsValid(principal) && superuser() && !superuser_arg(principal);
}

/* Raise an error unless the principal could SET ROLE to "role". */
void
rc_principal_require_role(Oid role)
{
	if (!rc_can_set_role(rc_principal(), role))
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("role \"%s\" cannot act as \"%s\"", GetUserNameFromId(rc_principal(), false),
					   GetUserNameFromId(role, false)),
				errhint("Grant it that role, or give the object another owner."));
}

/*
 * Who has called a security definer. In a restricted operation the session's role has not,
 * but some table's owner, and we cannot tell which.
 */
Oid
rc_session_caller(void)
{
	return InSecurityRestrictedOperation() ? InvalidOid : GetOuterUserId();
}

/* Is the role a superuser, or a member of repcoord_admin? */
bool
rc_role_is_admin(Oid role)
{
	return superuser_arg(role) || (OidIsValid(role) && has_privs_of_role(role, get_role_oid(RC_ADMIN_ROLE, true)));
}

/* Why nothing may run on behalf of this owner, or NULL. */
const char *
rc_owner_problem(Oid role)
{
	const char *name;

	if (rc_role_is_admin(role))
		return NULL;
	name = GetUserNameFromId(role, true);
	return name == NULL ? psprintf("its owner, the role with OID %u, has been dropped", role)
						: psprintf("its owner \"%s\" is neither a superuser nor a member of " RC_ADMIN_ROLE, name);
}
