/*-------------------------------------------------------------------------
 *
 * deferred.c
 *	  Firing deferred triggers, at the end of the source's transaction.
 *
 * The server would fire a deferred trigger at the local commit, as whoever commits,
 * and refuses to defer one at all while we act as a table's owner. So leaf.c hides those
 * triggers from it, triggers.c queues their rows, and here they fire as immediate ones.
 *
 * The trigger that enforces a deferrable unique constraint normally sleeps on a
 * replica. We wake it, or such a table would take duplicates in silence.
 *
 * The triggers of the foreign keys that refer to a row sleep too.  We wake them here, when the
 * source has had its say about the row's dependents, if its key has not come back meanwhile.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_trigger.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "apply/deferred.h"
#include "apply/heap.h"
#include "apply/leaf.h"
#include "apply/open.h"
#include "apply/parents.h"
#include "apply/refusal.h"
#include "apply/subxact.h"
#include "apply/triggers.h"
#include "base/errors.h"

static void
fire_these(RcLeaf *leaf, TriggerDesc *triggers, RcDeferredEvent *event)
{
	TriggerDesc *immediate = leaf->info->ri_TrigDesc;
	bool has_new = ItemPointerIsValid(&event->new_tid);

	rc_heap_enter(leaf);
	if (has_new && !table_tuple_fetch_row_version(leaf->rel, &event->new_tid, SnapshotAny, leaf->found))
		elog(ERROR, "could not fetch a row for a deferred trigger");
	leaf->info->ri_TrigDesc = triggers;
	rc_triggers_fire(leaf, ItemPointerIsValid(&event->old_tid) ? &event->old_tid : NULL, has_new ? leaf->found : NULL,
					 event->recheck_unique ? RelationGetIndexList(leaf->rel) : NIL);
	leaf->info->ri_TrigDesc = immediate;
	rc_writer_next_command();
}

/* The leaf's actions for those foreign keys under which the old row has no successor. */
static TriggerDesc *
choose_actions(RcLeaf *leaf, RcDeferredEvent *event)
{
	TriggerDesc *actions = CopyTriggerDesc(leaf->action_triggers);
	bool is_update = ItemPointerIsValid(&event->new_tid);

	if (!table_tuple_fetch_row_version(leaf->rel, &event->old_tid, SnapshotAny, leaf->found))
		elog(ERROR, "could not fetch a row for a referential action");
	for (int i = 0; i < actions->numtriggers; i++)
	{
		Trigger *trigger = &actions->triggers[i];
		const RcForeignKey *key;
		List *value;

		if (trigger->tgenabled == TRIGGER_DISABLED || (TRIGGER_FOR_UPDATE(trigger->tgtype) != 0) != is_update)
			continue;
		key = rc_foreign_key_load(trigger->tgconstraint);
		value = rc_foreign_key_value(key, leaf->found, key->parent_columns);
		if (value == NIL || rc_parents_missing(key, list_make1(value), true) == NIL)
			trigger->tgenabled = TRIGGER_DISABLED;
	}
	return actions;
}

/* An action can reach a deferred trigger, which the server refuses to queue for us. That too is the row's doing. */
static void
blame_action(void *arg)
{
	if (geterrcode() == ERRCODE_INSUFFICIENT_PRIVILEGE)
		errcode(ERRCODE_FOREIGN_KEY_VIOLATION);
}

/* What an action writes is this node's own doing, so the triggers of those rows fire as for a session. */
static void
run_actions(RcLeaf *leaf, RcDeferredEvent *event)
{
	TriggerDesc *actions = choose_actions(leaf, event);
	ErrorContextCallback callback = {error_context_stack, blame_action, NULL};

	PG_TRY();
	{
		error_context_stack = &callback;
		SessionReplicationRole = SESSION_REPLICATION_ROLE_ORIGIN;
		fire_these(leaf, actions, event);
	}
	PG_FINALLY();
	{
		SessionReplicationRole = SESSION_REPLICATION_ROLE_REPLICA;
	}
	PG_END_TRY();
}

static bool
fire_event(RcWriter *writer, void *arg)
{
	RcDeferredEvent *event = arg;
	RcLeaf *leaf = rc_leaf_find(rc_target_open(writer, event->remote), event->leaf);

	if (event->acts && leaf->action_triggers != NULL)
		run_actions(leaf, event);
	if (event->fires)
		fire_these(leaf, leaf->deferred_triggers, event);
	return true;
}

/* Where each change can be parked, find all that are to blame. */
static void
try_event(RcWriter *writer, RcDeferredEvent *event)
{
	ErrorData *error;

	if (writer->mode != RC_WRITE_SUBXACT || writer->xact_kind == RC_XACT_BY_HAND)
	{
		(void) fire_event(writer, event);
		return;
	}
	error = rc_subxact_run(writer, fire_event, event);
	if (error != NULL && !rc_error_blames_row(error->sqlerrcode))
		ReThrowError(error);
	if (error != NULL)
		rc_refusal_add(writer, rc_refusal_of_change(&event->change), error->message);
}

/* Fire the deferred triggers of the rows that are queued, in the order of their writing: all, or those of one table. */
void
rc_triggers_fire_deferred(RcWriter *writer, const RcRemoteRel *only)
{
	MemoryContext scratch;
	MemoryContext caller;
	List *queued = writer->deferred;
	ListCell *cell;

	if (likely(queued == NIL))
		return;
	rc_heap_flush(writer);
	writer->deferred = NIL;
	scratch = AllocSetContextCreate(writer->context, "repcoord trigger", ALLOCSET_SMALL_SIZES);
	caller = MemoryContextSwitchTo(writer->context);
	foreach(cell, queued)
	{
		RcDeferredEvent *event = lfirst(cell);

		if (only != NULL && event->remote != only)
		{
			writer->deferred = lappend(writer->deferred, event);
			continue;
		}
		MemoryContextSwitchTo(scratch);
		try_event(writer, event);
		MemoryContextSwitchTo(writer->context);
		MemoryContextReset(scratch);
		pfree(event);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	list_free(queued);
	rc_refusals_raise(writer);
}

/* Forget the queued rows of a table that is being emptied. */
void
rc_triggers_forget_deferred(RcWriter *writer, const RcRemoteRel *remote)
{
	ListCell *cell;

	foreach(cell, writer->deferred)
	{
		if (((RcDeferredEvent *) lfirst(cell))->remote == remote)
			writer->deferred = foreach_delete_current(writer->deferred, cell);
	}
}
