/*-------------------------------------------------------------------------
 *
 * peer.c
 *	  SQL-callable functions that reach other nodes.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "base/names.h"
#include "base/query.h"
#include "base/settings.h"
#include "node/peer.h"

PG_FUNCTION_INFO_V1(repcoord_survey);
PG_FUNCTION_INFO_V1(repcoord_remote_value);
PG_FUNCTION_INFO_V1(repcoord_try_replication);

/* Must a connection through this DSN do without the server's own credentials? */
bool
rc_dsn_is_confined(const char *dsn)
{
	return rc_text_to_bool(rc_query_value("SELECT repcoord.is_confined($1)", dsn));
}

/* Find out, side by side, which hosts of these DSNs are silent. See rc_remote_survey(). */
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

/* How a call connects to a peer. */
RcConnectOptions
rc_peer_options(const char *dsn, const char *label)
{
	return (RcConnectOptions){
		.dsn = dsn,
		.label = label,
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
	RcConnectOptions options = rc_peer_options(text_to_cstring(PG_GETARG_TEXT_PP(0)), text_to_cstring(PG_GETARG_TEXT_PP(1)));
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

/* Open a replication connection to a peer, and close it.  Arguments: the DSN, and the peer's label. */
Datum
repcoord_try_replication(PG_FUNCTION_ARGS)
{
	RcConnectOptions options = rc_peer_options(text_to_cstring(PG_GETARG_TEXT_PP(0)), text_to_cstring(PG_GETARG_TEXT_PP(1)));

	options.replication = true;
	rc_remote_close(rc_remote_connect(&options));
	PG_RETURN_VOID();
}
