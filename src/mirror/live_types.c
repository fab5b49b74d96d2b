/*-------------------------------------------------------------------------
 *
 * live_types.c
 *	  Keeping live views out of the way of a migration that drops a type or a collation.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "nodes/parsenodes.h"

#include "base/query.h"
#include "base/session.h"
#include "catalog/access.h"
#include "catalog/installed.h"
#include "mirror/live_types.h"

static bool
may_drop_type(const Node *statement)
{
	ObjectType kind = IsA(statement, DropStmt) ? ((const DropStmt *) statement)->removeType : OBJECT_TABLE;

	return IsA(statement, DropOwnedStmt) || kind == OBJECT_TYPE || kind == OBJECT_COLLATION || kind == OBJECT_EXTENSION || kind == OBJECT_SCHEMA;
}

/* The worker may not have seen yet that a table has given up what the statement drops. */
void
rc_live_before_statement(const Node *statement)
{
	RcRoleScope scope;

	if (!may_drop_type(statement) || XactReadOnly || !rc_catalog_installed() || !rc_catalog_matches() || !rc_access_exists("mirror", 0, NULL))
		return;
	rc_role_enter(BOOTSTRAP_SUPERUSERID, &scope);
	rc_query_rows("SELECT repcoord.release_live_types()");
	rc_role_leave(&scope);
}
