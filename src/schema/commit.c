/*-------------------------------------------------------------------------
 *
 * commit.c
 *	  What the guard leaves until a transaction's commit.
 *
 * A migration may take a table's key away and give it another. In between, the table gets the
 * replica identity that keeps its changes whole. Only at the commit must it suit its rules and policies.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/query.h"
#include "base/session.h"
#include "catalog/installed.h"
#include "publish/identity.h"
#include "publish/rule.h"
#include "schema/commit.h"

/* Lists of OIDs. A rollback to a savepoint leaves them as they are, which only costs a check. */
static List *to_check;
static List *to_lower;

static bool
is_still_covered(Oid relid)
{
	return get_rel_name(relid) != NULL && rc_table_is_covered(relid);
}

static void
judge(void)
{
	RcRoleScope scope;
	ListCell *cell;

	CommandCounterIncrement();
	if (!rc_catalog_installed())
		return;
	PushActiveSnapshot(GetTransactionSnapshot());
	rc_role_enter(BOOTSTRAP_SUPERUSERID, &scope);
	(void) rc_session_fix_settings();
	foreach(cell, to_lower)
	{
		if (is_still_covered(lfirst_oid(cell)))
			rc_identity_lower(lfirst_oid(cell));
	}
	foreach(cell, to_check)
	{
		if (!is_still_covered(lfirst_oid(cell)))
			continue;
		rc_query_rows("SELECT repcoord.check_policies($1::oid)", rc_oid_to_text(lfirst_oid(cell)));
		(void) rc_identity_ensure(lfirst_oid(cell), RC_IDENTITY_COMMIT);
	}
	rc_role_leave(&scope);
	PopActiveSnapshot();
}

static void
at_xact_event(XactEvent event, void *arg)
{
	if (to_check != NIL && (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE))
		judge();
	to_check = to_lower = NIL;
}

static void
remember(List **list, Oid relid)
{
	static bool is_registered;
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	if (!is_registered)
		RegisterXactCallback(at_xact_event, NULL);
	is_registered = true;
	*list = list_append_unique_oid(*list, relid);
	MemoryContextSwitchTo(caller);
}

/* Have a table checked against its rules and policies. */
void
rc_commit_check(Oid relid)
{
	remember(&to_check, relid);
}

/* The identities of these leaves have ceased to serve. Have them checked, and lowered again if they can be. */
void
rc_commit_lower(List *leaves)
{
	ListCell *cell;

	foreach(cell, leaves)
	{
		remember(&to_check, lfirst_oid(cell));
		remember(&to_lower, lfirst_oid(cell));
	}
}

/* The user has chosen this table's identity. */
void
rc_commit_keep_identity(Oid relid)
{
	to_lower = list_delete_oid(to_lower, relid);
}
