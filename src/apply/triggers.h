/*-------------------------------------------------------------------------
 *
 * triggers.h
 *	  Firing the AFTER triggers of a replicated row, or queueing them for deferred.c.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_TRIGGERS_H
#define RC_APPLY_TRIGGERS_H

#include "apply/leaf.h"

/* A row whose deferred triggers have yet to fire. An insert has no old row, and a delete no new one. */
typedef struct RcDeferredEvent
{
	RcRemoteRel *remote;
	Oid leaf;
	ItemPointerData old_tid;
	ItemPointerData new_tid;
	bool recheck_unique;
	bool fires; /* the leaf's deferred triggers */
	bool acts;	/* its referential actions */
	RcChangeId change;
} RcDeferredEvent;

extern void rc_triggers_fire(RcLeaf *leaf, ItemPointer old_tid, TupleTableSlot *new_row, List *recheck);
extern void rc_triggers_after_row(RcLeaf *leaf, ItemPointer old_tid, TupleTableSlot *new_row,
								  bool recheck_unique, bool key_is_gone);

#endif /* RC_APPLY_TRIGGERS_H */
