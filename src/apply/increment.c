/*-------------------------------------------------------------------------
 *
 * increment.c
 *	  Counter columns, whose concurrent increments add up.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "apply/increment.h"
#include "apply/target.h"
#include "base/names.h"

/* List in target->counters the source's columns that are counters here. */
void
rc_increments_prepare(RcTarget *target)
{
	for (int i = 0; target->policies->counters != NIL && i < target->table->ncolumns; i++)
	{
		if (target->columns[i].attnum != 0 &&
			rc_name_listed(target->policies->counters, target->table->columns[i].name))
			target->counters = lappend_int(target->counters, i);
	}
}

/* local + (after - before), in an order that overflows only if the result does. */
static Datum
add_difference(Oid type, Datum local, Datum before, Datum after)
{
	static const struct
	{
		Oid type;
		PGFunction widen;
		PGFunction narrow;
	} integers[] = {
		{INT2OID, int2_numeric, numeric_int2},
		{INT4OID, int4_numeric, numeric_int4},
		{INT8OID, int8_numeric, numeric_int8},
	};

	for (size_t i = 0; i < lengthof(integers); i++)
	{
		if (integers[i].type == type)
			return DirectFunctionCall1(integers[i].narrow,
									   add_difference(NUMERICOID,
													  DirectFunctionCall1(integers[i].widen, local),
													  DirectFunctionCall1(integers[i].widen, before),
													  DirectFunctionCall1(integers[i].widen, after)));
	}
	if (type != NUMERICOID)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("a counter column must be of an integer type or numeric"));
	return DirectFunctionCall2(numeric_add, local, DirectFunctionCall2(numeric_sub, after, before));
}

/* Values that each fit a column's precision and domain can have a sum that does not. */
static Datum
add_in_column(Form_pg_attribute column, Datum local, Datum before, Datum after)
{
	int32 typmod = column->atttypmod;
	Oid type = getBaseTypeAndTypmod(column->atttypid, &typmod);
	Datum sum = add_difference(type, local, before, after);

	if (type == NUMERICOID)
		sum = DirectFunctionCall2(numeric, sum, Int32GetDatum(typmod));
	if (type != column->atttypid)
		domain_check(sum, false, column->atttypid, NULL, NULL);
	return sum;
}

/*
 * Make the row to write over leaf->found for an update from "old" to "row": its increments,
 * and with "others" its other values. Returns NULL if that is nothing.
 */
RcRow *
rc_increments_merge(RcLeaf *leaf, const RcRow *old, const RcRow *row, bool others)
{
	RcTarget *target = leaf->target;
	int ncolumns = target->table->ncolumns;
	RcRow *merged = rc_row_create(ncolumns);
	bool any = others;
	ListCell *cell;

	memcpy(merged->values, row->values, sizeof(Datum) * ncolumns);
	memcpy(merged->nulls, row->nulls, sizeof(bool) * ncolumns);
	if (others)
		memcpy(merged->given, row->given, sizeof(bool) * ncolumns);

	foreach(cell, target->counters)
	{
		int i = lfirst_int(cell);
		AttrNumber attnum = rc_leaf_attnum(leaf, target->columns[i].attnum);
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(leaf->rel), attnum - 1);
		const RcRow *after = row->given[i] ? row : old;
		bool isnull;
		Datum local = slot_getattr(leaf->found, attnum, &isnull);

		if (isnull || old->nulls[i] || after->nulls[i])
			ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					errmsg("counter column \"%s\" is null", NameStr(column->attname)));

		merged->values[i] = add_in_column(column, local, old->values[i], after->values[i]);
		merged->given[i] = !datum_image_eq(old->values[i], after->values[i], column->attbyval,
										   column->attlen);
		any |= merged->given[i];
	}
	return any ? merged : NULL;
}

/*
 * Set the counters in "kept", a resolver's row, to their merged values. A resolver does not
 * see the old row, so its own cannot be right.
 */
void
rc_increments_impose(RcLeaf *leaf, const RcRow *old, const RcRow *row, RcRow *kept)
{
	const RcRow *merged = rc_increments_merge(leaf, old, row, true);
	ListCell *cell;

	foreach(cell, leaf->target->counters)
	{
		int i = lfirst_int(cell);

		kept->values[i] = merged->values[i];
		kept->nulls[i] = false;
		kept->given[i] = true;
	}
}
