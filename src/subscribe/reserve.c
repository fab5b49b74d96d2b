/*-------------------------------------------------------------------------
 *
 * reserve.c
 *	  The slot of a subscription that starts without a copy.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "fmgr.h"
#include "replication/slot.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/pg_lsn.h"

#include "base/query.h"
#include "base/session.h"
#include "catalog/installed.h"
#include "node/peer.h"
#include "remote/connection.h"
#include "subscribe/replication.h"

/* A temporary slot on a source, to be made lasting if its subscription commits. */
typedef struct Reservation
{
	RcConnection *connection;
	char *slot;
	char *temporary_slot;
} Reservation;

/* In TopTransactionContext, whose end closes the connections and so drops the slots. */
static List *reservations;

PG_FUNCTION_INFO_V1(repcoord_reserve_slot);

/* At the commit we are back in the caller's role, which has no rights on our tables. */
static bool
slot_is_in_use(const char *slot)
{
	RcRoleScope scope;
	bool found;

	rc_role_enter(BOOTSTRAP_SUPERUSERID, &scope);
	(void) rc_session_fix_settings();
	found = rc_query_rows("SELECT FROM repcoord.subscription WHERE slot_name = $1", slot) != NIL;
	rc_role_leave(&scope);
	return found;
}

static void
keep_reserved_slots(XactEvent event, void *arg)
{
	List *pending = reservations;
	ListCell *cell;

	reservations = NIL;
	if (event != XACT_EVENT_PRE_COMMIT || pending == NIL || !rc_catalog_installed())
		return;

	foreach(cell, pending)
	{
		const Reservation *reservation = lfirst(cell);

		/* A savepoint may have taken the subscription back. */
		if (slot_is_in_use(reservation->slot))
			rc_remote_query(reservation->connection,
							psprintf("SELECT pg_copy_logical_replication_slot('%s', '%s', false); "
									 "SELECT pg_drop_replication_slot('%s')",
									 reservation->temporary_slot, reservation->slot,
									 reservation->temporary_slot),
							0);
	}
}

/*
 * Create a slot on a source that lasts only if this transaction commits, and return where it
 * begins. With no copy to catch up from, a subscription's slot must exist at its commit.
 */
Datum
repcoord_reserve_slot(PG_FUNCTION_ARGS)
{
	static bool registered;
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	RcConnectOptions options = rc_peer_options(text_to_cstring(PG_GETARG_TEXT_PP(0)), text_to_cstring(PG_GETARG_TEXT_PP(1)));
	Reservation *reservation = palloc(sizeof(Reservation));
	XLogRecPtr start;

	if (!registered)
		RegisterXactCallback(keep_reserved_slots, NULL);
	registered = true;

	options.replication = true;
	reservation->slot = text_to_cstring(PG_GETARG_TEXT_PP(2));

	/* The name goes into statements as it is. */
	(void) ReplicationSlotValidateName(reservation->slot, ERROR);
	reservation->temporary_slot = psprintf("%s_new", reservation->slot);
	reservation->connection = rc_remote_connect(&options);
	start = rc_slot_create(reservation->connection, reservation->temporary_slot, true, RC_SNAPSHOT_NONE, NULL);
	reservations = lappend(reservations, reservation);
	MemoryContextSwitchTo(caller);
	PG_RETURN_LSN(start);
}
