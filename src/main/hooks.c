/*-------------------------------------------------------------------------
 *
 * hooks.c
 *	  Every hook of the server's that repcoord takes, and what each feature does there.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/planner.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "base/registry.h"
#include "catalog/installed.h"
#include "conflict/bulk.h"
#include "conflict/counters.h"
#include "fleet/round.h"
#include "ids/alter.h"
#include "ids/fence.h"
#include "ids/guard.h"
#include "ids/loan.h"
#include "ids/nextval.h"
#include "ids/redirect.h"
#include "main/hooks.h"
#include "mirror/live_types.h"
#include "mirror/registry.h"
#include "node/runs.h"
#include "node/seal.h"
#include "node/standing.h"
#include "ops/adopt.h"
#include "ops/database.h"
#include "ops/extension.h"
#include "outbox/supervisor.h"
#include "outbox/tail.h"
#include "publish/visibility.h"
#include "schema/guard.h"
#include "schema/trust.h"
#include "subscribe/source.h"
#include "subscribe/worker.h"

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

static shmem_request_hook_type next_shmem_request_hook;
static shmem_startup_hook_type next_shmem_startup_hook;
static planner_hook_type next_planner_hook;
static needs_fmgr_hook_type next_needs_fmgr_hook;
static ExecutorRun_hook_type next_run_hook;
static ProcessUtility_hook_type next_utility_hook;
static object_access_hook_type next_access_hook;

/* The innermost TRUNCATE that is under way. */
typedef struct Truncation
{
	bool restarts_identity;
	MemoryContext context;
	List *tables; /* that it has reached */
} Truncation;

static Truncation *truncation;

static void
request_shmem(void)
{
	if (next_shmem_request_hook)
		next_shmem_request_hook();

	RequestAddinShmemSpace(rc_registry_size());
	RequestAddinShmemSpace(rc_seal_size());
	RequestAddinShmemSpace(rc_runs_size());
	RequestAddinShmemSpace(rc_counters_size());
	RequestAddinShmemSpace(rc_loans_size());
#ifdef RC_WITH_MIRROR
	RequestAddinShmemSpace(rc_mirror_registry_size());
#endif
	RequestNamedLWLockTranche("repcoord", 3);
}

static void
attach_shmem(void)
{
	LWLockPadded *locks;

	if (next_shmem_startup_hook)
		next_shmem_startup_hook();

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	locks = GetNamedLWLockTranche("repcoord");
	rc_registry_attach(&locks[0].lock);
	rc_seal_attach(&locks[0].lock);
	rc_runs_attach(&locks[0].lock);
	rc_counters_attach(&locks[1].lock);
	rc_loans_attach();
	rc_tail_lock = &locks[2].lock;
#ifdef RC_WITH_MIRROR
	rc_mirror_registry_attach();
#endif
	LWLockRelease(AddinShmemInitLock);
}

static PlannedStmt *
plan_query(Query *query, const char *source_text, int options, ParamListInfo params)
{
	rc_redirect_query(query);
	return (next_planner_hook ? next_planner_hook : standard_planner)(query, source_text, options, params);
}

/* The planner does not inline a function for which this is true. */
static bool
needs_fmgr(Oid function)
{
	return (next_needs_fmgr_hook && next_needs_fmgr_hook(function)) || rc_redirect_needs_own_plan(function);
}

static void
run_executor(RC_EXECUTOR_RUN_PARAMETERS)
{
	ErrorContextCallback *outer = error_context_stack;
	ErrorContextCallback callback = {outer, rc_fence_explain, NULL};

	if (rc_fence_check())
		error_context_stack = &callback;
	(next_run_hook ? next_run_hook : standard_ExecutorRun)(RC_EXECUTOR_RUN_ARGUMENTS);
	error_context_stack = outer;
}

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
	Truncation *outer = truncation;
	Truncation this = {castNode(TruncateStmt, utility->plan->utilityStmt)->restart_seqs, CurrentMemoryContext};

	truncation = &this;
	PG_TRY();
	{
		run(utility);
		rc_bulk_truncated(this.tables != NIL && rc_catalog_installed() ? this.tables : NIL);
	}
	PG_FINALLY();
	{
		truncation = outer;
	}
	PG_END_TRY();
}

static void
note_truncated(Oid relid)
{
	MemoryContext caller;

	if (truncation->restarts_identity)
		rc_ids_check_truncate(relid);
	caller = MemoryContextSwitchTo(truncation->context);
	if (get_rel_relispartition(relid) || get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE)
		truncation->tables = list_append_unique_oid(truncation->tables, relid);
	MemoryContextSwitchTo(caller);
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
	Utility utility = {rc_redirect_copy(plan), text, read_only_tree, context, params, environment, destination,
					   completion};
	const Node *statement = plan->utilityStmt;
	Oid held = rc_database_statement_begin(statement);
	ErrorContextCallback *outer = error_context_stack;
	ErrorContextCallback callback = {outer, rc_fence_explain, NULL};

	if (may_draw_ids(statement) && rc_fence_check())
		error_context_stack = &callback;
	if (rc_statement_drops_extension(statement))
		rc_extension_before_drop();
	if (IsA(statement, DiscardStmt) && (((const DiscardStmt *) statement)->target == DISCARD_ALL || ((const DiscardStmt *) statement)->target == DISCARD_SEQUENCES))
		rc_nextval_forget(InvalidOid);

	rc_ids_check_statement(statement);
	rc_visibility_before_statement(statement);
#ifdef RC_WITH_MIRROR
	rc_live_before_statement(statement);
#endif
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
	{
		rc_trust_check_call(objectid);
		rc_ids_check_call(objectid);
	}
	if (access == OAT_TRUNCATE && truncation != NULL)
		note_truncated(objectid);
	rc_guard_note_access(access, classid, objectid, subid, arg);
}

static bool
start_round(RcRound *round)
{
	return rc_fleet_set_up_worker(round) || rc_round_adopt(round);
}

/* Take the server's hooks, and set those of our lower layers.  pg_upgrade's server gets only shared memory. */
void
rc_hooks_install(void)
{
	next_shmem_request_hook = shmem_request_hook;
	shmem_request_hook = request_shmem;
	next_shmem_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_shmem;
	if (IsBinaryUpgrade)
		return;

	rc_round_start_hook = start_round;
	rc_round_catch_up_hook = rc_fleet_catch_up;
	rc_dispatcher_watch_commits();

	next_planner_hook = planner_hook;
	planner_hook = plan_query;
	next_needs_fmgr_hook = needs_fmgr_hook;
	needs_fmgr_hook = needs_fmgr;
	next_run_hook = ExecutorRun_hook;
	ExecutorRun_hook = run_executor;
	next_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = process_utility;
	next_access_hook = object_access_hook;
	object_access_hook = object_access;
}
