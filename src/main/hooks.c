/*-------------------------------------------------------------------------
 *
 * hooks.c
 *	  The hooks through which repcoord sees DDL.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/ipc.h"
#include "tcop/utility.h"

#include "base/registry.h"
#include "ids/fence.h"
#include "ids/guard.h"
#include "main/hooks.h"
#include "node/standing.h"
#include "ops/database.h"
#include "ops/extension.h"
#include "schema/guard.h"
#include "schema/trust.h"

/* ProcessUtility's arguments, to pass on as one. */
typedef struct Utility
{
	PlannedStmt *plan;
	const char *text;
	bool read_only_tree;
	ProcessUtilityContext context;
	ParamListInfo params;
	QueryEnvironment *environment;
	DestReceiver *destination;
	QueryCompletion *completion;
} Utility;

static ProcessUtility_hook_type next_utility_hook;
static object_access_hook_type next_access_hook;

/* A TRUNCATE ... RESTART IDENTITY is under way. */
static bool restarting_identity;

static void
run(const Utility *utility)
{
	ProcessUtility_hook_type next = next_utility_hook ? next_utility_hook : standard_ProcessUtility;

	next(utility->plan, utility->text, utility->read_only_tree, utility->context, utility->params,
		 utility->environment, utility->destination, utility->completion);
}

static void
run_update(const Utility *utility)
{
	bool matched = rc_extension_before_update();

	run(utility);
	rc_extension_after_update(matched);
}

static void
release_database(int code, Datum dboid)
{
	rc_database_release(DatumGetObjectId(dboid));
}

static void
run_holding_database(const Utility *utility, Oid dboid)
{
	PG_ENSURE_ERROR_CLEANUP(release_database, ObjectIdGetDatum(dboid));
	{
		if (rc_statement_updates_extension(utility->plan->utilityStmt))
			run_update(utility);
		else
			run(utility);
	}
	PG_END_ENSURE_ERROR_CLEANUP(release_database, ObjectIdGetDatum(dboid));
	rc_database_release(dboid);
}

static void
run_guarded(const Utility *utility)
{
	PG_TRY();
	{
		rc_guard_note_statement(utility->plan->utilityStmt, false);
		run(utility);
		rc_guard_check();
	}
	PG_FINALLY();
	{
		rc_guard_end();
	}
	PG_END_TRY();
}

/* Which tables it reaches, by cascade too, shows only as it runs. */
static void
run_truncate(const Utility *utility)
{
	bool outer = restarting_identity;

	restarting_identity = castNode(TruncateStmt, utility->plan->utilityStmt)->restart_seqs;
	PG_TRY();
	{
		run(utility);
	}
	PG_FINALLY();
	{
		restarting_identity = outer;
	}
	PG_END_TRY();
}

/* These can evaluate an expression outside the executor, or give a sequence a new file. */
static bool
may_draw_ids(const Node *statement)
{
	return IsA(statement, CopyStmt) || IsA(statement, CallStmt) || IsA(statement, DoStmt) ||
		   IsA(statement, ExecuteStmt) || IsA(statement, AlterTableStmt) || IsA(statement, ExplainStmt) ||
		   IsA(statement, CreateTableAsStmt) || IsA(statement, AlterSeqStmt);
}

/* A dump brings the rules before the keys and identities that they need. rejoin() checks them. */
static bool
has_rules_in_force(void)
{
	return rc_standing() != RC_STANDING_RESTORED;
}

static void
process_utility(PlannedStmt *plan, const char *text, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo params, QueryEnvironment *environment,
				DestReceiver *destination, QueryCompletion *completion)
{
	Utility utility = {plan, text, read_only_tree, context, params, environment, destination,
					   completion};
	const Node *statement = plan->utilityStmt;
	Oid held = rc_database_statement_begin(statement);
	ErrorContextCallback *outer = error_context_stack;
	ErrorContextCallback callback = {outer, rc_fence_explain, NULL};

	if (may_draw_ids(statement) && rc_id_fence_check())
		error_context_stack = &callback;
	if (rc_statement_drops_extension(statement))
		rc_extension_before_drop();

	rc_ids_check_statement(statement);
	if (OidIsValid(held))
		run_holding_database(&utility, held);
	else if (IsA(statement, TruncateStmt))
		run_truncate(&utility);
	else if (rc_guard_wants(statement) && !rc_ids_is_altering() && has_rules_in_force() && rc_guard_begin())
		run_guarded(&utility);
	else
	{
		rc_guard_note_statement(statement, context == PROCESS_UTILITY_SUBCOMMAND);
		run(&utility);
	}
	error_context_stack = outer;
}

static void
object_access(ObjectAccessType access, Oid classid, Oid objectid, int subid, void *arg)
{
	if (next_access_hook)
		next_access_hook(access, classid, objectid, subid, arg);
	if (access == OAT_FUNCTION_EXECUTE)
		rc_trust_check_call(objectid);
	if (access == OAT_TRUNCATE && restarting_identity)
		rc_ids_check_truncate(objectid);
	rc_guard_note_access(access, classid, objectid, subid, arg);
}

void
rc_ddl_hook_init(void)
{
	next_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = process_utility;
	next_access_hook = object_access_hook;
	object_access_hook = object_access;
}
