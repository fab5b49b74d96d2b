/*-------------------------------------------------------------------------
 *
 * pairing.c
 *	  Pairing a source's rows with those that are here, in a table that has no key.
 *
 * Each side's rows are sorted by a digest of their values, and the two lists are merged,
 * so that equal rows pair off one to one. A row here is known by its address, and one of
 * the source by its place in the copy, which is the same on a second reading.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "conflict/key.h"
#include "subscribe/copy/pairing.h"

typedef struct Entry
{
	pg_uuid_t digest;
	pg_uuid_t address;
	int64 ordinal;
} Entry;

struct RcPairing
{
	Tuplesortstate *here;
	Tuplesortstate *sent;
	Tuplesortstate *missing; /* ordinals */
	int64 next_missing;
};

/* Return the address of leaf->found, packed so that uuid's order is the order of a scan. */
pg_uuid_t
rc_found_address(const RcLeaf *leaf)
{
	uint32 words[] = {
		pg_hton32(RelationGetRelid(leaf->rel)),
		pg_hton32(ItemPointerGetBlockNumber(&leaf->found->tts_tid)),
		pg_hton32(ItemPointerGetOffsetNumber(&leaf->found->tts_tid)),
		0,
	};
	pg_uuid_t address;

	memcpy(address.data, words, UUID_LEN);
	return address;
}

/* Begin an ascending sort of values of one type, in half of maintenance_work_mem. */
Tuplesortstate *
rc_sort_begin(Oid type)
{
	return tuplesort_begin_datum(type, lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr, InvalidOid, false,
								 maintenance_work_mem / 2, NULL, TUPLESORT_NONE);
}

/* Make a pairing that has no rows on either side yet. */
RcPairing *
rc_pairing_begin(void)
{
	RcPairing *pairing = palloc(sizeof(RcPairing));

	*pairing = (RcPairing){rc_sort_begin(BYTEAOID), rc_sort_begin(BYTEAOID), rc_sort_begin(INT8OID), -1};
	return pairing;
}

/* A container can store one value in several forms, so the text stands for it. */
static void
append_value(StringInfo bytes, Form_pg_attribute column, Datum value, bool isnull)
{
	Oid output;
	bool is_varlena;

	rc_put_byte(bytes, isnull);
	if (isnull)
		return;
	getTypeOutputInfo(column->atttypid, &output, &is_varlena);
	rc_put_name(bytes, OidOutputFunctionCall(output, value));
}

static void
add_entry(Tuplesortstate *sort, const StringInfoData *bytes, Entry entry)
{
	entry.digest = rc_digest(bytes);
	tuplesort_putdatum(sort, PointerGetDatum(cstring_to_text_with_len((char *) &entry, sizeof(entry))), false);
}

/* Add leaf->found to the rows that are here. */
void
rc_pairing_add_found(RcPairing *pairing, RcLeaf *leaf)
{
	const RcTarget *target = leaf->target;
	StringInfoData bytes;

	initStringInfo(&bytes);
	slot_getallattrs(leaf->found);
	for (int i = 0; i < target->table->ncolumns; i++)
	{
		int index = rc_leaf_attnum(leaf, target->columns[i].attnum) - 1;

		if (index >= 0)
			append_value(&bytes, TupleDescAttr(RelationGetDescr(leaf->rel), index), leaf->found->tts_values[index],
						 leaf->found->tts_isnull[index]);
	}
	add_entry(pairing->here, &bytes, (Entry){.address = rc_found_address(leaf)});
}

/* Add a row to those that the source has. "ordinal" is its place in the copy. */
void
rc_pairing_add_sent(RcPairing *pairing, RcTarget *target, const RcRow *row, int64 ordinal)
{
	StringInfoData bytes;

	initStringInfo(&bytes);
	for (int i = 0; i < target->table->ncolumns; i++)
	{
		int index = target->columns[i].attnum - 1;

		if (index >= 0)
			append_value(&bytes, TupleDescAttr(RelationGetDescr(target->rel), index), row->values[i], row->nulls[i]);
	}
	add_entry(pairing->sent, &bytes, (Entry){.ordinal = ordinal});
}

static bool
next_entry(Tuplesortstate *sort, Entry *entry)
{
	Datum value;
	bool isnull;

	if (!rc_tuplesort_next_datum(sort, &value, &isnull))
		return false;
	memcpy(entry, VARDATA_ANY(DatumGetPointer(value)), sizeof(Entry));
	pfree(DatumGetPointer(value));
	return true;
}

/*
 * Pair the two sides off, and count the rows left over. The address of each row here that has
 * a partner goes into "marks".
 */
RcUnpaired
rc_pairing_match(RcPairing *pairing, Tuplesortstate *marks)
{
	RcUnpaired unpaired = {0};
	Entry here;
	Entry sent;
	bool has_here;
	bool has_sent;

	tuplesort_performsort(pairing->here);
	tuplesort_performsort(pairing->sent);
	has_here = next_entry(pairing->here, &here);
	has_sent = next_entry(pairing->sent, &sent);
	while (has_here || has_sent)
	{
		int order = has_here && has_sent ? memcmp(&here.digest, &sent.digest, UUID_LEN) : has_sent - has_here;

		CHECK_FOR_INTERRUPTS();
		if (order == 0)
			tuplesort_putdatum(marks, UUIDPGetDatum(&here.address), false);
		else if (order > 0)
			tuplesort_putdatum(pairing->missing, Int64GetDatum(sent.ordinal), false);
		unpaired.here += order < 0;
		unpaired.sent += order > 0;

		if (order <= 0)
			has_here = next_entry(pairing->here, &here);
		if (order >= 0)
			has_sent = next_entry(pairing->sent, &sent);
	}
	tuplesort_end(pairing->here);
	tuplesort_end(pairing->sent);
	tuplesort_performsort(pairing->missing);
	return unpaired;
}

/* Was the source's row at that place left without a partner? Ask in rising order. */
bool
rc_pairing_is_missing(RcPairing *pairing, int64 ordinal)
{
	while (pairing->next_missing < ordinal)
	{
		Datum value;
		bool isnull;

		pairing->next_missing =
			rc_tuplesort_next_datum(pairing->missing, &value, &isnull) ? DatumGetInt64(value) : PG_INT64_MAX;
	}
	return pairing->next_missing == ordinal;
}

/* Release a pairing that has been matched. */
void
rc_pairing_end(RcPairing *pairing)
{
	tuplesort_end(pairing->missing);
}
