/*-------------------------------------------------------------------------
 *
 * bounds.c
 *	  Which partition a row would be in, if any.
 *
 * The server's tuple routing raises an error for a row that has no partition.  That suits a write,
 * but not a lookup: a row whose partition has been dropped here is simply not here.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/partition.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "partitioning/partbounds.h"
#include "partitioning/partdesc.h"
#include "utils/partcache.h"

#include "apply/bounds.h"

/* A partitioned table in a target's tree. The executor's partition directory keeps it open. */
typedef struct RcLevel
{
	PartitionKey key;
	PartitionDesc partitions;
	ExprState *key_values[PARTITION_MAX_KEYS]; /* of a row in the target's layout */
	struct RcLevel **below;					   /* by partition, once a row has led there */
} RcLevel;

static RcLevel *
open_level(RcTarget *target, Oid relid)
{
	MemoryContext caller = MemoryContextSwitchTo(target->estate->es_query_cxt);
	Relation rel = table_open(relid, RowExclusiveLock);
	RcLevel *level = palloc(sizeof(RcLevel));
	PartitionKey key = RelationGetPartitionKey(rel);
	List *sources = NIL;
	int expressions = 0;
	ListCell *cell;

	for (int i = 0; i < key->partnatts; i++)
	{
		if (key->partattrs[i] == InvalidAttrNumber)
			sources = lappend(sources, list_nth(key->partexprs, expressions++));
		else
			sources = lappend(sources, makeVar(1, key->partattrs[i], key->parttypid[i], key->parttypmod[i], key->parttypcoll[i], 0));
	}
	foreach(cell, map_partition_varattnos(sources, 1, target->rel, rel))
		level->key_values[foreach_current_index(cell)] = ExecPrepareExpr(lfirst(cell), target->estate);
	level->key = key;
	level->partitions = PartitionDirectoryLookup(target->estate->es_partition_directory, rel);
	level->below = palloc0(sizeof(RcLevel *) * level->partitions->nparts);
	table_close(rel, NoLock);
	MemoryContextSwitchTo(caller);
	return level;
}

/* The number of the partition whose own bounds hold those values, or -1. */
static int
search_bounds(PartitionKey key, PartitionBoundInfo bounds, Datum *values, bool *nulls)
{
	bool is_equal = false;
	int place;

	if (key->strategy == PARTITION_STRATEGY_HASH)
		return bounds->indexes[compute_partition_hash_value(key->partnatts, key->partsupfunc, key->partcollation, values, nulls) %
							   bounds->nindexes];
	if (memchr(nulls, true, key->partnatts) != NULL)
		return bounds->null_index;
	if (key->strategy == PARTITION_STRATEGY_RANGE)
		return bounds->indexes[1 + partition_range_datum_bsearch(key->partsupfunc, key->partcollation, bounds, key->partnatts, values, &is_equal)];
	place = partition_list_bsearch(key->partsupfunc, key->partcollation, bounds, values[0], &is_equal);
	return place >= 0 && is_equal ? bounds->indexes[place] : -1;
}

static int
find_partition(const RcLevel *level, ExprContext *econtext)
{
	PartitionBoundInfo bounds = level->partitions->boundinfo;
	Datum values[PARTITION_MAX_KEYS] = {0};
	bool nulls[PARTITION_MAX_KEYS];
	int number;

	if (level->partitions->nparts == 0)
		return -1;
	for (int i = 0; i < level->key->partnatts; i++)
		values[i] = ExecEvalExpr(level->key_values[i], econtext, &nulls[i]);
	number = search_bounds(level->key, bounds, values, nulls);
	return number >= 0 ? number : bounds->default_index;
}

/* The leaf of a partitioned target that takes a row of its layout, or InvalidOid. */
Oid
rc_bounds_find_leaf(RcTarget *target, TupleTableSlot *row)
{
	ExprContext *econtext = GetPerTupleExprContext(target->estate);
	RcLevel **level = &target->top_level;
	Oid relid = RelationGetRelid(target->rel);

	rc_writer_act_for(target->writer, target->rel);
	econtext->ecxt_scantuple = row;
	for (;;)
	{
		int number;

		if (*level == NULL)
			*level = open_level(target, relid);
		number = find_partition(*level, econtext);
		if (number < 0)
			return InvalidOid;
		relid = (*level)->partitions->oids[number];
		if ((*level)->partitions->is_leaf[number])
			return relid;
		level = &(*level)->below[number];
	}
}
