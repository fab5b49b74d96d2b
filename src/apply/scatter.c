/*-------------------------------------------------------------------------
 *
 * scatter.c
 *	  Postponing the index entries of new rows whose keys are scattered.
 *
 * Where an index begins with a tenant or a random id, each row goes to another page, and most of
 * its time is spent waiting for memory. So the entries of many batches are gathered, and the B-tree
 * gets them in the order of its first column. That order only has to bring neighbours together, and
 * so needs no operator. Until then the rows count as batched: see heap.c.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "catalog/index.h"
#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "apply/scatter.h"
#include "apply/writer.h"

/* How many of a batch's rows are needed to tell, and how many are looked at. */
#define MIN_SAMPLE 16
#define MAX_SAMPLE 64

/* Of the keys' bits, from the highest that varies. */
#define SORTED_BITS 32

#define MAX_COLUMNS 16

typedef struct Entry
{
	uint64 key;
	ItemPointerData tid;
	uint16 nulls; /* a bit for each column */
	Datum values[FLEXIBLE_ARRAY_MEMBER];
} Entry;

/* What one index is still to get. */
typedef struct RcPostponed
{
	Form_pg_attribute first_column; /* NULL if it gets its entries at once */
	Size entry_size;
	int count;
	StringInfoData entries;
} RcPostponed;

static uint64
key_of(Form_pg_attribute column, Datum value, bool is_null)
{
	uint64 prefix;

	if (is_null || column->attbyval)
		return is_null ? 0 : column->attlen <= (int) sizeof(uint32) ? DatumGetUInt32(value)
																	: (uint64) value;
	memcpy(&prefix, DatumGetPointer(value), sizeof(prefix));
	return pg_ntoh64(prefix);
}

/* The first column of one of the leaf's indexes, if that is one which can wait, and the batch is scattered over it. */
static Form_pg_attribute
scattered_column(const RcLeaf *leaf, int number)
{
	const IndexInfo *info = leaf->info->ri_IndexRelationInfo[number];
	Relation index = leaf->info->ri_IndexRelationDescs[number];
	AttrNumber attnum = info->ii_IndexAttrNumbers[0];
	Form_pg_attribute column = attnum > 0 ? TupleDescAttr(RelationGetDescr(leaf->rel), attnum - 1) : NULL;
	int sample = Min(leaf->batch_size, MAX_SAMPLE);
	uint64 previous = 0;
	int falls = 0;

	if (column == NULL || !(column->attbyval || column->atttypid == UUIDOID) || index->rd_rel->relam != BTREE_AM_OID ||
		info->ii_NumIndexAttrs > MAX_COLUMNS || !info->ii_ReadyForInserts || info->ii_Predicate != NIL || info->ii_ExclusionOps != NULL)
		return NULL;
	for (int i = 0; i < sample; i++)
	{
		bool is_null;
		Datum value = slot_getattr(leaf->batch[i], attnum, &is_null);
		uint64 key = key_of(column, value, is_null);

		falls += key < previous;
		previous = key;
	}
	return falls > sample / 4 ? column : NULL;
}

/* Choose the indexes that are to wait. Returns NULL if there are none. */
static RcPostponed *
begin_postponing(const RcLeaf *leaf)
{
	RcPostponed *indexes = NULL;

	for (int i = 0; i < leaf->info->ri_NumIndices; i++)
	{
		Form_pg_attribute column = scattered_column(leaf, i);
		MemoryContext caller;

		if (column == NULL)
			continue;
		caller = MemoryContextSwitchTo(leaf->target->writer->postponed_context);
		if (indexes == NULL)
			indexes = palloc0(sizeof(RcPostponed) * leaf->info->ri_NumIndices);
		indexes[i].first_column = column;
		indexes[i].entry_size = offsetof(Entry, values) + sizeof(Datum) * leaf->info->ri_IndexRelationInfo[i]->ii_NumIndexAttrs;
		initStringInfo(&indexes[i].entries);
		MemoryContextSwitchTo(caller);
	}
	return indexes;
}

static void
add_entry(RcLeaf *leaf, int number, TupleTableSlot *row)
{
	RcPostponed *index = &leaf->postponed[number];
	TupleDesc desc = RelationGetDescr(leaf->info->ri_IndexRelationDescs[number]);
	bool nulls[MAX_COLUMNS];
	MemoryContext caller;
	Entry *entry;

	enlargeStringInfo(&index->entries, (int) index->entry_size);
	entry = (Entry *) (index->entries.data + index->entries.len);
	index->count++;
	index->entries.len += (int) index->entry_size;
	entry->tid = row->tts_tid;
	entry->nulls = 0;
	GetPerTupleExprContext(leaf->estate)->ecxt_scantuple = row;
	FormIndexDatum(leaf->info->ri_IndexRelationInfo[number], row, leaf->estate, entry->values, nulls);
	entry->key = key_of(index->first_column, entry->values[0], nulls[0]);

	caller = MemoryContextSwitchTo(leaf->target->writer->postponed_context);
	for (int i = 0; i < desc->natts; i++)
	{
		if (nulls[i])
			entry->nulls |= 1 << i;
		else if (!TupleDescAttr(desc, i)->attbyval)
			entry->values[i] = datumCopy(entry->values[i], false, TupleDescAttr(desc, i)->attlen);
	}
	MemoryContextSwitchTo(caller);
}

