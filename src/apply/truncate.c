/*-------------------------------------------------------------------------
 *
 * truncate.c
 *	  Applying a TRUNCATE.
 *
 * It never cascades here and never restarts a sequence, as both would reach past
 * what the source sent. Where TRUNCATE cannot do that little, DELETE stands in: for
 * a table that others still reference, and for one worker's rows on a hub.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/heap.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "apply/target.h"
#include "apply/truncate.h"
#include "base/query.h"
#include "catalog/policy.h"

static char *
qualified_name(Relation rel)
{
	return quote_qualified_identifier(get_namespace_name(RelationGetNamespace(rel)), RelationGetRelationName(rel));
}

/* Children by inheritance are tables of their own. Partitions are not. */
static char *
table_clause(Relation rel)
{
	return psprintf("%s%s", rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE ? "" : "ONLY ", qualified_name(rel));
}

/* Run a statement on tables as their one owner, who has for that long what it has revoked from itself. They must be closed. */
static void
run_as_owner(RcWriter *writer, List *tables, const char *sql)
{
	static const struct
	{
		AclMode mode;
		const char *name;
	} needed[] = {{ACL_SELECT, "SELECT"}, {ACL_DELETE, "DELETE"}, {ACL_TRUNCATE, "TRUNCATE"}};
	List *lent = NIL;
	ListCell *cell;

	foreach(cell, tables)
	{
		Relation rel = rc_target_open_table(lfirst(cell), RowExclusiveLock);

		rc_writer_switch_role(writer, rel);
		for (size_t i = 0; i < lengthof(needed); i++)
		{
			if (pg_class_aclcheck(RelationGetRelid(rel), GetUserId(), needed[i].mode) != ACLCHECK_OK)
				lent = lappend(lent, psprintf("%s ON %s", needed[i].name, qualified_name(rel)));
		}
		table_close(rel, NoLock);
	}
	foreach(cell, lent)
		rc_query_rows(psprintf("GRANT %s TO CURRENT_USER", (char *) lfirst(cell)));
	rc_query_rows(sql);
	foreach(cell, lent)
		rc_query_rows(psprintf("REVOKE %s FROM CURRENT_USER", (char *) lfirst(cell)));
	rc_writer_drop_role(writer);
	rc_writer_next_command();
}

/* Delete a table's rows that meet a checked condition: on a hub, this source's only. No target may be open. */
void
rc_truncate_by_delete(RcWriter *writer, const RcSubscribedTable *table, const char *condition)
{
	Relation rel = rc_target_open_table(table, RowExclusiveLock);
	char *sql = psprintf("DELETE FROM %s WHERE (%s)", table_clause(rel), condition);

	table_close(rel, NoLock);
	if (table->scope_column != NULL)
		sql = psprintf("%s AND %s = %s", sql, quote_identifier(table->scope_column),
					   quote_literal_cstr(table->scope_value));
	run_as_owner(writer, list_make1(unconstify(RcSubscribedTable *, table)), sql);
	rc_query_rows("SELECT repcoord.loosen_keys_to($1::oid)", rc_oid_to_text(table->target));
	rc_writer_next_command();
}

/* Empty the first table and all others of its owner. Returns the rest. */
static List *
truncate_for_one_owner(RcWriter *writer, List *tables)
{
	List *chosen = NIL;
	List *rest = NIL;
	List *relids = NIL;
	Oid owner = InvalidOid;
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	foreach(cell, tables)
	{
		Relation rel = rc_target_open_table(lfirst(cell), RowExclusiveLock);

		if (chosen == NIL)
			owner = rel->rd_rel->relowner;
		if (rel->rd_rel->relowner == owner)
		{
			appendStringInfo(&sql, "%s %s", chosen == NIL ? "TRUNCATE" : ",", table_clause(rel));
			chosen = lappend(chosen, lfirst(cell));
			relids = rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE
						 ? list_concat(relids, find_all_inheritors(RelationGetRelid(rel),
																   RowExclusiveLock, NULL))
						 : lappend_oid(relids, RelationGetRelid(rel));
		}
		else
			rest = lappend(rest, lfirst(cell));
		table_close(rel, NoLock);
	}

	if (heap_truncate_find_FKs(relids) == NIL)
		run_as_owner(writer, chosen, sql.data);
	else
	{
		foreach(cell, chosen)
			rc_truncate_by_delete(writer, lfirst(cell), "true");
	}
	return rest;
}

/* Empty a list of RcSubscribedTable. No target may be open. */
void
rc_truncate_tables(RcWriter *writer, List *tables)
{
	List *whole = NIL;
	ListCell *cell;

	foreach(cell, tables)
	{
		RcSubscribedTable *table = lfirst(cell);

		/* Our own subscribers hear of rows with versions only one by one. */
		if (table->scope_column != NULL || rc_policies_load(table->target)->versioned)
			rc_truncate_by_delete(writer, table, "true");
		else
			whole = lappend(whole, table);
	}
	while (whole != NIL)
		whole = truncate_for_one_owner(writer, whole);
}
