/*-------------------------------------------------------------------------
 *
 * pushdown.h
 *	  The conditions of a query that can be tested on a file's bounds.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_PUSHDOWN_H
#define RC_MIRROR_PUSHDOWN_H

#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"

#include "mirror/file.h"
#include "mirror/types.h"

/* What a live view's attribute is read from. */
typedef struct RcLiveColumn
{
	const RcField *field; /* NULL if the query does not use it */
	RcConverter converter;
} RcLiveColumn;

extern List *rc_pushdown_plan(RelOptInfo *rel, List *clauses, List **values);
extern const RcPruner *rc_pushdown_start(List *planned, List *values, ExprContext *econtext, RcLiveColumn *columns);

#endif /* RC_MIRROR_PUSHDOWN_H */
