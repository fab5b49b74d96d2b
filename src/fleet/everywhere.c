/*-------------------------------------------------------------------------
 *
 * everywhere.c
 *	  Running one statement on a hub and on its workers.
 *
 * fleet/35_statements.sql decides where a statement runs, and conflict/backfill.c on which rows.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/analyze.h"
#include "parser/parse_func.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/json.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/names.h"
#include "base/principal.h"
#include "base/query.h"
#include "base/session.h"
#include "catalog/installed.h"
#include "catalog/note.h"
#include "conflict/backfill.h"
#include "schema/log.h"

PG_FUNCTION_INFO_V1(repcoord_run_everywhere);
PG_FUNCTION_INFO_V1(repcoord_run_for_hub);

/* The arguments of repcoord.run_for_hub(). */
enum
{
	RUN_TBL,
	RUN_STATEMENT,
	RUN_ACTOR,
	RUN_SETTINGS,
	RUN_ONLY_UNSENT,
	RUN_HUB,
	RUN_RAN_AT,
	RUN_NODE_ID,
	RUN_SEEN,
	RUN_SEEN_XID,
	RUN_UNTIL,
	RUN_LATER,
	RUN_FILLS,
};

static Query *
analyze_statement(RawStmt *raw, const char *source)
{
	Node *node = raw->stmt;
	Query *query;

	if (!IsA(node, InsertStmt) && !IsA(node, UpdateStmt) && !IsA(node, DeleteStmt) && !IsA(node, MergeStmt))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("repcoord.run_everywhere() takes only INSERT, UPDATE, DELETE and MERGE"),
				errhint("Run DDL as it is, and the workers follow it. Of a function or a block, pass each statement that changes rows."));
	query = parse_analyze_fixedparams(raw, source, NULL, 0, NULL);
	if (query->hasModifyingCTE)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("repcoord.run_everywhere() cannot take a statement whose WITH clause changes rows"),
				errhint("Write a statement for each table that is changed."));
	return query;
}

static Oid
target_of(const Query *query)
{
	return rt_fetch(query->resultRelation, query->rtable)->relid;
}

/* What a statement's outcome depends on, beside the rows that it joins. */
typedef struct Inputs
{
	List *searched; /* tables in which the lack of a row matters */
	bool reads_clock;
} Inputs;

static bool
gather_inputs(Node *node, void *arg)
{
	Inputs *inputs = arg;

	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		if (((RangeTblEntry *) node)->rtekind == RTE_RELATION)
			inputs->searched = lappend_oid(inputs->searched, ((RangeTblEntry *) node)->relid);
		return false;
	}
	if (IsA(node, SQLValueFunction) ||
		(IsA(node, FuncExpr) && (((FuncExpr *) node)->funcid == F_NOW || ((FuncExpr *) node)->funcid == F_TRANSACTION_TIMESTAMP ||
								 ((FuncExpr *) node)->funcid == F_STATEMENT_TIMESTAMP)))
		inputs->reads_clock = true;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, gather_inputs, arg, QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, gather_inputs, arg);
}

static Inputs
find_inputs(Query *query)
{
	Inputs inputs = {0};
	bool has_outer_join = false;
	ListCell *cell;

	foreach(cell, query->rtable)
		has_outer_join |= lfirst_node(RangeTblEntry, cell)->rtekind == RTE_JOIN && lfirst_node(RangeTblEntry, cell)->jointype != JOIN_INNER;
	(void) query_tree_walker(query, gather_inputs, &inputs, has_outer_join ? QTW_EXAMINE_RTES_BEFORE : 0);
	if (has_outer_join)
		inputs.searched = list_delete_oid(inputs.searched, target_of(query));
	return inputs;
}

