/*-------------------------------------------------------------------------
 *
 * guard.c
 *	  Refusing whatever would have a managed sequence issue an id again.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "nodes/parsenodes.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/formatting.h"
#include "utils/lsyscache.h"

#include "base/query.h"
#include "base/session.h"
#include "catalog/installed.h"
#include "catalog/known.h"
#include "ids/alter.h"
#include "ids/fence.h"
#include "ids/guard.h"
#include "ids/nextval.h"
#include "node/standing.h"

PG_FUNCTION_INFO_V1(repcoord_checked_setval);

static bool
is_managed(Oid seq)
{
	return OidIsValid(seq) && rc_catalog_installed() && rc_catalog_mentions("managed_sequence", seq);
}

static void
refuse_if_managed(Oid seq, const char *what, const char *hint)
{
	if (is_managed(seq))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot %s sequence \"%s\", which repcoord manages", what, get_rel_name(seq)),
				errdetail("It could then issue an id that has been issued before."),
				errhint("%s", hint));
}

static void
check_options(const AlterSeqStmt *statement)
{
	static const char *const harmless[] = {"as", "cache", "owned_by", "generated"};
	ListCell *cell;

	foreach(cell, statement->options)
	{
		const DefElem *option = lfirst_node(DefElem, cell);
		bool allowed = strcmp(option->defname, "cycle") == 0 && !boolVal(option->arg);

		for (size_t i = 0; i < lengthof(harmless); i++)
			allowed = allowed || strcmp(option->defname, harmless[i]) == 0;
		if (!allowed)
			refuse_if_managed(RangeVarGetRelid(statement->sequence, NoLock, true),
							  psprintf("use %s on", asc_toupper(option->defname, strlen(option->defname))),
							  "Its bounds are this node's ID range, which it leaves for another by itself.");
	}
}

static void
refuse_for_owned(Oid relid, const char *what, const char *hint)
{
	ListCell *cell;

	foreach(cell, getOwnedSequences(relid))
		refuse_if_managed(lfirst_oid(cell), what, hint);
}

/* A crash resets an unlogged sequence, and a table takes its own along. */
static void
check_persistence(const AlterTableStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->cmds)
	{
		Oid relid;

		if (lfirst_node(AlterTableCmd, cell)->subtype != AT_SetUnLogged)
			continue;
		relid = RangeVarGetRelid(statement->relation, NoLock, true);
		refuse_if_managed(relid, "stop logging", "Leave it logged.");
		refuse_for_owned(relid, "stop logging", "Leave its table logged.");
	}
}

/*
 * Refuse a statement that would let a managed sequence issue an id again. ALTER TABLE passes an
 * identity column's options on as an ALTER SEQUENCE.
 */
void
rc_ids_check_statement(const Node *statement)
{
	if (IsA(statement, AlterSeqStmt) && !rc_ids_is_altering())
		check_options((const AlterSeqStmt *) statement);
	else if (IsA(statement, AlterTableStmt))
		check_persistence((const AlterTableStmt *) statement);
}

/* Refuse TRUNCATE ... RESTART IDENTITY if the table owns a managed sequence. */
void
rc_ids_check_truncate(Oid relid)
{
	refuse_for_owned(relid, "restart", "Leave out RESTART IDENTITY.");
}

/* The planner has swapped every setval() that it has seen. Any other is called with arguments that we cannot look at. */
void
rc_ids_check_call(Oid function)
{
	if ((function == F_SETVAL_REGCLASS_INT8 || function == F_SETVAL_REGCLASS_INT8_BOOL) && rc_catalog_installed() && rc_has_managed_sequences())
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot use setval() in this place, in a database whose sequences repcoord manages"),
				errdetail("As a default, or an argument of CALL or EXECUTE, it cannot be checked, and could make a sequence repeat an id."),
				errhint("Write the call into a SELECT, or the body of a function."));
}

/*
 * Skipping ahead is harmless. The lock keeps the sequence from overtaking the new value.
 * Returns false if the call is to do nothing, as that of a dump would lift the fence.
 */
static bool
check_setval(Oid seq, int64 value, bool is_called)
{
	RcRoleScope scope;
	bool skips_ahead;

	if (!is_managed(seq) || pg_class_aclcheck(seq, GetUserId(), ACL_UPDATE) != ACLCHECK_OK)
		return true;
	if (rc_standing_is_doubtful(rc_standing()))
	{
		PreventCommandIfReadOnly("setval()");
		rc_fence_note_position(seq, value);
		return false;
	}

	LockRelationOid(seq, ShareRowExclusiveLock);
	rc_role_enter(BOOTSTRAP_SUPERUSERID, &scope);
	(void) rc_session_fix_settings();
	skips_ahead = rc_text_to_bool(rc_query_value(
		"SELECT ahead >= 0 AND ahead % seqincrement = 0 FROM pg_sequence, "
		"LATERAL (SELECT $2::numeric + $3::int * seqincrement - repcoord.next_value(seqrelid)) a (ahead) "
		"WHERE seqrelid = $1::oid",
		rc_oid_to_text(seq), rc_int_to_text(value), is_called ? "1" : "0"));
	rc_role_leave(&scope);

	if (!skips_ahead)
		refuse_if_managed(seq, "use this setval() on",
						  "setval() can only skip ahead, by a multiple of the increment. "
						  "The sequence is already past every id that this node has issued.");
	return true;
}

/* Do as setval() does, unless that would set a managed sequence back. */
Datum
repcoord_checked_setval(PG_FUNCTION_ARGS)
{
	bool is_called = PG_NARGS() < 3 || PG_GETARG_BOOL(2);

	if (get_rel_name(PG_GETARG_OID(0)) == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE), errmsg("relation with OID %u does not exist", PG_GETARG_OID(0)));
	if (!check_setval(PG_GETARG_OID(0), PG_GETARG_INT64(1), is_called))
		PG_RETURN_DATUM(PG_GETARG_DATUM(1));
	if (is_called)
		rc_nextval_forget(PG_GETARG_OID(0));
	return DirectFunctionCall3(setval3_oid, PG_GETARG_DATUM(0), PG_GETARG_DATUM(1),
							   BoolGetDatum(is_called));
}
