/*-------------------------------------------------------------------------
 *
 * total.c
 *	  The running totals of a shared row's counters.
 *
 * A counter has a total for each writer, which only that writer changes.  Of two versions of a
 * total, the one with more changes is the later, so merging can be repeated, and done in any
 * order.  A delete notes how far it has seen each total.  The counter is the sum of what has been
 * added past that.
 *
 * A writer is a database in one run of its server.  So a node that was restored starts a new total,
 * and cannot overwrite the increments that it has lost.  It does so too when the table's entries start anew.
 *
 * The value that a row had before it had totals is its base: a total that nobody owns.  Each node
 * takes its own for the right one, since increments that came with no totals are added to it on
 * every node.  Where a copy finds two, the greater counts as a later version.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/names.h"
#include "conflict/total.h"
#include "node/runs.h"

#define BASE_WRITER 0

static const RcSum nothing = {0, "0"};

static Datum
parse(const char *value)
{
	return DirectFunctionCall3(numeric_in, CStringGetDatum(value), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
}

static const char *
calculate(PGFunction operation, const char *left, const char *right)
{
	return DatumGetCString(DirectFunctionCall1(numeric_out, DirectFunctionCall2(operation, parse(left), parse(right))));
}

static int
compare(const char *left, const char *right)
{
	return DatumGetInt32(DirectFunctionCall2(numeric_cmp, parse(left), parse(right)));
}

/* A counter's value in a row, as text. */
const char *
rc_counter_value(TupleTableSlot *row, const char *column)
{
	Form_pg_attribute attribute = rc_attribute_named(row->tts_tupleDescriptor, column);
	bool isnull;
	Datum value = slot_getattr(row, attribute->attnum, &isnull);
	Oid output;
	bool is_varlena;

	if (isnull)
		return nothing.value;
	getTypeOutputInfo(attribute->atttypid, &output, &is_varlena);
	return OidOutputFunctionCall(output, value);
}

static RcTotal *
find_total(List *totals, const char *column, uint64 writer)
{
	ListCell *cell;

	foreach(cell, totals)
	{
		RcTotal *total = lfirst(cell);

		if (total->writer == writer && strcmp(total->column, column) == 0)
			return total;
	}
	return NULL;
}

/* Put a total into a list of our own, in place of that writer's. */
static List *
put_total(List *totals, RcTotal total)
{
	RcTotal *copy = palloc(sizeof(RcTotal));

	*copy = total;
	return lappend(list_delete_ptr(totals, find_total(totals, total.column, total.writer)), copy);
}

/* Is there any total for that column? */
bool
rc_totals_cover(List *totals, const char *column)
{
	ListCell *cell;

	foreach(cell, totals)
	{
		if (strcmp(((RcTotal *) lfirst(cell))->column, column) == 0)
			return true;
	}
	return false;
}

/* Did that column have a value before it had totals? */
bool
rc_totals_have_base(List *totals, const char *column)
{
	return find_total(totals, column, BASE_WRITER) != NULL;
}

static bool
is_spent(const RcTotal *total)
{
	return total->removed.changes >= (total->writer == BASE_WRITER ? 1 : total->added.changes);
}

/* What a column's totals come to. */
const char *
rc_totals_value(List *totals, const char *column)
{
	Datum sum = parse(nothing.value);
	ListCell *cell;

	foreach(cell, totals)
	{
		const RcTotal *total = lfirst(cell);

		if (strcmp(total->column, column) != 0 || is_spent(total))
			continue;
		sum = DirectFunctionCall2(numeric_add, sum, parse(total->added.value));
		if (total->removed.changes > 0)
			sum = DirectFunctionCall2(numeric_sub, sum, parse(total->removed.value));
	}
	return DatumGetCString(DirectFunctionCall1(numeric_out, sum));
}

/* Give a column that has no totals its base. */
List *
rc_totals_with_base(List *totals, const char *column, const char *value)
{
	return put_total(list_copy(totals), (RcTotal){column, BASE_WRITER, 0, {1, value}, nothing});
}

/* Bring a column's totals to that value by way of its base. */
List *
rc_totals_add_to_base(List *totals, const char *column, const char *value)
{
	const RcTotal *base = find_total(totals, column, BASE_WRITER);
	const char *difference = calculate(numeric_sub, value, rc_totals_value(totals, column));

	return rc_totals_with_base(
		totals, column, base != NULL && !is_spent(base) ? calculate(numeric_add, base->added.value, difference) : difference);
}

static List *
remove_all(List *totals)
{
	List *removed = NIL;
	ListCell *cell;

	foreach(cell, totals)
	{
		RcTotal total = *(RcTotal *) lfirst(cell);

		total.removed = total.added;
		removed = put_total(removed, total);
	}
	return removed;
}