/* The statement as JSON, with the settings that it depends on and the columns that it assigns. */
static char *
describe(Query *query, const char *statement)
{
	Inputs inputs = find_inputs(query);
	StringInfoData json;
	ListCell *cell;

	initStringInfo(&json);
	appendStringInfo(&json, "{\"command\": \"%s\", \"only\": %s, \"text\": ", GetCommandTagName(CreateCommandTag((Node *) query)),
					 rt_fetch(query->resultRelation, query->rtable)->inh ? "false" : "true");
	escape_json(&json, statement);
	appendStringInfoString(&json, ", \"settings\": [");
	for (const RcSetting *setting = rc_value_settings; setting->name != NULL; setting++)
	{
		appendStringInfo(&json, "%s\"%s\", ", setting == rc_value_settings ? "" : ", ", setting->name);
		escape_json(&json, GetConfigOption(setting->name, false, false));
	}
	appendStringInfoString(&json, "], \"assigns\": [");
	foreach(cell, query->targetList)
		appendStringInfo(&json, "%s%d", foreach_current_index(cell) > 0 ? ", " : "", lfirst_node(TargetEntry, cell)->resjunk ? 0 : lfirst_node(TargetEntry, cell)->resno);
	appendStringInfoString(&json, "], \"searched\": [");
	foreach(cell, inputs.searched)
		appendStringInfo(&json, "%s%u", foreach_current_index(cell) > 0 ? ", " : "", lfirst_oid(cell));
	appendStringInfo(&json, "], \"varies\": %s}", inputs.reads_clock || contain_volatile_functions((Node *) query) ? "true" : "false");
	return json.data;
}

/*
 * Have the workers run the statement, and return the time that its changes have. Only pg_depend can be
 * told all that a query uses, so it holds that for a moment, under an address that no object has.
 */
static TimestampTz
announce(Query *query, const char *statement)
{
	ObjectAddress scratch = {rc_catalog_relid(RC_LOCK_TABLE), (Oid) MyProcPid};
	char *description = describe(query, statement);
	Oid caller = GetUserId();
	volatile Oid outer = rc_principal_set(caller);
	char *volatile time = NULL;
	RcRoleScope scope;

	PG_TRY();
	{
		recordDependencyOnExpr(&scratch, (Node *) query, NIL, DEPENDENCY_NORMAL);
		rc_role_enter(BOOTSTRAP_SUPERUSERID, &scope);
		(void) rc_session_fix_settings();
		time = rc_query_value("SELECT repcoord.announce_statement($1::oid, $2::jsonb, $3::oid, $4::oid)", rc_oid_to_text(target_of(query)), description,
							  rc_oid_to_text(scratch.classId), rc_oid_to_text(scratch.objectId));
		rc_role_leave(&scope);
		deleteDependencyRecordsFor(scratch.classId, scratch.objectId, false);
	}
	PG_FINALLY();
	{
		(void) rc_principal_set(outer);
	}
	PG_END_TRY();
	return pg_strtoint64(time);
}

static void
run_on_hub(RawStmt *raw, const char *source)
{
	char *statement = pnstrdup(source + raw->stmt_location, raw->stmt_len > 0 ? (size_t) raw->stmt_len : strlen(source));
	Query *query = analyze_statement(raw, source);
	RcBackfill backfill = {target_of(query), {announce(query, statement)}};

	rc_backfill_set(&backfill);
	PG_TRY();
	{
		rc_query_rows(statement);
	}
	PG_FINALLY();
	{
		rc_backfill_set(NULL);
	}
	PG_END_TRY();
}

/* Run each of the statements as the caller, and have the workers do so. */
Datum
repcoord_run_everywhere(PG_FUNCTION_ARGS)
{
	char *source = PG_ARGISNULL(0) ? "" : text_to_cstring(PG_GETARG_TEXT_PP(0));
	List *statements = pg_parse_query(source);
	ListCell *cell;

	if (!rc_role_is_admin(GetUserId()))
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for function run_everywhere"),
				errhint("Call it as a member of " RC_ADMIN_ROLE "."));
	if (statements == NIL)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("argument \"statement\" must not be empty or null"),
				errhint("Give an INSERT, UPDATE, DELETE or MERGE."));
	PreventCommandIfReadOnly("repcoord.run_everywhere()");
	foreach(cell, statements)
		run_on_hub(lfirst(cell), source);
	PG_RETURN_VOID();
}

/* The condition is added after analysis, and so asks no privilege of the role. */
static void
limit_to_unsent(Query *query)
{
	Oid types[] = {OIDOID, TIDOID};
	Oid function = LookupFuncName(list_make2(makeString("repcoord"), makeString("is_unsent")), lengthof(types), types, false);
	List *arguments = list_make2(makeVar(query->resultRelation, TableOidAttributeNumber, OIDOID, -1, InvalidOid, 0),
								 makeVar(query->resultRelation, SelfItemPointerAttributeNumber, TIDOID, -1, InvalidOid, 0));

	AddQual(query, (Node *) makeFuncExpr(function, BOOLOID, arguments, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL));
}

