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
 * The values that leaf->found's counters get from an update of "old" to "row", and whether that
 * "changes" any.
 */
RcRow *
rc_increments_add(RcLeaf *leaf, const RcRow *old, const RcRow *row, bool *changes)
{
	RcTarget *target = leaf->target;
	RcRow *counts = rc_row_create(target->table->ncolumns);
	ListCell *cell;

	*changes = false;
	foreach(cell, target->counters)
	{
		int i = lfirst_int(cell);
		AttrNumber attnum = rc_leaf_attnum(leaf, target->columns[i].attnum);
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(leaf->rel), attnum - 1);
		const RcRow *after = row->given[i] ? row : old;
		Datum local = slot_getattr(leaf->found, attnum, &counts->nulls[i]);

		if (counts->nulls[i] || old->nulls[i] || after->nulls[i])
			ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("counter column \"%s\" is null", NameStr(column->attname)));
		counts->values[i] = add_in_column(column, local, old->values[i], after->values[i]);
		counts->given[i] = true;
		*changes |= !datum_image_eq(old->values[i], after->values[i], column->attbyval, column->attlen);
	}
	return counts;
}
