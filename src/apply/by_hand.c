/*-------------------------------------------------------------------------
 *
 * by_hand.c
 *	  SQL-callable functions that write a source's rows by hand.
 *
 * What they write is the source's doing, not this node's. Notes in the WAL keep it from
 * being sent back to its author, and it counts as no local change later on.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "apply/attempt.h"
#include "apply/conflict.h"
#include "apply/truncate.h"
#include "apply/writer.h"
#include "apply/xact.h"
#include "base/arguments.h"
#include "base/principal.h"
#include "base/query.h"
#include "base/session.h"
#include "catalog/note.h"
#include "catalog/origin.h"
#include "catalog/policy.h"
#include "catalog/subscribed.h"
#include "catalog/subscription.h"
#include "conflict/record.h"
#include "conflict/winner.h"
#include "node/standing.h"
#include "wire/stored.h"

/* The columns of repcoord.replay_change(). */
enum
{
	OUTCOME_RESOLUTION,
	OUTCOME_KIND,
	OUTCOME_ERROR,
	OUTCOME_LOCAL_ROW,
	OUTCOME_NATTS,
};

PG_FUNCTION_INFO_V1(repcoord_replay_change);
PG_FUNCTION_INFO_V1(repcoord_write_for_source);
PG_FUNCTION_INFO_V1(repcoord_lock_stream);

/* Returns the level of settings to restore. */
static int
begin_writing(void)
{
	int guc_level = rc_session_fix_settings();

	rc_require_not_upgrading();
	(void) set_config_option("session_replication_role", "replica", PGC_SUSET, PGC_S_SESSION,
							 GUC_ACTION_SAVE, true, 0, false);
	PushActiveSnapshot(GetTransactionSnapshot());
	return guc_level;
}

static void
write_on_behalf_of(const pg_uuid_t *author, const pg_uuid_t *source)
{
	rc_note_write(&(RcNote){RC_NOTE_PROVENANCE, .provenance = &(RcProvenance){*author, *source}});
}

static void
end_writing(int guc_level)
{
	PopActiveSnapshot();
	rc_note_write(&(RcNote){RC_NOTE_PROVENANCE});
	rc_session_restore_settings(guc_level);
}

static Datum
describe_attempt(FunctionCallInfo fcinfo, const RcAttempt *attempt)
{
	const RcLocalRow *local = attempt->local_rows != NIL ? linitial(attempt->local_rows) : NULL;
	const char *resolution = rc_action_name(attempt->conflicted ? attempt->action : RC_ACTION_APPLY);
	Datum values[OUTCOME_NATTS] = {
		[OUTCOME_RESOLUTION] = CStringGetTextDatum(attempt->identical ? rc_action_name(RC_ACTION_APPLY) : resolution),
		[OUTCOME_KIND] = CStringGetTextDatum(rc_conflict_kind_name(attempt->kind)),
		[OUTCOME_ERROR] = attempt->error != NULL ? CStringGetTextDatum(attempt->error) : (Datum) 0,
		[OUTCOME_LOCAL_ROW] = PointerGetDatum(local != NULL ? local->row : NULL),
	};
	bool nulls[OUTCOME_NATTS] = {
		[OUTCOME_KIND] = !attempt->conflicted,
		[OUTCOME_ERROR] = attempt->error == NULL,
		[OUTCOME_LOCAL_ROW] = local == NULL,
	};
	TupleDesc desc;

	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE || desc->natts != OUTCOME_NATTS)
		elog(ERROR, "repcoord.replay_change() does not match the repcoord library");
	return HeapTupleGetDatum(heap_form_tuple(desc, values, nulls));
}

/* The caller records the outcome with the first local row. Any others are recorded here. */
static void
record_further_rows(RcWriter *writer, RcRemoteRel *remote)
{
	List *all = writer->attempt.local_rows;

	if (writer->attempt.action != RC_ACTION_APPLY || list_length(all) < 2)
		return;
	writer->attempt.local_rows = list_copy_tail(all, 1);
	rc_attempt_record(writer, remote);
	writer->attempt.local_rows = all;
}

