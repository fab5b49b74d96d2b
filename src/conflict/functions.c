/*-------------------------------------------------------------------------
 *
 * functions.c
 *	  SQL-callable functions for conflicts, and the tombstone trigger.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/partition.h"
#include "commands/trigger.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/registry.h"
#include "conflict/counters.h"
#include "conflict/record.h"
#include "conflict/version.h"

/* The columns of repcoord.conflict_counters(). */
enum
{
	COUNTER_SUBSCRIPTION,
	COUNTER_RELID,
	COUNTER_KIND,
	COUNTER_COUNT,
	COUNTER_LAST_AT,
	COUNTER_NATTS,
};

PG_FUNCTION_INFO_V1(repcoord_lock_versions);
PG_FUNCTION_INFO_V1(repcoord_note_delete);
PG_FUNCTION_INFO_V1(repcoord_decide);
PG_FUNCTION_INFO_V1(repcoord_conflict_counters);
PG_FUNCTION_INFO_V1(repcoord_reset_conflict_stats);

/* Keep apply workers from writing row versions until this transaction ends. */
Datum
repcoord_lock_versions(PG_FUNCTION_ARGS)
{
	rc_versions_lock();
	PG_RETURN_VOID();
}

/* The versions of the table, or of the one it is a partition of, that has the policy. */
static RcVersions *
open_versions(Relation rel)
{
	List *lineage = list_make1_oid(RelationGetRelid(rel));
	RcVersions *versions = NULL;
	ListCell *cell;

	if (rel->rd_rel->relispartition)
		lineage = list_concat(lineage, get_partition_ancestors(RelationGetRelid(rel)));
	foreach(cell, lineage)
	{
		Relation owner;

		if (!rc_policies_load(lfirst_oid(cell))->versioned)
			continue;
		owner = RelationIdGetRelation(lfirst_oid(cell));
		versions = rc_versions_open(owner);
		RelationClose(owner);
	}
	return versions;
}

/* The AFTER DELETE trigger of a table whose policy compares times. */
Datum
repcoord_note_delete(PG_FUNCTION_ARGS)
{
	TriggerData *trigger = (TriggerData *) fcinfo->context;
	pg_uuid_t key;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_FOR_ROW(trigger->tg_event) ||
		!TRIGGER_FIRED_AFTER(trigger->tg_event) || !TRIGGER_FIRED_BY_DELETE(trigger->tg_event))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("note_delete() must be a row trigger AFTER DELETE"));

	if (fcinfo->flinfo->fn_extra == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);

		fcinfo->flinfo->fn_extra = open_versions(trigger->tg_relation);
		MemoryContextSwitchTo(caller);
	}
	if (fcinfo->flinfo->fn_extra != NULL)
	{
		key = rc_versions_key(fcinfo->flinfo->fn_extra, trigger->tg_trigslot);
		rc_version_note_local_delete(fcinfo->flinfo->fn_extra, &key);
	}
	return PointerGetDatum(NULL);
}

/*
 * What a policy does with a conflict. Arguments: policy, kind, the remote and the local time and
 * author, whether the change is in a stream, and whether its row is whole.
 */
Datum
repcoord_decide(PG_FUNCTION_ARGS)
{
	RcVersion remote = {PG_GETARG_TIMESTAMPTZ(2), *PG_GETARG_UUID_P(3)};
	RcVersion local = {PG_GETARG_TIMESTAMPTZ(4), *PG_GETARG_UUID_P(5)};
	RcAction action = rc_decide(rc_policy_from_name(text_to_cstring(PG_GETARG_TEXT_PP(0))),
								rc_conflict_kind_from_name(text_to_cstring(PG_GETARG_TEXT_PP(1))),
								rc_version_order(&remote, &local, PG_GETARG_BOOL(6)), PG_GETARG_BOOL(7));

	PG_RETURN_TEXT_P(cstring_to_text(rc_action_name(action)));
}

/* This database's counters, as rows. */
Datum
repcoord_conflict_counters(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *cell;

	rc_shmem_require();
	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, rc_counters_list())
	{
		RcCounter *counter = lfirst(cell);
		Datum values[COUNTER_NATTS] = {
			[COUNTER_SUBSCRIPTION] = UUIDPGetDatum(&counter->key.subscription),
			[COUNTER_RELID] = ObjectIdGetDatum(counter->key.relid),
			[COUNTER_KIND] = CStringGetTextDatum(rc_conflict_kind_name(counter->key.kind)),
			[COUNTER_COUNT] = Int64GetDatum(counter->count),
			[COUNTER_LAST_AT] = TimestampTzGetDatum(counter->last_at),
		};
		bool nulls[COUNTER_NATTS] = {[COUNTER_RELID] = !OidIsValid(counter->key.relid)};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}

/* Remove this database's counters. */
Datum
repcoord_reset_conflict_stats(PG_FUNCTION_ARGS)
{
	rc_shmem_require();
	rc_counters_reset(MyDatabaseId, NULL);
	PG_RETURN_VOID();
}
