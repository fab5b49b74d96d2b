/*-------------------------------------------------------------------------
 *
 * state.c
 *	  The layout of a row's state, which messages, notes and stored entries share.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "wire/state.h"

#define IS_AT_COMMIT 0x01
#define IS_MOVING	 0x02
#define MAY_BE_OLDER 0x01
#define WAS_UPDATED	 0x02
#define IS_BACKFILL	 0x04

/* A cell starts with its column's place, from 1, and a list of them ends with 0. */
static bool
put_column(StringInfo out, const char *name, const RcColumn *columns, int ncolumns)
{
	for (int i = 0; i < ncolumns; i++)
	{
		if (strcmp(columns[i].name, name) == 0)
		{
			rc_put_uint(out, i + 1);
			return true;
		}
	}
	return false;
}

static const char *
get_column(RcReader *in, const RcColumn *columns, int ncolumns)
{
	uint64 place = rc_get_bounded(in, ncolumns);

	return place > 0 ? columns[place - 1].name : NULL;
}

static void
put_sum(StringInfo out, const RcSum *sum)
{
	rc_put_uint(out, sum->changes);
	rc_put_name(out, sum->value);
}

/* This leaves room to count further changes. */
static int64
get_count(RcReader *in)
{
	return (int64) rc_get_bounded(in, PG_INT64_MAX / 2);
}

/* Read a time that can be stored and printed. */
TimestampTz
rc_get_time(RcReader *in)
{
	TimestampTz time = rc_get_int(in);

	if (!IS_VALID_TIMESTAMP(time))
		rc_wire_damaged("A row's state has a time that is out of range.");
	return time;
}

static RcSum
get_sum(RcReader *in)
{
	RcSum sum = {get_count(in)};
	int length;
	const char *digits = rc_get_bytes(in, &length);

	sum.value = pnstrdup(digits, length);
	if (length == 0 || strspn(sum.value, "-.0123456789NaInfity") != (size_t) length)
		rc_wire_damaged("A counter's total is not a number.");
	return sum;
}

static void
put_totals(StringInfo out, List *totals, const RcColumn *columns, int ncolumns)
{
	ListCell *cell;

	foreach(cell, totals)
	{
		const RcTotal *total = lfirst(cell);

		if (!put_column(out, total->column, columns, ncolumns))
			continue;
		rc_put_uint(out, total->writer);
		rc_put_int(out, total->since);
		put_sum(out, &total->added);
		put_sum(out, &total->removed);
	}
	rc_put_uint(out, 0);
}

static List *
get_totals(RcReader *in, const RcColumn *columns, int ncolumns)
{
	List *totals = NIL;
	const char *column;

	while ((column = get_column(in, columns, ncolumns)) != NULL)
	{
		RcTotal *total = palloc(sizeof(RcTotal));

		total->column = column;
		total->writer = rc_get_uint(in);
		total->since = rc_get_time(in);
		total->added = get_sum(in);
		total->removed = get_sum(in);
		totals = lappend(totals, total);
	}
	return totals;
}

/* Write all of a state that an entry has no columns for. */
void
rc_put_details(StringInfo out, const RcRowState *state, const RcColumn *columns, int ncolumns)
{
	ListCell *cell;

	rc_put_byte(out, (state->may_be_older ? MAY_BE_OLDER : 0) | (state->was_updated ? WAS_UPDATED : 0) | (state->is_backfill ? IS_BACKFILL : 0));
	rc_put_uint(out, state->birth_xid);
	put_totals(out, state->totals, columns, ncolumns);
	foreach(cell, state->stamps)
	{
		const RcStamp *stamp = lfirst(cell);

		if (!put_column(out, stamp->column, columns, ncolumns))
			continue;
		rc_put_int(out, stamp->time);
		rc_put_int(out, stamp->after);
		rc_put_byte(out, stamp->is_own);
	}
	rc_put_uint(out, 0);
}

/* Read what rc_put_details() wrote, into the current memory context. */
void
rc_get_details(RcReader *in, RcRowState *state, const RcColumn *columns, int ncolumns)
{
	uint8 flags = rc_get_byte(in);
	const char *column;

	state->may_be_older = (flags & MAY_BE_OLDER) != 0;
	state->was_updated = (flags & WAS_UPDATED) != 0;
	state->is_backfill = (flags & IS_BACKFILL) != 0;
	state->birth_xid = rc_get_uint(in);
	state->totals = get_totals(in, columns, ncolumns);
	while ((column = get_column(in, columns, ncolumns)) != NULL)
	{
		RcStamp *stamp = palloc(sizeof(RcStamp));

		stamp->column = column;
		stamp->time = rc_get_time(in);
		stamp->after = rc_get_time(in);
		stamp->is_own = rc_get_byte(in) != 0;
		state->stamps = lappend(state->stamps, stamp);
	}
}

/* Write a whole state. */
void
rc_put_state(StringInfo out, const RcRowState *state, const RcColumn *columns, int ncolumns)
{
	rc_put_int(out, state->version.time);
	appendBinaryStringInfoNT(out, (const char *) state->version.author.data, UUID_LEN);
	rc_put_uint(out, state->version.step);
	rc_put_byte(out, (state->at_commit ? IS_AT_COMMIT : 0) | (state->is_moving ? IS_MOVING : 0));
	rc_put_int(out, state->stored_at);
	put_totals(out, state->former_totals, columns, ncolumns);
	rc_put_details(out, state, columns, ncolumns);
}

/* Read what rc_put_state() wrote, into the current memory context. */
RcRowState *
rc_get_state(RcReader *in, const RcColumn *columns, int ncolumns)
{
	RcRowState *state = palloc0(sizeof(RcRowState));
	uint8 flags;

	state->version.time = rc_get_time(in);
	memcpy(state->version.author.data, rc_get_raw(in, UUID_LEN), UUID_LEN);
	state->version.step = get_count(in);
	flags = rc_get_byte(in);
	state->at_commit = (flags & IS_AT_COMMIT) != 0;
	state->is_moving = (flags & IS_MOVING) != 0;
	state->stored_at = rc_get_time(in);
	state->former_totals = get_totals(in, columns, ncolumns);
	rc_get_details(in, state, columns, ncolumns);
	return state;
}

/* A column's stamp, or NULL. */
RcStamp *
rc_stamp_find(List *stamps, const char *column)
{
	ListCell *cell;

	foreach(cell, stamps)
	{
		if (strcmp(((RcStamp *) lfirst(cell))->column, column) == 0)
			return lfirst(cell);
	}
	return NULL;
}

/* Put a stamp into the list, in place of its column's. */
List *
rc_stamps_put(List *stamps, RcStamp stamp)
{
	RcStamp *copy = palloc(sizeof(RcStamp));

	*copy = stamp;
	return lappend(list_delete_ptr(stamps, rc_stamp_find(stamps, stamp.column)), copy);
}