static void
execute(Query *query, const char *source)
{
	ListCell *cell;

	foreach(cell, pg_plan_queries(QueryRewrite(query), source, 0, NULL))
	{
		QueryDesc *desc;

		if (lfirst_node(PlannedStmt, cell)->utilityStmt != NULL)
			continue;
		desc = CreateQueryDesc(lfirst(cell), source, GetActiveSnapshot(), InvalidSnapshot, None_Receiver, NULL, NULL, 0);
		ExecutorStart(desc, 0);
		rc_executor_run(desc);
		ExecutorFinish(desc);
		ExecutorEnd(desc);
		FreeQueryDesc(desc);
	}
}

/* The role is bound by row security as it was on the hub. "settings" has names and values in turn. */
static void
enter_session(Oid role, List *settings, RcRoleScope *scope)
{
	Oid user;
	int context;

	rc_principal_require_role(role);
	rc_role_enter(role, scope);
	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(user, context & ~SECURITY_NOFORCE_RLS);
	settings = lappend(lappend(settings, "row_security"), "on");
	for (int i = 0; i + 1 < list_length(settings); i += 2)
		(void) set_config_option(list_nth(settings, i), list_nth(settings, i + 1), PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, LOG, false);
}

static void
run_on_worker(const RcBackfill *backfill, const char *source, bool only_unsent)
{
	List *statements = pg_parse_query(source);
	Query *query = list_length(statements) == 1 ? analyze_statement(linitial(statements), source) : NULL;
	bool deletes;

	if (query == NULL || target_of(query) != backfill->relid)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the hub's statement does not change the same table here"),
				errhint("Give the table the name that it has on the hub."));
	deletes = query->commandType == CMD_DELETE;
	if (only_unsent)
		limit_to_unsent(query);

	CommandCounterIncrement();
	PushCopiedSnapshot(GetTransactionSnapshot());
	execute(query, source);
	if (deletes)
		rc_backfill_send_deletes(GetActiveSnapshot());
	PopActiveSnapshot();
	CommandCounterIncrement();
}

/* On a worker, run a statement of its hub's. What that writes is the hub's doing, and so is not sent back by itself. */
Datum
repcoord_run_for_hub(PG_FUNCTION_ARGS)
{
	char *source = text_to_cstring(PG_GETARG_TEXT_PP(RUN_STATEMENT));
	ArrayType *later = PG_GETARG_ARRAYTYPE_P(RUN_LATER);
	RcBackfill backfill = {
		PG_GETARG_OID(RUN_TBL),
		{PG_GETARG_TIMESTAMPTZ(RUN_RAN_AT), PG_GETARG_INT32(RUN_NODE_ID)},
		{{PG_GETARG_TIMESTAMPTZ(RUN_SEEN), PG_GETARG_INT64(RUN_SEEN_XID)},
		 PG_GETARG_TIMESTAMPTZ(RUN_UNTIL),
		 (TimestampTz *) ARR_DATA_PTR(later),
		 ARR_HASNULL(later) ? 0 : ArrayGetNItems(ARR_NDIM(later), ARR_DIMS(later))},
		PG_GETARG_BOOL(RUN_FILLS),
	};
	RcRoleScope scope;

	rc_step_note_statement(source);
	rc_note_write(&(RcNote){RC_NOTE_PROVENANCE, .provenance = &(RcProvenance){*PG_GETARG_UUID_P(RUN_HUB), *PG_GETARG_UUID_P(RUN_HUB)}});
	enter_session(PG_GETARG_OID(RUN_ACTOR), rc_text_array_to_list(PG_GETARG_DATUM(RUN_SETTINGS)), &scope);
	rc_backfill_set(&backfill);
	PG_TRY();
	{
		run_on_worker(&backfill, source, PG_GETARG_BOOL(RUN_ONLY_UNSENT));
	}
	PG_FINALLY();
	{
		rc_backfill_set(NULL);
	}
	PG_END_TRY();
	rc_role_leave(&scope);
	rc_note_write(&(RcNote){RC_NOTE_PROVENANCE});
	PG_RETURN_VOID();
}
