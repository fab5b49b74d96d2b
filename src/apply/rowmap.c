/*-------------------------------------------------------------------------
 *
 * rowmap.c
 *	  Where a leaf's rows are, by a hash of their values.
 *
 * It stands in for an index during one local transaction. It gives only hints: the caller
 * checks each row, and scans the table if none fits. Equal rows are common in a table with
 * no key, which an open-addressed table would not bear, so this one chains.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "apply/rowmap.h"

#define FIRST_CAPACITY 1024

/* Links count from 1, so that zeroed memory is an empty chain. */
typedef struct Entry
{
	uint32 hash;
	uint32 next;
	ItemPointerData tid; /* invalid once the row is gone */
} Entry;

struct RcRowMap
{
	Size max_bytes;
	uint32 capacity; /* a power of two, of entries and of buckets */
	uint32 count;
	Entry *entries;
	uint32 *buckets;
};

/* Make an empty map in the current memory context, which will not grow past "max_bytes". */
RcRowMap *
rc_row_map_create(Size max_bytes)
{
	RcRowMap *map = palloc(sizeof(RcRowMap));

	*map = (RcRowMap){Min(max_bytes, MaxAllocSize), FIRST_CAPACITY, 0, palloc(sizeof(Entry) * FIRST_CAPACITY),
					  palloc0(sizeof(uint32) * FIRST_CAPACITY)};
	return map;
}

static void
link_entry(RcRowMap *map, uint32 index)
{
	uint32 *bucket = &map->buckets[map->entries[index].hash & (map->capacity - 1)];

	map->entries[index].next = *bucket;
	*bucket = index + 1;
}

static bool
grow(RcRowMap *map)
{
	Size capacity = (Size) map->capacity * 2;

	if (capacity * (sizeof(Entry) + sizeof(uint32)) > map->max_bytes)
		return false;

	map->capacity = capacity;
	map->entries = repalloc(map->entries, sizeof(Entry) * capacity);
	map->buckets = repalloc(map->buckets, sizeof(uint32) * capacity);
	memset(map->buckets, 0, sizeof(uint32) * capacity);
	for (uint32 i = 0; i < map->count; i++)
	{
		if (ItemPointerIsValid(&map->entries[i].tid))
			link_entry(map, i);
	}
	return true;
}

/* Add a row's address under its hash. Returns false if the map is full. */
bool
rc_row_map_add(RcRowMap *map, uint32 hash, ItemPointer tid)
{
	if (map->count == map->capacity && !grow(map))
		return false;
	map->entries[map->count] = (Entry){hash, 0, *tid};
	link_entry(map, map->count++);
	return true;
}

/*
 * Offer "test" each address with that hash, and return whether it found the row sought. Rows
 * that are gone are dropped on the way.
 */
bool
rc_row_map_find(RcRowMap *map, uint32 hash, RcRowTest test, void *arg)
{
	uint32 *link = &map->buckets[hash & (map->capacity - 1)];

	while (*link != 0)
	{
		Entry *entry = &map->entries[*link - 1];
		RcRowVerdict verdict = entry->hash == hash ? test(arg, &entry->tid) : RC_ROW_OTHER;

		if (verdict == RC_ROW_SOUGHT)
			return true;
		if (verdict == RC_ROW_GONE)
		{
			ItemPointerSetInvalid(&entry->tid);
			*link = entry->next;
		}
		else
			link = &entry->next;
	}
	return false;
}