/* Index a batch that the heap has, with some of its entries postponed. Returns false, having done nothing, if that would not pay. */
bool
rc_scatter_take_batch(RcLeaf *leaf)
{
	ResultRelInfo one;

	/* A deferrable key has each row's checks queued together. */
	if (leaf->postponed == NULL && leaf->batch_size >= MIN_SAMPLE && leaf->deferred_triggers == NULL)
		leaf->postponed = begin_postponing(leaf);
	if (leaf->postponed == NULL)
		return false;

	one = *leaf->info;
	one.ri_NumIndices = 1;
	for (int index = 0; index < leaf->info->ri_NumIndices; index++, one.ri_IndexRelationDescs++, one.ri_IndexRelationInfo++)
	{
		for (int i = 0; i < leaf->batch_size; i++)
		{
			if (leaf->postponed[index].first_column != NULL)
				add_entry(leaf, index, leaf->batch[i]);
			else
				(void) rc_insert_index_tuples(&one, leaf->batch[i], leaf->estate, false, RC_INDEX_WORK_ALL);
			ResetPerTupleExprContext(leaf->estate);
		}
	}
	return true;
}

static Entry *
entry_at(const RcPostponed *index, char *entries, int position)
{
	return (Entry *) (entries + position * index->entry_size);
}

/* Copy the entries in the order of one byte of their keys. Those that have the same keep their order. */
static void
sort_by_byte(const RcPostponed *index, int shift, char *from, char *to)
{
	int next[UCHAR_MAX + 2] = {0};

	for (int i = 0; i < index->count; i++)
		next[(uint8) (entry_at(index, from, i)->key >> shift) + 1]++;
	for (int value = 1; value <= UCHAR_MAX; value++)
		next[value] += next[value - 1];
	for (int i = 0; i < index->count; i++)
	{
		const Entry *entry = entry_at(index, from, i);

		memcpy(entry_at(index, to, next[(uint8) (entry->key >> shift)]++), entry, index->entry_size);
	}
}

/* A sort of pointers would leave the entries to be fetched at random, which costs as much as it saves. */
static char *
sort_entries(const RcPostponed *index, char *spare)
{
	char *entries = index->entries.data;
	uint64 varying = 0;

	for (int i = 1; i < index->count; i++)
		varying |= entry_at(index, entries, i)->key ^ entry_at(index, entries, 0)->key;
	for (int shift = Max(pg_leftmost_one_pos64(varying | 1) + 1 - SORTED_BITS, 0); shift < 64 && varying >> shift != 0; shift += CHAR_BIT)
	{
		char *sorted = spare;

		sort_by_byte(index, shift, entries, sorted);
		spare = entries;
		entries = sorted;
	}
	return entries;
}

static void
insert_entries(RcLeaf *leaf, int number)
{
	const RcPostponed *index = &leaf->postponed[number];
	IndexInfo *info = leaf->info->ri_IndexRelationInfo[number];
	char *spare = MemoryContextAlloc(leaf->target->writer->postponed_context, index->entries.len);
	char *entries = sort_entries(index, spare);

	for (int i = 0; i < index->count; i++)
	{
		Entry *entry = entry_at(index, entries, i);
		bool nulls[MAX_COLUMNS];

		CHECK_FOR_INTERRUPTS();
		for (int column = 0; column < info->ii_NumIndexAttrs; column++)
			nulls[column] = entry->nulls >> column & 1;
		(void) index_insert(leaf->info->ri_IndexRelationDescs[number], entry->values, nulls, &entry->tid, leaf->rel,
							info->ii_Unique ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO, false, info);
		ResetPerTupleExprContext(leaf->estate);
	}
	pfree(spare);
}

/* Give the leaf's indexes what has been postponed. The caller resets the writer's context for that. */
void
rc_scatter_finish(RcLeaf *leaf)
{
	for (int i = 0; leaf->postponed != NULL && i < leaf->info->ri_NumIndices; i++)
	{
		if (leaf->postponed[i].first_column != NULL)
			insert_entries(leaf, i);
	}
	leaf->postponed = NULL;
}
