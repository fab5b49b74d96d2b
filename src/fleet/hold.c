/*-------------------------------------------------------------------------
 *
 * hold.c
 *	  Transactions on other nodes that stay open as long as ours.
 *
 * Such a transaction holds locks, and writes nothing. It ends with its connection, so it
 * leaves nothing behind, whatever becomes of this node.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "node/peer.h"
#include "remote/connection.h"

/* The statements bound their own waits. This is for a peer that has gone silent. */
#define ANSWER_TIMEOUT_MS 30000

typedef struct Hold
{
	char *key;
	char *last_statement; /* to run as we commit */
	SubTransactionId subxact;
	RcConnection *connection;
} Hold;

/* In TopTransactionContext, whose end closes the connections. */
static List *holds;

PG_FUNCTION_INFO_V1(repcoord_hold_remote);
PG_FUNCTION_INFO_V1(repcoord_release_remote);

/* End the holds of this subtransaction and of later ones, which are its children. */
static void
abandon_holds(SubTransactionId subxact)
{
	ListCell *cell;

	foreach(cell, holds)
	{
		const Hold *hold = lfirst(cell);

		if (hold->subxact >= subxact)
		{
			rc_remote_close(hold->connection);
			holds = foreach_delete_current(holds, cell);
		}
	}
}

static void
at_subxact_event(SubXactEvent event, SubTransactionId subxact, SubTransactionId parent, void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		abandon_holds(subxact);
}

/*
 * The last statement runs before the commit, which must fail if the locks were lost with the
 * connection. A commit can take long, as with a synchronous standby, so it runs again afterwards.
 */
static void
at_xact_event(XactEvent event, void *arg)
{
	ListCell *cell;

	if (event == XACT_EVENT_PRE_COMMIT)
	{
		foreach(cell, holds)
		{
			const Hold *hold = lfirst(cell);

			rc_remote_query(hold->connection, hold->last_statement, ANSWER_TIMEOUT_MS);
		}
	}
	else if (event == XACT_EVENT_PRE_PREPARE && holds != NIL)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot PREPARE a transaction that has drained a worker"),
				errhint("Remove the worker in a transaction of its own."));
	else if (event == XACT_EVENT_COMMIT)
	{
		foreach(cell, holds)
		{
			const Hold *hold = lfirst(cell);

			rc_remote_close_with(hold->connection, hold->last_statement);
		}
		holds = NIL;
	}
	else if (event == XACT_EVENT_ABORT)
		abandon_holds(TopSubTransactionId);
}

/*
 * Run a statement on a peer, in a transaction that lasts as long as ours. Arguments: a key, the
 * DSN, the peer's label, that statement, and one to run there as we commit.
 */
Datum
repcoord_hold_remote(PG_FUNCTION_ARGS)
{
	static bool registered;
	RcConnectOptions options = rc_peer_options(text_to_cstring(PG_GETARG_TEXT_PP(1)), text_to_cstring(PG_GETARG_TEXT_PP(2)));
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Hold *hold = palloc(sizeof(Hold));

	if (!registered)
	{
		RegisterXactCallback(at_xact_event, NULL);
		RegisterSubXactCallback(at_subxact_event, NULL);
		registered = true;
	}

	hold->key = text_to_cstring(PG_GETARG_TEXT_PP(0));
	hold->last_statement = text_to_cstring(PG_GETARG_TEXT_PP(4));
	hold->subxact = GetCurrentSubTransactionId();
	hold->connection = rc_remote_connect(&options);
	holds = lappend(holds, hold);
	MemoryContextSwitchTo(caller);

	rc_remote_query(hold->connection, psprintf("BEGIN; %s", text_to_cstring(PG_GETARG_TEXT_PP(3))), ANSWER_TIMEOUT_MS);
	PG_RETURN_VOID();
}

/* End the holds with this key now, as our commit would. */
Datum
repcoord_release_remote(PG_FUNCTION_ARGS)
{
	char *key = text_to_cstring(PG_GETARG_TEXT_PP(0));
	ListCell *cell;

	foreach(cell, holds)
	{
		const Hold *hold = lfirst(cell);

		if (strcmp(hold->key, key) == 0)
		{
			rc_remote_query(hold->connection, hold->last_statement, ANSWER_TIMEOUT_MS);
			rc_remote_close(hold->connection);
			holds = foreach_delete_current(holds, cell);
		}
	}
	PG_RETURN_VOID();
}
