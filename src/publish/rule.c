/*-------------------------------------------------------------------------
 *
 * rule.c
 *	  Replication sets and their rules, read without SPI.
 *
 * The output plugin reads these tables under a historic snapshot, so it applies
 * to each change the rules that held when the change was made.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/known.h"
#include "publish/rule.h"

/* The columns of repcoord.rule, from zero. */
enum
{
	RULE_RELID,
	RULE_SET_NAME,
	RULE_VERSION,
	RULE_FIX_IDENTITY,
	RULE_OPERATIONS,
	RULE_ROW_FILTER,
	RULE_ROUTE_BY,
	RULE_COLUMNS,
	RULE_EXCLUDE_COLUMNS,
	RULE_SERIAL,
	RULE_SINCE,
	RULE_NATTS,
};

/* Anyone may make a schema of our name, so it is the extension that counts. */
bool
rc_catalog_installed(void)
{
	static Oid verified;
	Oid schema = get_namespace_oid("repcoord", true);
	Oid anchor = OidIsValid(schema) ? get_relname_relid(RC_ANCHOR_TABLE, schema) : InvalidOid;

	/* Those two come from caches, which older majors do not have for extensions. */
	if (OidIsValid(anchor) && anchor != verified && OidIsValid(get_extension_oid("repcoord", true)))
		verified = anchor;
	return OidIsValid(anchor) && anchor == verified;
}

/* One of our tables or indexes. The caller knows that we are installed. */
Oid
rc_catalog_relid(const char *name)
{
	Oid relid = get_relname_relid(name, get_namespace_oid("repcoord", false));

	if (!OidIsValid(relid))
		elog(ERROR, "relation \"repcoord.%s\" is missing", name);
	return relid;
}

/* Scan one of our tables by the first column of its primary key. */
static SysScanDesc
begin_scan(Relation table, RegProcedure equals, Datum value, Snapshot snapshot)
{
	Oid index = rc_catalog_relid(psprintf("%s_pkey", RelationGetRelationName(table)));
	ScanKeyData key;

	ScanKeyInit(&key, 1, BTEqualStrategyNumber, equals, value);
	return systable_beginscan(table, index, true, snapshot, 1, &key);
}

/* Each row that exists now must also be visible to "reader", if that is given. */
static bool
row_exists(const char *table_name, RegProcedure equals, Datum value, Snapshot reader)
{
	Relation table = table_open(rc_catalog_relid(table_name), AccessShareLock);
	SysScanDesc scan = begin_scan(table, equals, value, NULL);
	bool found = false;

	while (systable_getnext(scan) != NULL)
	{
		found = true;
		if (reader != NULL && !table_tuple_satisfies_snapshot(table, scan->slot, reader))
			ereport(ERROR,
					errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("could not serialize access due to a concurrent change of a "
						   "replication rule"),
					errhint("Retry the transaction."));
	}
	systable_endscan(scan);
	table_close(table, AccessShareLock);
	return found;
}

/*
 * Does this table of ours, whose key starts with a regclass, list "relid"? The caller
 * goes on in SQL, which under REPEATABLE READ would overlook a row that is too new.
 */
bool
rc_catalog_mentions(const char *table, Oid relid)
{
	return rc_relation_may_be_known(relid) &&
		   row_exists(table, F_OIDEQ, ObjectIdGetDatum(relid),
					  IsolationUsesXactSnapshot() ? GetTransactionSnapshot() : NULL);
}

/* Is the table, or one that it is a partition of, under a rule of any kind? */
bool
rc_table_is_covered(Oid relid)
{
	List *lineage = list_make1_oid(relid);
	ListCell *cell;

	if (get_rel_relispartition(relid))
		lineage = list_concat(lineage, get_partition_ancestors(relid));
	foreach(cell, lineage)
	{
		if (rc_catalog_mentions("rule", lfirst_oid(cell)) ||
			rc_catalog_mentions("fleet_table", lfirst_oid(cell)) ||
			rc_catalog_mentions("conflict_policy", lfirst_oid(cell)))
			return true;
	}
	return false;
}

