/*-------------------------------------------------------------------------
 *
 * cleared.h
 *	  What has been truncated, dropped or detached of a table whose policy compares times.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_CONFLICT_CLEARED_H
#define RC_CONFLICT_CLEARED_H

#include "nodes/execnodes.h"

#include "conflict/tracked.h"

/* Every key that meets the condition was deleted, with this version. */
typedef struct RcCleared
{
	const char *condition; /* NULL for the whole table */
	RcRowState state;
	ExprState *test;
} RcCleared;

extern List *rc_cleared_load(const RcTracked *tracked);
extern void rc_cleared_add(const RcTracked *tracked, const char *condition, const RcRowState *state);
extern bool rc_cleared_covers(RcCleared *cleared, Relation rel, EState *estate, TupleTableSlot *row);

#endif /* RC_CONFLICT_CLEARED_H */
