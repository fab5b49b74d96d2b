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
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "apply/deferred.h"
#include "apply/heap.h"
#include "apply/leaf.h"
#include "apply/open.h"
#include "apply/triggers.h"

static void
fire_event(RcWriter *writer, RcDeferredEvent *event)
{
	RcLeaf *leaf = rc_leaf_find(rc_target_open(writer, event->remote), event->leaf);
	TriggerDesc *immediate = leaf->info->ri_TrigDesc;
	bool has_new = ItemPointerIsValid(&event->new_tid);

	rc_heap_enter(leaf);
	if (has_new &&
		!table_tuple_fetch_row_version(leaf->rel, &event->new_tid, SnapshotAny, leaf->found))
		elog(ERROR, "could not fetch a row for a deferred trigger");

	leaf->info->ri_TrigDesc = leaf->deferred_triggers;
	rc_triggers_fire(leaf, ItemPointerIsValid(&event->old_tid) ? &event->old_tid : NULL,
					 has_new ? leaf->found : NULL,
					 event->recheck_unique ? RelationGetIndexList(leaf->rel) : NIL);
	leaf->info->ri_TrigDesc = immediate;
	rc_writer_next_command();
}

/* Fire the deferred triggers of all rows that are queued, in the order of their writing. */
void
rc_triggers_fire_deferred(RcWriter *writer)
{
	MemoryContext scratch;
	MemoryContext caller;
	ListCell *cell;

	if (likely(writer->deferred == NIL))
		return;

	rc_heap_flush(writer);
	scratch = AllocSetContextCreate(writer->context, "repcoord trigger", ALLOCSET_SMALL_SIZES);
	caller = MemoryContextSwitchTo(scratch);
	foreach(cell, writer->deferred)
	{
		fire_event(writer, lfirst(cell));
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	list_free_deep(writer->deferred);
	writer->deferred = NIL;
}
