/*-------------------------------------------------------------------------
 *
 * total.h
 *	  The running totals of a shared row's counters.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_CONFLICT_TOTAL_H
#define RC_CONFLICT_TOTAL_H

#include "executor/tuptable.h"

#include "conflict/tracked.h"

/* Stands for one statement that a hub and its workers each run: see backfill.c. */
typedef struct RcJointWrite
{
	TimestampTz time; /* at which the hub ran it */
	int node_id;	  /* 0 on the hub */
	bool yields;	  /* on a worker, to the hub's own change of the row */
} RcJointWrite;

/* None of these changes a list or a total that it is given. */
extern bool rc_totals_cover(List *totals, const char *column);
extern bool rc_totals_have_base(List *totals, const char *column);
extern const char *rc_totals_value(List *totals, const char *column);
extern List *rc_totals_with_base(List *totals, const char *column, const char *value);
extern List *rc_totals_add_to_base(List *totals, const char *column, const char *value);
extern List *rc_totals_follow_write(List *totals, const RcTracked *tracked, TupleTableSlot *old, TupleTableSlot *new, const RcJointWrite *joint);
extern List *rc_totals_rebase(List *totals, List *counters, TupleTableSlot *row);
extern List *rc_totals_merge(List *ours, List *theirs, bool *disputed);
extern const char *rc_counter_value(TupleTableSlot *row, const char *column);

#endif /* RC_CONFLICT_TOTAL_H */
