/*-------------------------------------------------------------------------
 *
 * functions.c
 *	  SQL-callable functions for declaring rules, and for reading through them.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "parser/parse_relation.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/pg_lsn.h"
#include "utils/snapmgr.h"

#include "base/arguments.h"
#include "base/names.h"
#include "base/principal.h"
#include "base/session.h"
#include "catalog/installed.h"
#include "node/wal.h"
#include "publish/identity.h"
#include "publish/projection.h"
#include "publish/rule.h"

PG_FUNCTION_INFO_V1(repcoord_normalize_filter);
PG_FUNCTION_INFO_V1(repcoord_ensure_identity);
PG_FUNCTION_INFO_V1(repcoord_identity_serves);
PG_FUNCTION_INFO_V1(repcoord_published_columns);
PG_FUNCTION_INFO_V1(repcoord_has_key);
PG_FUNCTION_INFO_V1(repcoord_published_key);
PG_FUNCTION_INFO_V1(repcoord_rule_changed);
PG_FUNCTION_INFO_V1(repcoord_await_rules);
PG_FUNCTION_INFO_V1(repcoord_rename_in_filter);

/* repcoord.rule, if this transaction has written to it. */
static Oid written_rules;

/* Check a filter that a user gives, and return the text to store. */
Datum
repcoord_normalize_filter(PG_FUNCTION_ARGS)
{
	Relation rel = rc_argument_table(PG_GETARG_OID(0), AccessShareLock);
	char *given = text_to_cstring(PG_GETARG_TEXT_PP(1));
	RcRoleScope scope;
	char *stored;

	/* A constant can run a domain's checks before the filter is refused for it. */
	rc_role_enter(rc_principal(), &scope);
	stored = rc_filter_print(rel, rc_filter_parse_new(rel, given));
	rc_role_leave(&scope);
	table_close(rel, NoLock);
	PG_RETURN_TEXT_P(cstring_to_text(stored));
}

/* Check a table's rules, and give it and its partitions the replica identity that they need. */
Datum
repcoord_ensure_identity(PG_FUNCTION_ARGS)
{
	table_close(rc_argument_table(PG_GETARG_OID(0), AccessShareLock), NoLock);
	rc_identity_ensure(PG_GETARG_OID(0), RC_IDENTITY_DECLARE);
	PG_RETURN_VOID();
}

/* Does a table that stores rows log what its rules in these sets need? Null if it is locked. */
Datum
repcoord_identity_serves(PG_FUNCTION_ARGS)
{
	Relation rel;
	bool serves;

	if (!ConditionalLockRelationOid(PG_GETARG_OID(0), AccessShareLock))
		PG_RETURN_NULL();
	rel = rc_argument_table(PG_GETARG_OID(0), NoLock);
	serves = rc_projection_is_served(
		rel, rc_projection_build(rel, rc_rules_covering(rel, rc_text_array_to_list(PG_GETARG_DATUM(1)), NULL), NULL));
	table_close(rel, AccessShareLock);
	PG_RETURN_BOOL(serves);
}

/*
 * The columns that a table's rules in these sets publish: all, if the sets are null. Null if there
 * is no such table.
 */
Datum
repcoord_published_columns(PG_FUNCTION_ARGS)
{
	Relation rel = PG_ARGISNULL(0) ? NULL : RelationIdGetRelation(PG_GETARG_OID(0));
	ArrayBuildState *names = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	List *rules = NIL;
	ListCell *cell;

	if (!RelationIsValid(rel))
		PG_RETURN_NULL();
	if (!PG_ARGISNULL(1))
		rules = rc_rules_covering(rel, rc_text_array_to_list(PG_GETARG_DATUM(1)), GetActiveSnapshot());
	foreach(cell, rc_published_names(rel, rules))
		accumArrayResult(names, CStringGetTextDatum(lfirst(cell)), false, TEXTOID,
						 CurrentMemoryContext);
	RelationClose(rel);
	PG_RETURN_DATUM(makeArrayResult(names, CurrentMemoryContext));
}

/* Does the table have a unique index that could be its replica identity? */
Datum
repcoord_has_key(PG_FUNCTION_ARGS)
{
	Relation rel = rc_argument_table(PG_GETARG_OID(0), AccessShareLock);
	bool has_key = rc_unique_keys(rel) != NIL;

	table_close(rel, NoLock);
	PG_RETURN_BOOL(has_key);
}