bool
rc_set_exists(const char *set_name)
{
	return row_exists("replication_set", F_TEXTEQ, CStringGetTextDatum(set_name), NULL);
}

bool
rc_name_listed(List *names, const char *name)
{
	ListCell *cell;

	foreach(cell, names)
	{
		if (strcmp(lfirst(cell), name) == 0)
			return true;
	}
	return false;
}

List *
rc_text_array_to_list(Datum array)
{
	Datum *elements;
	int count;
	List *names = NIL;

	deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &elements,
					  NULL, &count);
	for (int i = 0; i < count; i++)
		names = lappend(names, TextDatumGetCString(elements[i]));
	return names;
}

char *
rc_rule_set_name(HeapTuple tuple, TupleDesc desc)
{
	bool isnull;

	return TextDatumGetCString(heap_getattr(tuple, RULE_SET_NAME + 1, desc, &isnull));
}

static RcRule *
read_rule(HeapTuple tuple, TupleDesc desc)
{
	static const char *const operation_names[RC_OPERATIONS] = {"insert", "update", "delete",
															   "truncate"};
	RcRule *rule = palloc0(sizeof(RcRule));
	Datum values[RULE_NATTS];
	bool nulls[RULE_NATTS];
	List *operations;

	if (desc->natts != RULE_NATTS)
		elog(ERROR, "repcoord.rule does not match the repcoord library");
	heap_deform_tuple(tuple, desc, values, nulls);

	rule->relid = DatumGetObjectId(values[RULE_RELID]);
	rule->set_name = TextDatumGetCString(values[RULE_SET_NAME]);
	rule->fix_identity = DatumGetBool(values[RULE_FIX_IDENTITY]);
	rule->serial = DatumGetInt64(values[RULE_SERIAL]);
	operations = rc_text_array_to_list(values[RULE_OPERATIONS]);
	for (int i = 0; i < RC_OPERATIONS; i++)
		rule->operations[i] = rc_name_listed(operations, operation_names[i]);
	if (!nulls[RULE_ROW_FILTER])
		rule->row_filter = TextDatumGetCString(values[RULE_ROW_FILTER]);
	if (!nulls[RULE_ROUTE_BY])
		rule->route_by = TextDatumGetCString(values[RULE_ROUTE_BY]);
	rule->lists_columns = !nulls[RULE_COLUMNS];
	if (rule->lists_columns)
		rule->columns = rc_text_array_to_list(values[RULE_COLUMNS]);
	if (!nulls[RULE_EXCLUDE_COLUMNS])
		rule->exclude_columns = rc_text_array_to_list(values[RULE_EXCLUDE_COLUMNS]);
	return rule;
}

/*
 * The rules on a table and on the tables that it is a partition of, topmost
 * last. With no sets given, those of every set.
 */
List *
rc_rules_covering(Relation rel, List *sets, Snapshot snapshot)
{
	Relation table = table_open(rc_catalog_relid("rule"), AccessShareLock);
	List *lineage = list_make1_oid(RelationGetRelid(rel));
	List *rules = NIL;
	ListCell *cell;

	if (rel->rd_rel->relispartition)
		lineage = list_concat(lineage, get_partition_ancestors(RelationGetRelid(rel)));

	foreach(cell, lineage)
	{
		SysScanDesc scan =
			begin_scan(table, F_OIDEQ, ObjectIdGetDatum(lfirst_oid(cell)), snapshot);
		HeapTuple tuple;

		while ((tuple = systable_getnext(scan)) != NULL)
		{
			RcRule *rule = read_rule(tuple, RelationGetDescr(table));

			if (sets == NIL || rc_name_listed(sets, rule->set_name))
				rules = lappend(rules, rule);
		}
		systable_endscan(scan);
	}
	table_close(table, AccessShareLock);
	return rules;
}
