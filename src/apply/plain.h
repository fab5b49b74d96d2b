/*-------------------------------------------------------------------------
 *
 * plain.h
 *	  A change meets the row that has its key, or none, and the table's policy decides.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_PLAIN_H
#define RC_APPLY_PLAIN_H

#include "apply/modify.h"

/* A decoded change. An insert is its own key, and a delete has no row. */
typedef struct RcArrival
{
	RcTarget *target;
	RcAttempt *attempt;
	RcMessageType type;
	const RcRow *key;
	const RcRow *old; /* the whole row before, if the source sends that */
	const RcRow *row;
	const RcRowState *state; /* with this table's names, or NULL */
	bool counts_change;		 /* attempt->counts differ from the row that is here */
} RcArrival;

/* Is it an update of a collected row, whose stamps say what it has changed? */
static inline bool
rc_arrival_is_edit(const RcArrival *change)
{
	return change->state != NULL && change->state->stamps != NIL;
}

extern bool rc_plain_is_whole(const RcArrival *change);
extern RcConflictKind rc_plain_kind(const RcArrival *change);
extern RcLeaf *rc_plain_find(const RcArrival *change);
extern void rc_plain_count(RcArrival *change, RcLeaf *leaf);
extern RcOutcome rc_plain_write(const RcArrival *change, RcLeaf *leaf);
extern RcOutcome rc_plain_write_counts(const RcArrival *change, RcLeaf *leaf);
extern RcOutcome rc_plain_overwrite(const RcArrival *change, RcLeaf *leaf);
extern RcOutcome rc_plain_decide(const RcArrival *change, RcLeaf *leaf, RcOrder order);
extern RcOutcome rc_plain_meet_row(RcArrival *change, RcLeaf *leaf);
extern RcOutcome rc_plain_meet_no_row(const RcArrival *change, RcOrder order);
extern RcOutcome rc_plain_park(const RcArrival *change, RcConflictKind kind, const char *reason);
extern RcOutcome rc_plain_try(RcArrival *change);

#endif /* RC_APPLY_PLAIN_H */
