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

#include "access/htup_details.h"
#include "catalog/partition.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "base/names.h"
#include "catalog/access.h"
#include "catalog/installed.h"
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

/* Is the table, or one that it is a partition of, under a rule of any kind? On a hub, one that workers have written counts. */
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
			rc_catalog_mentions("conflict_policy", lfirst_oid(cell)) ||
			(rc_catalog_mentions("fleet_step", lfirst_oid(cell)) && rc_catalog_matches()) ||
			(rc_catalog_mentions("fleet_history", lfirst_oid(cell)) && rc_catalog_matches() &&
			 rc_catalog_mentions("tracked_table", lfirst_oid(cell))))
			return true;
	}
	return false;
}

/* Is there a replication set of that name? */
bool
rc_set_exists(const char *set_name)
{
	return rc_access_exists("replication_set", 1, (Datum[]){CStringGetTextDatum(set_name)});
}

/* The set of a row of repcoord.rule. */
char *
rc_rule_set_name(HeapTuple tuple, TupleDesc desc)
{
	bool isnull;

	return TextDatumGetCString(heap_getattr(tuple, RULE_SET_NAME + 1, desc, &isnull));
}

/* Likewise, its table. */
Oid
rc_rule_relid(HeapTuple tuple, TupleDesc desc)
{
	return DatumGetObjectId(heap_getattr(tuple, RULE_RELID + 1, desc, &(bool){false}));
}

static RcRule *
read_rule(HeapTuple tuple, TupleDesc desc)
{
	static const char *const operation_names[RC_OPERATIONS] = {"insert", "update", "delete",
															   "truncate", "write_back"};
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
	rule->by_tenant = rc_name_listed(operations, "by_tenant");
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
	List *lineage = list_make1_oid(RelationGetRelid(rel));
	List *rules = NIL;
	ListCell *cell;

	if (rel->rd_rel->relispartition)
		lineage = list_concat(lineage, get_partition_ancestors(RelationGetRelid(rel)));

	foreach(cell, lineage)
	{
		RcTableScan scan = rc_access_begin("rule", snapshot, 1, (Datum[]){ObjectIdGetDatum(lfirst_oid(cell))});

		while (rc_access_next(&scan))
		{
			RcRule *rule = read_rule(scan.tuple, RelationGetDescr(scan.table));

			if (sets == NIL || rc_name_listed(sets, rule->set_name))
				rules = lappend(rules, rule);
		}
		rc_access_end(&scan);
	}
	return rules;
}