/* The columns by which subscribers find a row, or null if there is no key. */
Datum
repcoord_published_key(PG_FUNCTION_ARGS)
{
	Relation rel = rc_argument_table(PG_ARGISNULL(0) ? InvalidOid : PG_GETARG_OID(0), AccessShareLock);
	ArrayBuildState *names = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	List *rules = NIL;
	RcProjection *projection;

	if (!PG_ARGISNULL(1))
		rules = rc_rules_covering(rel, rc_text_array_to_list(PG_GETARG_DATUM(1)), GetActiveSnapshot());
	projection = rc_projection_build(rel, rules, NULL);
	for (int attnum = -1; (attnum = bms_next_member(projection->key, attnum)) >= 0;)
		accumArrayResult(names, CStringGetTextDatum(NameStr(*attnumAttName(rel, attnum))), false,
						 TEXTOID, CurrentMemoryContext);
	table_close(rel, NoLock);

	if (projection->keyless)
		PG_RETURN_NULL();
	PG_RETURN_DATUM(makeArrayResult(names, CurrentMemoryContext));
}

/*
 * A commit is decoded once it is flushed, which can be well before other sessions
 * see it. A subscriber that hears of a new rule must not fetch the old manifest, so
 * this lock spans that interval, and repcoord_await_rules() waits for it.
 */
static void
lock_rules_for_commit(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT && OidIsValid(written_rules))
		LockDatabaseObject(RelationRelationId, written_rules, 0, RowExclusiveLock);
	if (event == XACT_EVENT_PRE_PREPARE && OidIsValid(written_rules))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot PREPARE a transaction that has changed a replication rule"),
				errhint("Commit that change in a transaction of its own."));
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT)
		written_rules = InvalidOid;
}

/* Returns a position: every rule change that committed before it is now visible. */
Datum
repcoord_await_rules(PG_FUNCTION_ARGS)
{
	XLogRecPtr lsn = rc_wal_end();
	Oid rules = rc_catalog_relid("rule");

	rc_require_peer();
	LockDatabaseObject(RelationRelationId, rules, 0, ShareLock);
	UnlockDatabaseObject(RelationRelationId, rules, 0, ShareLock);
	PG_RETURN_LSN(lsn);
}

/* The trigger on the tables that the plugin reads, as writing invalidates nothing. */
Datum
repcoord_rule_changed(PG_FUNCTION_ARGS)
{
	static bool registered;
	TriggerData *trigger = (TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_FOR_ROW(trigger->tg_event))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED), errmsg("rule_changed() must be a row trigger"));

	/* Decoding cannot count on finding a value that is stored out of line. */
	if (!TRIGGER_FIRED_BY_DELETE(trigger->tg_event) &&
		HeapTupleHasExternal(trigger->tg_newtuple ? trigger->tg_newtuple : trigger->tg_trigtuple))
		ereport(ERROR,
				errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("the rule is too large"),
				errdetail("Its filter and column lists must fit in %d bytes once compressed.",
						  (int) TOAST_TUPLE_TARGET_MAIN),
				errhint("Shorten the filter, or use the shorter of columns and exclude_columns."));

	if (!registered)
		RegisterXactCallback(lock_rules_for_commit, NULL);
	registered = true;
	written_rules = rc_catalog_relid("rule");
	CacheInvalidateRelcacheByRelid(written_rules);
	return PointerGetDatum(NULL);
}

/*
 * A filter's text once a column is renamed. Arguments: the table, the filter, and the old and the
 * new name.
 */
Datum
repcoord_rename_in_filter(PG_FUNCTION_ARGS)
{
	Relation rel = rc_argument_table(PG_GETARG_OID(0), AccessShareLock);
	char *filter = text_to_cstring(PG_GETARG_TEXT_PP(1));

	filter = rc_filter_print(rel, rc_filter_parse_renamed(rel, filter, text_to_cstring(PG_GETARG_TEXT_PP(2)),
														  text_to_cstring(PG_GETARG_TEXT_PP(3))));
	table_close(rel, NoLock);
	PG_RETURN_TEXT_P(cstring_to_text(filter));
}
