/*-------------------------------------------------------------------------
 *
 * subxact.c
 *	  Running a piece of a writer's work so that it can be undone alone.
 *
 * The targets that it needs are opened and closed inside its subtransaction.  That is slow, and
 * is used only after the same work has failed without it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "apply/open.h"
#include "apply/subxact.h"

/* Returns the error that has undone the work, or NULL. */
ErrorData *
rc_subxact_run(RcWriter *writer, RcSubxactWork work, void *arg)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	int deferred_before = list_length(writer->deferred);
	ErrorData *volatile error = NULL;
	volatile bool keep = false;

	rc_targets_close(writer);
	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(caller);
	PushActiveSnapshot(GetTransactionSnapshot());

	PG_TRY();
	{
		bool done = work(writer, arg);

		rc_targets_close(writer);
		PopActiveSnapshot();
		keep = done;
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();

	if (keep)
		ReleaseCurrentSubTransaction();
	else
	{
		RollbackAndReleaseCurrentSubTransaction();
		rc_targets_abandon(writer);
		writer->deferred = list_truncate(writer->deferred, deferred_before);
	}
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = owner;
	rc_writer_next_command();
	return error;
}
