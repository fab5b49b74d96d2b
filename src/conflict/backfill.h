/*-------------------------------------------------------------------------
 *
 * backfill.h
 *	  A statement that a hub and its workers each run, on a table that workers write.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_CONFLICT_BACKFILL_H
#define RC_CONFLICT_BACKFILL_H

#include "conflict/total.h"
#include "conflict/tracked.h"

/* Which of a worker's transactions its hub had had, by their commit times.  Zeroed, it says none. */
typedef struct RcHad
{
	RcSeen seen;	   /* all that the worker had stored by then */
	TimestampTz until; /* all that had committed by then */
	TimestampTz *later;
	int nlater; /* in order */
} RcHad;

typedef struct RcBackfill
{
	Oid relid;
	RcJointWrite joint;
	RcHad had;	/* on a worker */
	bool fills; /* new columns with their defaults, whatever a row's other values are */
} RcBackfill;

extern void rc_backfill_set(const RcBackfill *backfill);
extern const RcJointWrite *rc_backfill_joint(const RcTracked *tracked);
extern void rc_backfill_edit(RcTracked *tracked, Relation leaf, TupleTableSlot *old, TupleTableSlot *new);
extern void rc_backfill_send_deletes(Snapshot snapshot);

#endif /* RC_CONFLICT_BACKFILL_H */