/*
 * Try a parked change again in the caller's transaction, and return what it came to. The
 * arguments are a conflict's subscription, source table, change, author and time, and the
 * action of resolve_conflict(). Only a table with versions has anything to do for "keep_local".
 */
Datum
repcoord_replay_change(PG_FUNCTION_ARGS)
{
	RcStoredChange stored = rc_stored_change_unpack(PG_GETARG_BYTEA_PP(2));
	RcVersion version = {PG_GETARG_TIMESTAMPTZ(4), *PG_GETARG_UUID_P(3)};
	const char *action = text_to_cstring(PG_GETARG_TEXT_PP(5));
	int guc_level = begin_writing();
	RcSubscription *subscription = rc_subscription_load(PG_GETARG_UUID_P(0));
	RcRemoteRel *remote = palloc0(sizeof(RcRemoteRel));
	RcWriter *writer;

	remote->table = stored.table;
	remote->subscribed = subscription != NULL ? rc_table_load(subscription, PG_GETARG_OID(1)) : NULL;
	if (remote->subscribed == NULL)
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("the change's subscription has ended, or does not have its table any more"),
				errhint("Apply its remote_row by hand, and settle it with \"keep_local\"."));

	write_on_behalf_of(&version.author, &subscription->source_uuid);
	writer = rc_writer_create(subscription, replorigin_by_name(rc_origin_name(&subscription->id), true),
							  RC_XACT_BY_HAND);
	writer->encoding = stored.encoding;
	writer->tables = list_make1(remote->subscribed);
	writer->attempt = (RcAttempt){.change = &stored.change, .version = version, .forced = strcmp(action, "apply_remote") == 0, .declined = strcmp(action, "keep_local") == 0};

	if (writer->attempt.declined && !rc_policies_load(remote->subscribed->target)->versioned)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("the table has no versions"));
	if (stored.change.type == RC_MSG_TRUNCATE)
		rc_truncate_by_delete(writer, remote->subscribed, "true");
	else
		rc_attempt_run(writer, remote);
	record_further_rows(writer, remote);
	rc_xact_settle(writer);
	end_writing(guc_level);
	return describe_attempt(fcinfo, &writer->attempt);
}

/*
 * Run a statement as a table's owner and on behalf of a source, and return its first value.
 * The arguments are the table, the source's node, the statement and its text parameter. Call
 * it in a subtransaction of its own, as that becomes neutral.
 */
Datum
repcoord_write_for_source(PG_FUNCTION_ARGS)
{
	Relation rel = rc_argument_table(PG_GETARG_OID(0), RowExclusiveLock);
	int guc_level = begin_writing();
	RcRoleScope scope;
	const RcRecord *first;
	List *rows;

	write_on_behalf_of(PG_GETARG_UUID_P(1), PG_GETARG_UUID_P(1));
	rc_neutral_xid_add(RelationGetRelid(rel), NULL);
	rc_principal_require_role(rel->rd_rel->relowner);
	rc_role_enter(rel->rd_rel->relowner, &scope);
	rc_role_search(RelationGetNamespace(rel));
	rows = rc_query_records(text_to_cstring(PG_GETARG_TEXT_PP(2)), text_to_cstring(PG_GETARG_TEXT_PP(3)));
	rc_role_leave(&scope);
	end_writing(guc_level);
	table_close(rel, NoLock);

	/* A row need not have any column. */
	first = rows != NIL ? linitial(rows) : NULL;
	if (first == NULL || first->names == NIL || first->values[0] == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(first->values[0]));
}

/*
 * Keep a subscription from applying until this transaction ends. With null, only check the
 * isolation level.
 */
Datum
repcoord_lock_stream(PG_FUNCTION_ARGS)
{
	if (IsolationUsesXactSnapshot())
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("this call needs to see what streams commit while it runs"),
				errhint("Use the isolation level READ COMMITTED."));
	if (!PG_ARGISNULL(0))
		rc_parked_lock(PG_GETARG_UUID_P(0), true);
	PG_RETURN_VOID();
}
