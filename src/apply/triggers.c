/*-------------------------------------------------------------------------
 *
 * triggers.c
 *	  Firing the AFTER triggers of a replicated row, or queueing them for deferred.c.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "commands/trigger.h"

#include "apply/triggers.h"

/*
 * Fire the AFTER ROW triggers that the leaf has enabled. An insert has no "old_tid", and a
 * delete no "new_row".
 */
void
rc_triggers_fire(RcLeaf *leaf, ItemPointer old_tid, TupleTableSlot *new_row, List *recheck)
{
	Assert(leaf->target->writer->role == leaf->rel->rd_rel->relowner);
	Assert(old_tid != NULL || new_row != NULL);

	AfterTriggerBeginQuery();
	if (old_tid == NULL)
		ExecARInsertTriggers(leaf->estate, leaf->info, new_row, recheck, NULL);
	else if (new_row == NULL)
		ExecARDeleteTriggers(leaf->estate, leaf->info, old_tid, NULL, NULL, false);
	else
		ExecARUpdateTriggers(leaf->estate, leaf->info, NULL, NULL, old_tid, NULL, new_row, recheck,
							 NULL, false);
	AfterTriggerEndQuery(leaf->estate);
}

/*
 * Fire a written row's immediate triggers, and queue it for the deferred ones.
 * "recheck_unique" says that a deferrable unique index saw a possible duplicate, and
 * "key_is_gone" that other rows may be left without the one that they refer to.
 */
void
rc_triggers_after_row(RcLeaf *leaf, ItemPointer old_tid, TupleTableSlot *new_row,
					  bool recheck_unique, bool key_is_gone)
{
	RcWriter *writer = leaf->target->writer;
	bool fires = leaf->defers_user_triggers || (recheck_unique && leaf->deferred_triggers != NULL);
	bool acts = key_is_gone && leaf->action_triggers != NULL;

	if (fires || acts)
	{
		MemoryContext caller = MemoryContextSwitchTo(writer->context);
		RcDeferredEvent *event = palloc0(sizeof(RcDeferredEvent));

		event->remote = leaf->target->remote;
		event->leaf = RelationGetRelid(leaf->rel);
		event->recheck_unique = recheck_unique;
		event->fires = fires;
		event->acts = acts;
		event->change = writer->change;
		if (old_tid != NULL)
			event->old_tid = *old_tid;
		if (new_row != NULL)
			event->new_tid = new_row->tts_tid;
		writer->deferred = lappend(writer->deferred, event);
		MemoryContextSwitchTo(caller);
	}

	if (leaf->info->ri_TrigDesc != NULL)
		rc_triggers_fire(leaf, old_tid, new_row, NIL);
}
