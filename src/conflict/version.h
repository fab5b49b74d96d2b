/*-------------------------------------------------------------------------
 *
 * version.h
 *	  The versions of rows, on tables whose policy compares times.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_CONFLICT_VERSION_H
#define RC_CONFLICT_VERSION_H

#include "catalog/note.h"
#include "conflict/entry.h"
#include "conflict/total.h"

/* A write of this node's own.  An insert has no old row, and a delete no new one. */
typedef struct RcLocalWrite
{
	Relation rel; /* in whose layout the rows are announced */
	TupleTableSlot *old;
	TupleTableSlot *new;
	TupleTableSlot *announced_old; /* if that is to differ from "old" */
	CommandId command;			   /* in which it was made, or InvalidCommandId for just now */
	TimestampTz floor;			   /* its version must be later than this too */
	TimestampTz time;			   /* if it stands for a worker's late change; otherwise 0, for now */
	const RcJointWrite *joint;	   /* if other nodes make it too */
	List *totals;				   /* of a late change, which its worker may still have */
} RcLocalWrite;

extern RcVersion rc_version_of_row(const RcTracked *tracked, const RcEntry *entry, TupleTableSlot *row);
extern RcVersion rc_version_estimate(const RcTracked *tracked, TupleTableSlot *row);
extern RcRowState rc_version_next(const RcTracked *tracked, TimestampTz floor);
extern TimestampTz rc_version_floor(const RcTracked *tracked);
extern void rc_version_local_write(RcTracked *tracked, const RcLocalWrite *write);
extern RcNote rc_version_note(const RcTracked *tracked, Relation rel, TupleTableSlot *old, TupleTableSlot *new, const RcRowState *state, RcNoteReach reach,
							  bool leaves);
extern void rc_version_announce(const RcTracked *tracked, Relation rel, TupleTableSlot *old, TupleTableSlot *new, const RcRowState *state);

#endif /* RC_CONFLICT_VERSION_H */
