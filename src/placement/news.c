/*-------------------------------------------------------------------------
 *
 * news.c
 *	  Telling a worker, and the hub's listeners, where a tenant lives.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/async.h"
#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "catalog/note.h"

typedef struct Announcement
{
	SubTransactionId subxact;
	char *payload;
} Announcement;

/* In TopTransactionContext. A transaction that has notified could not be prepared, so these wait for the commit. */
static List *announcements;

PG_FUNCTION_INFO_V1(repcoord_write_order);
PG_FUNCTION_INFO_V1(repcoord_announce);

static void
at_xact_event(XactEvent event, void *arg)
{
	ListCell *cell;

	foreach(cell, event == XACT_EVENT_PRE_COMMIT ? announcements : NIL)
		Async_Notify("repcoord", ((Announcement *) lfirst(cell))->payload);
	announcements = NIL;
}

static void
at_subxact_event(SubXactEvent event, SubTransactionId subxact, SubTransactionId parent, void *arg)
{
	while (event == SUBXACT_EVENT_ABORT_SUB && announcements != NIL && ((Announcement *) llast(announcements))->subxact >= subxact)
		announcements = list_delete_last(announcements);
}

/* Send the argument on our channel, if this transaction commits without being prepared. */
Datum
repcoord_announce(PG_FUNCTION_ARGS)
{
	static bool registered;
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Announcement *announcement = palloc(sizeof(Announcement));

	if (!registered)
	{
		RegisterXactCallback(at_xact_event, NULL);
		RegisterSubXactCallback(at_subxact_event, NULL);
		registered = true;
	}
	*announcement = (Announcement){GetCurrentSubTransactionId(), text_to_cstring(PG_GETARG_TEXT_PP(0))};
	announcements = lappend(announcements, announcement);
	MemoryContextSwitchTo(caller);
	PG_RETURN_VOID();
}

/* Put an order into the stream of the worker with that id. */
Datum
repcoord_write_order(PG_FUNCTION_ARGS)
{
	rc_note_write(&(RcNote){RC_NOTE_ORDER, .text = text_to_cstring(PG_GETARG_TEXT_PP(1)), .new_route = {{PG_GETARG_INT32(0)}}});
	PG_RETURN_VOID();
}
