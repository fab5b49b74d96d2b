/*-------------------------------------------------------------------------
 *
 * survey.c
 *	  Which tables a mirror's sets hold.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/uuid.h"

#include "base/names.h"
#include "catalog/access.h"
#include "mirror/survey.h"
#include "publish/rule.h"

static HTAB *
create_table_hash(void)
{
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(RcSurveyed), .hcxt = CurrentMemoryContext};

	return hash_create("repcoord survey", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

static void
add_rule(HTAB *tables, Oid relid, RcSurveyed rule)
{
	bool found;
	RcSurveyed *sum = hash_search(tables, &relid, HASH_ENTER, &found);

	if (!found)
		*sum = (RcSurveyed){.relid = relid};
	sum->signature ^= rule.signature;
	sum->keeps_rows |= rule.keeps_rows;
	sum->inexact |= rule.inexact;
}

static Datum
rule_value(const RcTableScan *scan, const char *column)
{
	return rc_access_get(scan, get_attnum(RelationGetRelid(scan->table), column) - 1, NULL);
}

/*
 * Return a hash of RcSurveyed, with the tables that the sets hold. A partition counts
 * towards its topmost ancestor there. A NULL snapshot is the latest, or the historic one.
 */
HTAB *
rc_survey(List *sets, Snapshot snapshot)
{
	RcTableScan scan = rc_access_begin("rule", snapshot, 0, NULL);
	HTAB *ruled = create_table_hash();
	HTAB *roots = create_table_hash();
	HASH_SEQ_STATUS status;
	RcSurveyed *table;

	while (rc_access_next(&scan))
	{
		List *operations;
		RcSurveyed rule;

		if (!rc_name_listed(sets, TextDatumGetCString(rule_value(&scan, "set_name"))))
			continue;
		operations = rc_text_array_to_list(rule_value(&scan, "operations"));
		rule.keeps_rows = !rc_name_listed(operations, "delete");
		rule.inexact = list_length(operations) <= RC_OP_TRUNCATE;
		memcpy(&rule.signature, DatumGetUUIDP(rule_value(&scan, "version")), sizeof(rule.signature));
		add_rule(ruled, DatumGetObjectId(rule_value(&scan, "relid")), rule);
	}
	rc_access_end(&scan);

	hash_seq_init(&status, ruled);
	while ((table = hash_seq_search(&status)) != NULL)
	{
		Oid root = table->relid;
		ListCell *cell;

		foreach(cell, get_rel_relispartition(root) ? get_partition_ancestors(root) : NIL)
		{
			if (hash_search(ruled, &lfirst_oid(cell), HASH_FIND, NULL) != NULL)
				root = lfirst_oid(cell);
		}
		add_rule(roots, root, *table);
	}
	return roots;
}
