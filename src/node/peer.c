/*-------------------------------------------------------------------------
 *
 * peer.c
 *	  SQL-callable functions that reach other nodes.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/pg_lsn.h"

#include "base/principal.h"
#include "base/query.h"
#include "base/session.h"
#include "base/settings.h"
#include "catalog/subscription.h"
#include "publish/rule.h"
#include "remote/dsn.h"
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

PG_FUNCTION_INFO_V1(repcoord_check_dsn);
PG_FUNCTION_INFO_V1(repcoord_host_count);
PG_FUNCTION_INFO_V1(repcoord_survey);
PG_FUNCTION_INFO_V1(repcoord_remote_value);
PG_FUNCTION_INFO_V1(repcoord_reserve_slot);

/* Should the calling statement fail, the log must not quote its password. */
Datum
repcoord_check_dsn(PG_FUNCTION_ARGS)
{
	char *dsn = text_to_cstring(PG_GETARG_TEXT_PP(0));

	if (rc_dsn_check(dsn))
		(void) set_config_option("log_min_error_statement", "panic", PGC_SUSET, PGC_S_SESSION,
								 GUC_ACTION_LOCAL, true, 0, false);
	if (PG_GETARG_BOOL(1) || rc_principal_is_lesser())
		rc_dsn_check_confined(dsn);
	PG_RETURN_VOID();
}

Datum
repcoord_host_count(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(list_length(rc_dsn_hosts(text_to_cstring(PG_GETARG_TEXT_PP(0)))));
}

Datum
repcoord_survey(PG_FUNCTION_ARGS)
{
	List *dsns = rc_text_array_to_list(PG_GETARG_DATUM(0));
	List *peers = NIL;
	ListCell *dsn;

	foreach(dsn, dsns)
	{
		RcConnectOptions *options = palloc(sizeof(RcConnectOptions));

		*options = (RcConnectOptions){.dsn = lfirst(dsn), .application_name = "repcoord", .confined = rc_dsn_is_confined(lfirst(dsn))};
		peers = lappend(peers, options);
	}
	rc_remote_survey(peers, Max(Min(rc_connect_timeout, PG_GETARG_INT32(1)), 1));
	PG_RETURN_VOID();
}

/* The first two arguments are the DSN and the peer's label. */
static RcConnectOptions
options_from_arguments(FunctionCallInfo fcinfo)
{
	char *dsn = text_to_cstring(PG_GETARG_TEXT_PP(0));

	return (RcConnectOptions){
		.dsn = dsn,
		.label = text_to_cstring(PG_GETARG_TEXT_PP(1)),
		.application_name = "repcoord",
		.confined = rc_dsn_is_confined(dsn),
		.forward_notices = true,
		.timeout_ms = rc_connect_timeout,
	};
}

/* Run statements on a peer, and return the first value of the last rows. */
Datum
repcoord_remote_value(PG_FUNCTION_ARGS)
{
	RcConnectOptions options = options_from_arguments(fcinfo);
	int timeout_ms = PG_GETARG_INT32(3);
	RcConnection *connection;
	char *value;

	options.standby = PG_GETARG_INT32(4);
	if (timeout_ms > 0)
		options.timeout_ms = Min(options.timeout_ms, timeout_ms);
	connection = rc_remote_connect(&options);
	value = rc_query_first(
		rc_remote_query(connection, text_to_cstring(PG_GETARG_TEXT_PP(2)), timeout_ms));
	rc_remote_close(connection);

	if (value == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(value));
}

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

/* With no copy to catch up from, a subscription's slot must exist when it commits. */
Datum
repcoord_reserve_slot(PG_FUNCTION_ARGS)
{
	static bool registered;
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	RcConnectOptions options = options_from_arguments(fcinfo);
	Reservation *reservation = palloc(sizeof(Reservation));
	XLogRecPtr start;

	if (!registered)
		RegisterXactCallback(keep_reserved_slots, NULL);
	registered = true;

	options.replication = true;
	reservation->slot = text_to_cstring(PG_GETARG_TEXT_PP(2));
	reservation->temporary_slot = psprintf("%s_new", reservation->slot);
	reservation->connection = rc_remote_connect(&options);
	start = rc_slot_create(reservation->connection, reservation->temporary_slot, true, false);
	reservations = lappend(reservations, reservation);
	MemoryContextSwitchTo(caller);
	PG_RETURN_LSN(start);
}
