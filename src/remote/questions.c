/*-------------------------------------------------------------------------
 *
 * questions.c
 *	  Asking many nodes side by side.
 *
 * Each question has a connection of its own, and fails by itself.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/timestamp.h"

#include "base/query.h"
#include "base/waits.h"
#include "remote/questions.h"

/* We sleep on one socket, and look at the others this often. */
#define POLL_MS 5

/* Returns true once it is answered. */
static bool
advance(RcQuestion *question, RcConnection **connection, int timeout_ms)
{
	List *rows;

	if (*connection == NULL)
		*connection = rc_remote_begin(&question->options);
	if (question->asked_at == 0)
	{
		if (!rc_remote_is_open(*connection))
			return false;
		question->asked_at = GetCurrentTimestamp();
		rc_remote_ask(*connection, question->sql, timeout_ms);
	}
	if (!rc_remote_has_answered(*connection, &rows))
		return false;
	question->value = rc_query_first(rows);
	return true;
}

/* A connection holds nothing that only an abort would release, so its errors need no subtransaction. */
static void
try_to_advance(RcQuestion *question, RcConnection **connection, int timeout_ms)
{
	MemoryContext caller = CurrentMemoryContext;

	PG_TRY();
	{
		if (advance(question, connection, timeout_ms))
			question->answered_at = GetCurrentTimestamp();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		question->error = CopyErrorData();
		FlushErrorState();
		question->answered_at = GetCurrentTimestamp();
	}
	PG_END_TRY();
	if (question->answered_at != 0 && *connection != NULL)
		rc_remote_close(*connection);
}

/* Get the outcome of each. The timeout is for an answer, once there is a connection. */
void
rc_questions_ask(RcQuestion *questions, int count, int timeout_ms)
{
	RcConnection **connections = palloc0(sizeof(RcConnection *) * count);

	for (;;)
	{
		const RcConnection *open = NULL;
		RcAwaited awaited;

		for (int i = 0; i < count; i++)
		{
			if (questions[i].answered_at == 0)
				try_to_advance(&questions[i], &connections[i], timeout_ms);
			if (questions[i].answered_at == 0)
				open = connections[i];
		}
		if (open == NULL)
			return;

		awaited = rc_remote_awaited(open);
		if (WaitLatchOrSocket(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | WL_TIMEOUT | awaited.event, awaited.socket, POLL_MS,
							  rc_wait_event(RC_WAIT_QUERY)) &
			WL_LATCH_SET)
			ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}
