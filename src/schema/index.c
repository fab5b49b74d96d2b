/*-------------------------------------------------------------------------
 *
 * index.c
 *	  Building an index concurrently, as its source did.
 *
 * That takes several transactions, so it cannot be part of a step. The source says so just ahead of the
 * step that has the index, which then finds it there. If the build fails, that step tries in its own way.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/snapmgr.h"

#include "base/query.h"
#include "schema/index.h"

/* The server runs the index's expressions as the table's owner, in a restricted operation. */
static void
run_at_top_level(const char *sql, Oid role)
{
	PlannedStmt *plan = makeNode(PlannedStmt);
	List *statements = pg_parse_query(sql);
	Oid user;
	int context;

	if (list_length(statements) != 1)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION), errmsg("the source sent a malformed index definition"));
	plan->commandType = CMD_UTILITY;
	plan->utilityStmt = linitial_node(RawStmt, statements)->stmt;

	rc_transaction_begin();
	PushActiveSnapshot(GetTransactionSnapshot());
	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(role, context);
	PG_TRY();
	{
		ProcessUtility(plan, sql, false, PROCESS_UTILITY_TOPLEVEL, NULL, NULL, None_Receiver, NULL);
		if (ActiveSnapshotSet())
			PopActiveSnapshot();
		CommitTransactionCommand();
	}
	PG_CATCH();
	{
		EmitErrorReport();
		AbortCurrentTransaction();
		FlushErrorState();
	}
	PG_END_TRY();
	SetUserIdAndSecContext(user, context);
}

/* Run the statement in one column of repcoord.index_build(), if there is one. Returns whether there was. */
static bool
run_planned(const RcSubscription *subscription, const char *step, const char *column)
{
	MemoryContext caller = CurrentMemoryContext;
	List *plans;

	rc_transaction_begin();
	rc_subscription_check_owner(subscription);
	plans = rc_query_records("SELECT * FROM repcoord.index_build($1::uuid, $2::jsonb)", subscription->id_text, step);
	rc_transaction_commit();
	if (plans == NIL || rc_field(linitial(plans), column) == NULL)
		return false;
	run_at_top_level(rc_field(linitial(plans), column), rc_text_to_oid(rc_field(linitial(plans), "actor")));
	MemoryContextSwitchTo(caller);
	return true;
}

/* Take a step of kind "build_index", outside any transaction. Nobody queues behind its waits, so they have no limit. */
void
rc_index_build(const RcSubscription *subscription, const char *step)
{
	int lock_timeout = LockTimeout;

	LockTimeout = 0;
	(void) run_planned(subscription, step, "leftover");
	if (run_planned(subscription, step, "statement"))
		(void) run_planned(subscription, step, "leftover");
	LockTimeout = lock_timeout;
}