/* A statement that several nodes run is a writer of its own, so that it counts once. The highest node's sum is the latest. */
static List *
add_own(List *totals, const RcTracked *tracked, const char *column, const char *value, const RcJointWrite *joint)
{
	pg_uuid_t run = rc_run_id();
	uint64 writer = (joint != NULL ? (uint64) joint->time << 1 : hash_bytes_extended(run.data, UUID_LEN, (uint64) tracked->since + MyDatabaseId)) | 1;
	const char *difference = calculate(numeric_sub, value, rc_totals_value(totals, column));
	const RcTotal *own = find_total(totals, column, writer);
	RcTotal total = own != NULL ? *own : (RcTotal){column, writer, joint != NULL ? joint->time : GetCurrentTimestamp(), nothing, nothing};

	if (rc_totals_cover(totals, column) && compare(difference, nothing.value) == 0)
		return totals;
	total.added = (RcSum){total.added.changes + 1 + (joint != NULL ? joint->node_id : 0), calculate(numeric_add, total.added.value, difference)};
	return put_total(totals, total);
}

/*
 * A row that this transaction has written and that still has no totals is one whose trigger has
 * yet to fire. No other node has that value, so none may keep its own.
 */
static List *
take_base(List *totals, const char *column, TupleTableSlot *old)
{
	RcTotal base = {column, BASE_WRITER, 0, {1, rc_counter_value(old, column)}, nothing};
	bool isnull;

	if (TTS_IS_BUFFERTUPLE(old) &&
		TransactionIdIsCurrentTransactionId(DatumGetTransactionId(slot_getsysattr(old, MinTransactionIdAttributeNumber, &isnull))))
		base.added.changes++;
	return put_total(totals, base);
}

/* The totals of a key after this node has written it. An insert has no old row, and a delete no new one. */
List *
rc_totals_follow_write(List *totals, const RcTracked *tracked, TupleTableSlot *old, TupleTableSlot *new, const RcJointWrite *joint)
{
	List *counters = tracked->counters;
	List *result = NIL;
	ListCell *cell;

	foreach(cell, totals)
	{
		if (rc_name_listed(counters, ((RcTotal *) lfirst(cell))->column))
			result = lappend(result, lfirst(cell));
	}
	foreach(cell, old != NULL ? counters : NIL)
	{
		if (!rc_totals_cover(result, lfirst(cell)))
			result = take_base(result, lfirst(cell), old);
	}
	if (old == NULL || new == NULL)
		result = remove_all(result);
	foreach(cell, new != NULL ? counters : NIL)
		result = add_own(result, tracked, lfirst(cell), rc_counter_value(new, lfirst(cell)), joint);
	return result;
}

/* The totals of a row whose values count increments that others have in their bases. Ours are later than those. */
List *
rc_totals_rebase(List *totals, List *counters, TupleTableSlot *row)
{
	ListCell *cell;

	foreach(cell, counters)
	{
		const RcTotal *former = find_total(totals, lfirst(cell), BASE_WRITER);

		totals = rc_totals_add_to_base(totals, lfirst(cell), rc_counter_value(row, lfirst(cell)));
		find_total(totals, lfirst(cell), BASE_WRITER)->added.changes += former != NULL ? former->added.changes : 1;
	}
	return totals;
}

static RcSum
later_sum(RcSum ours, RcSum theirs)
{
	return theirs.changes > ours.changes ? theirs : ours;
}

static RcSum
settle_base(RcSum ours, RcSum theirs, bool *disputed)
{
	int order = ours.changes == theirs.changes ? compare(ours.value, theirs.value) : 0;

	if (order == 0 || (ours.changes == 1 && disputed == NULL))
		return later_sum(ours, theirs);
	if (disputed != NULL)
		*disputed = true;
	return (RcSum){Max(ours.changes, 2), order > 0 ? ours.value : theirs.value};
}

/*
 * Merge a peer's totals into ours. Returns the very list "ours" if they bring nothing new. A copy
 * passes "disputed", which is set if the two had different bases.
 */
List *
rc_totals_merge(List *ours, List *theirs, bool *disputed)
{
	List *merged = list_copy(ours);
	bool changed = false;
	ListCell *cell;

	foreach(cell, theirs)
	{
		RcTotal total = *(RcTotal *) lfirst(cell);
		const RcTotal *known = find_total(merged, total.column, total.writer);

		if (known != NULL && known->since > total.since)
			continue;
		if (known != NULL && known->since == total.since)
		{
			total.added = total.writer == BASE_WRITER ? settle_base(known->added, total.added, disputed)
													  : later_sum(known->added, total.added);
			total.removed = later_sum(known->removed, total.removed);
			if (total.added.changes == known->added.changes && total.added.value == known->added.value &&
				total.removed.changes == known->removed.changes)
				continue;
		}
		merged = put_total(merged, total);
		changed = true;
	}
	return changed ? merged : ours;
}
