/*-------------------------------------------------------------------------
 *
 * subxact.h
 *	  Running a piece of a writer's work so that it can be undone alone.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_SUBXACT_H
#define RC_APPLY_SUBXACT_H

#include "apply/writer.h"

/* Returns false to have its work undone. */
typedef bool (*RcSubxactWork)(RcWriter *writer, void *arg);

extern ErrorData *rc_subxact_run(RcWriter *writer, RcSubxactWork work, void *arg);

#endif /* RC_APPLY_SUBXACT_H */
