/*-------------------------------------------------------------------------
 *
 * connection.c
 *	  Connections to other nodes.
 *
 * Every wait here can be interrupted, and can have a deadline, which the server's
 * own libpq helpers do not offer. No message quotes a DSN, since it may hold a
 * password.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <poll.h>

#include "libpq-fe.h"

#include "access/xact.h"
#include "common/string.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/latch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/session.h"
#include "base/waits.h"
#include "remote/connection.h"
#include "remote/dsn.h"

#define NO_DEADLINE 0

/* For libpq, which takes a missing file to mean that there is no client certificate. */
#define NO_FILE "/dev/null/none"

/* A survey tries the next host when this long has passed, or the earlier ones have answered. */
#define SURVEY_PACE_MS 20

struct RcConnection
{
	PGconn *pg;
	const char *label;
	PGresult *result;  /* kept here so that an error cannot leak it */
	char *copy_buffer; /* likewise */
	MemoryContextCallback on_reset;
};

/* One host of a DSN, in a survey. */
typedef struct Attempt
{
	RcConnection *connection;
	PostgresPollingStatusType status;
	int timeout_ms;
	TimestampTz deadline; /* moves with each answer, as looking up another host's name can hold us up */
	char *key;
} Attempt;

/* The keys of the hosts that the last survey found silent, and the statement that made it. */
static MemoryContext survey_context;
static List *silent_hosts;
static TimestampTz surveyed_in;

/*
 * The walsender does not time us out, because applying may take any time: see
 * "Liveness" in docs/architecture.md. TCP keepalives find a dead subscriber.
 */
static const RcSetting connection_settings[] = {
	{"wal_sender_timeout", "0"},
	{"tcp_keepalives_idle", "30"},
	{"tcp_keepalives_interval", "10"},
	{"tcp_keepalives_count", "3"},
	{"client_min_messages", "notice"},
	{NULL, NULL},
};

/* Close a connection, if it is open. */
void
rc_remote_close(RcConnection *connection)
{
	if (connection->pg == NULL)
		return;
	PQclear(connection->result);
	PQfreemem(connection->copy_buffer);
	PQfinish(connection->pg);
	ReleaseExternalFD();
	connection->pg = NULL;
}

/* Send statements and close the connection, with no wait for an answer. This raises no error. */
void
rc_remote_close_with(RcConnection *connection, const char *sql)
{
	if (connection->pg != NULL)
		(void) PQsendQuery(connection->pg, sql);
	rc_remote_close(connection);
}

static void
close_on_reset(void *connection)
{
	rc_remote_close(connection);
}

RC_NORETURN static void
report_lost(const RcConnection *connection)
{
	ereport(ERROR,
			errcode(ERRCODE_CONNECTION_FAILURE),
			errmsg("lost the connection to %s: %s", connection->label,
				   pchomp(PQerrorMessage(connection->pg))));
}

/* Raise the peer's error as our own. */
RC_NORETURN static void
report_result(const RcConnection *connection)
{
	const char *state = PQresultErrorField(connection->result, PG_DIAG_SQLSTATE);
	const char *message = PQresultErrorField(connection->result, PG_DIAG_MESSAGE_PRIMARY);
	const char *detail = PQresultErrorField(connection->result, PG_DIAG_MESSAGE_DETAIL);
	const char *hint = PQresultErrorField(connection->result, PG_DIAG_MESSAGE_HINT);

	if (state == NULL || strlen(state) != 5 || message == NULL)
		report_lost(connection);

	ereport(ERROR,
			errcode(MAKE_SQLSTATE(state[0], state[1], state[2], state[3], state[4])),
			errmsg("on %s: %s", connection->label, message),
			detail ? errdetail_internal("%s", detail) : 0,
			hint ? errhint("%s", hint) : 0);
}

static void
receive_notice(void *arg, const PGresult *notice)
{
	const RcConnection *connection = arg;
	const char *message = PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY);
	const char *detail = PQresultErrorField(notice, PG_DIAG_MESSAGE_DETAIL);

	if (connection != NULL && message != NULL)
		ereport(NOTICE,
				errmsg("on %s: %s", connection->label, message),
				detail ? errdetail_internal("%s", detail) : 0);
}

static int
wait_on_socket(const RcConnection *connection, int socket_event, long timeout_ms, RcWait wait)
{
	int events = WaitLatchOrSocket(MyLatch,
								   WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | socket_event |
									   (timeout_ms >= 0 ? WL_TIMEOUT : 0),
								   PQsocket(connection->pg), timeout_ms, rc_wait_event(wait));

	if (events & WL_LATCH_SET)
		ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
	return events;
}

/* Returns false if the deadline passes before the socket is ready. */
static bool
await_socket(const RcConnection *connection, int socket_event, TimestampTz deadline)
{
	for (;;)
	{
		long timeout_ms = -1;

		if (deadline != NO_DEADLINE)
			timeout_ms = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline);
		if (wait_on_socket(connection, socket_event, timeout_ms,
						   PQstatus(connection->pg) == CONNECTION_OK ? RC_WAIT_QUERY : RC_WAIT_CONNECT) &
			socket_event)
			return true;
		if (timeout_ms == 0)
			return false;
	}
}

static TimestampTz
deadline_after(int timeout_ms)
{
	return timeout_ms > 0 ? TimestampTzPlusMilliseconds(GetCurrentTimestamp(), timeout_ms)
						  : NO_DEADLINE;
}

/* Returns NULL, or why it has failed. */
static const char *
finish_connecting(RcConnection *connection, int timeout_ms)
{
	TimestampTz deadline = deadline_after(timeout_ms);
	PostgresPollingStatusType status = PGRES_POLLING_WRITING;
	const char *failure = NULL;

	while (failure == NULL && status != PGRES_POLLING_OK)
	{
		if (status == PGRES_POLLING_FAILED || PQstatus(connection->pg) == CONNECTION_BAD)
			failure = pchomp(PQerrorMessage(connection->pg));
		else if (await_socket(connection,
							  status == PGRES_POLLING_READING ? WL_SOCKET_READABLE
															  : WL_SOCKET_WRITEABLE,
							  deadline))
			status = PQconnectPoll(connection->pg);
		else
			failure = psprintf("no answer in %d ms", timeout_ms);
	}
	return failure;
}

static void
append_settings(StringInfo sql, const RcSetting *setting)
{
	for (; setting->name != NULL; setting++)
		appendStringInfo(sql, "('%s', '%s'), ", setting->name, setting->value);
}

static void
configure_session(RcConnection *connection, int timeout_ms)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "SELECT pg_catalog.set_config(n, v, false) FROM (VALUES ");
	append_settings(&sql, rc_value_settings);
	append_settings(&sql, rc_worker_settings);
	append_settings(&sql, connection_settings);
	appendStringInfoString(&sql, "(NULL, NULL)) AS s(n, v) "
								 "WHERE pg_catalog.current_setting(n, true) IS NOT NULL; ");

	/* A default role that cannot replicate, or cannot administer as the login can, is meant for the application. */
	appendStringInfoString(&sql, "SELECT set_config('role', 'none', false) "
								 "FROM pg_roles r, pg_roles login, to_regrole('repcoord_admin') admin "
								 "WHERE r.rolname = current_user AND login.rolname = session_user AND NOT r.rolsuper "
								 "AND (NOT r.rolreplication OR pg_has_role(r.oid, admin, 'USAGE') IS NOT TRUE "
								 "AND (login.rolsuper OR pg_has_role(login.oid, admin, 'USAGE')))");
	rc_remote_query(connection, sql.data, timeout_ms);
}

/* A pooler may drop the request for replication, and hand out an ordinary session. */
static void
require_walsender(RcConnection *connection, int timeout_ms)
{
	const char *sql = "SELECT FROM pg_catalog.pg_stat_get_wal_senders() WHERE pid OPERATOR(pg_catalog.=) pg_catalog.pg_backend_pid()";

	if (rc_remote_query(connection, sql, timeout_ms) == NIL)
		ereport(ERROR,
				errcode(ERRCODE_SQLSERVER_REJECTED_ESTABLISHMENT_OF_SQLCONNECTION),
				errmsg("the DSN of %s leads to a pooler or proxy that does not pass replication on", connection->label),
				errhint("Replication needs a direct connection. Give the host and port of the PostgreSQL server itself."));
}

static void
start_connecting(RcConnection *connection, const RcConnectOptions *options, const RcHost *host,
				 const char *role)
{
	/* The DSN overrides the keywords before it, and those after it override it. */
	const char *const keywords[] = {"keepalives_idle", "keepalives_interval",
									"keepalives_count", "fallback_application_name",
									"dbname", "replication", "client_encoding",
									"host", "hostaddr", "port", "target_session_attrs",
									"sslcert", "gssencmode", NULL};
	const char *const values[] = {"30", "10", "3", options->application_name, options->dsn,
								  options->replication ? "database" : "false", GetDatabaseEncodingName(),
								  host->name, host->address, host->port, role,
								  options->confined ? NO_FILE : NULL, options->confined ? "disable" : NULL, NULL};

	rc_remote_close(connection);
	ReserveExternalFD();
	connection->pg = PQconnectStartParams(keywords, values, true);
	if (connection->pg == NULL)
	{
		ReleaseExternalFD();
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	}
	PQsetNoticeReceiver(connection->pg, receive_notice, options->forward_notices ? connection : NULL);
}

static char *
host_key(const char *dsn, const RcHost *host)
{
	return psprintf("%s,%s,%s,%s", host->name ? host->name : "", host->address ? host->address : "",
					host->port ? host->port : "", dsn);
}

/* Returns NULL, or why it has failed. */
static const char *
connect_to_host(RcConnection *connection, const RcConnectOptions *options, const RcHost *host,
				const char *role)
{
	ListCell *cell;

	if (surveyed_in != GetCurrentStatementStartTimestamp())
		silent_hosts = NIL;
	foreach(cell, silent_hosts)
	{
		if (strcmp(lfirst(cell), host_key(options->dsn, host)) == 0)
			return "no answer";
	}
	start_connecting(connection, options, host, role);
	return finish_connecting(connection, options->timeout_ms);
}

/*
 * Of several hosts, the primary is the node. libpq would try them in turn too, but only
 * its blocking calls give up on one that is silent.
 */
static void
connect_to_node(RcConnection *connection, const RcConnectOptions *options)
{
	List *hosts = rc_dsn_hosts(options->dsn);
	const char *role = list_length(hosts) > 1 ? "primary" : NULL;
	char *failures = NULL;
	ListCell *cell;

	if (options->standby > 0)
	{
		hosts = list_make1(list_nth(hosts, Min(options->standby, list_length(hosts)) - 1));
		role = "standby";
	}
	foreach(cell, hosts)
	{
		const char *failure = connect_to_host(connection, options, lfirst(cell), role);

		if (failure == NULL)
			return;
		failures = failures == NULL ? pstrdup(failure) : psprintf("%s; %s", failures, failure);
	}
	ereport(ERROR,
			errcode(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
			errmsg("could not connect to %s: %s", connection->label, failures),
			errhint("Check the DSN, and that the server is up and lets this one in."));
}

static RcConnection *
new_connection(const char *label)
{
	RcConnection *connection = palloc0(sizeof(RcConnection));

	connection->label = pstrdup(label);
	connection->on_reset.func = close_on_reset;
	connection->on_reset.arg = connection;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &connection->on_reset);
	return connection;
}

/* Returns false once the attempt is over. A host that refuses has answered. */
static bool
advance_attempt(Attempt *attempt)
{
	PGconn *pg = attempt->connection->pg;

	while (PQstatus(pg) != CONNECTION_BAD && attempt->status != PGRES_POLLING_OK && attempt->status != PGRES_POLLING_FAILED)
	{
		struct pollfd awaited = {PQsocket(pg), attempt->status == PGRES_POLLING_READING ? POLLIN : POLLOUT};

		if (poll(&awaited, 1, 0) > 0)
		{
			attempt->status = PQconnectPoll(pg);
			attempt->deadline = deadline_after(attempt->timeout_ms);
		}
		else if (GetCurrentTimestamp() < attempt->deadline)
			return true;
		else
		{
			MemoryContext caller = MemoryContextSwitchTo(survey_context);

			silent_hosts = lappend(silent_hosts, pstrdup(attempt->key));
			MemoryContextSwitchTo(caller);
			break;
		}
	}
	rc_remote_close(attempt->connection);
	return false;
}

/* Returns the attempts that are not over by then. */
static List *
advance_attempts(List *attempts, TimestampTz until)
{
	for (;;)
	{
		const Attempt *newest;
		ListCell *cell;

		foreach(cell, attempts)
		{
			if (!advance_attempt(lfirst(cell)))
				attempts = foreach_delete_current(attempts, cell);
		}
		if (attempts == NIL || GetCurrentTimestamp() >= until)
			return attempts;
		newest = llast(attempts);
		wait_on_socket(newest->connection, newest->status == PGRES_POLLING_READING ? WL_SOCKET_READABLE : WL_SOCKET_WRITEABLE,
					   SURVEY_PACE_MS, RC_WAIT_CONNECT);
	}
}

/*
 * Wait for the hosts of all these RcConnectOptions side by side. Until the next survey or statement,
 * a connection to one that stayed silent fails at once.
 */
void
rc_remote_survey(List *peers, int timeout_ms)
{
	List *attempts = NIL;
	ListCell *peer;

	if (survey_context == NULL)
		survey_context = AllocSetContextCreate(TopMemoryContext, "repcoord survey", ALLOCSET_SMALL_SIZES);
	silent_hosts = NIL;
	MemoryContextReset(survey_context);
	surveyed_in = GetCurrentStatementStartTimestamp();

	foreach(peer, peers)
	{
		RcConnectOptions options = *(RcConnectOptions *) lfirst(peer);
		ListCell *host;

		foreach(host, rc_dsn_hosts(options.dsn))
		{
			Attempt *attempt = palloc(sizeof(Attempt));

			*attempt = (Attempt){new_connection(""), PGRES_POLLING_WRITING, timeout_ms, deadline_after(timeout_ms), host_key(options.dsn, lfirst(host))};
			start_connecting(attempt->connection, &options, lfirst(host), NULL);
			attempts = advance_attempts(lappend(attempts, attempt), deadline_after(SURVEY_PACE_MS));
		}
	}
	advance_attempts(attempts, DT_NOEND);
}

/* Connect to a peer, and give the session our settings. */
RcConnection *
rc_remote_connect(const RcConnectOptions *options)
{
	RcConnection *connection = new_connection(options->label);

	if (options->confined)
		rc_dsn_check_confined(options->dsn);
	connect_to_node(connection, options);

	/* Otherwise any role could borrow the server's own credentials. */
	if (options->confined && !PQconnectionUsedPassword(connection->pg))
		ereport(ERROR,
				errcode(ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED),
				errmsg("a password is required to connect to %s", connection->label),
				errdetail("That server has not asked for one, and only a superuser's DSN may do without."),
				errhint("Give the role a method such as scram-sha-256 in that server's pg_hba.conf."));

	if (options->replication)
		require_walsender(connection, options->timeout_ms);
	configure_session(connection, options->timeout_ms);
	return connection;
}

/* Fetch connection->result, which is not an error. Returns false at the end. */
static bool
next_result(RcConnection *connection, TimestampTz deadline)
{
	while (PQisBusy(connection->pg))
	{
		if (!await_socket(connection, WL_SOCKET_READABLE, deadline))
			ereport(ERROR,
					errcode(ERRCODE_CONNECTION_FAILURE),
					errmsg("%s did not answer in time", connection->label));
		if (!PQconsumeInput(connection->pg))
			report_lost(connection);
	}

	PQclear(connection->result);
	connection->result = PQgetResult(connection->pg);
	if (connection->result != NULL && PQresultStatus(connection->result) == PGRES_FATAL_ERROR)
		report_result(connection);
	return connection->result != NULL;
}

static List *
copy_rows(const PGresult *result)
{
	List *rows = NIL;

	for (int i = 0; i < PQntuples(result); i++)
	{
		/* The spare entries read as NULL, should a peer send too few columns. */
		char **row = palloc0(sizeof(char *) * (PQnfields(result) + 16));

		for (int column = 0; column < PQnfields(result); column++)
		{
			if (PQgetisnull(result, i, column))
				continue;
			row[column] = pstrdup(PQgetvalue(result, i, column));
			pg_verifymbstr(row[column], (int) strlen(row[column]), false);
		}
		rows = lappend(rows, row);
	}
	return rows;
}

static void
send_query(const RcConnection *connection, const char *sql)
{
	if (!PQsendQuery(connection->pg, sql))
		report_lost(connection);
}

/*
 * Run statements on a peer, and return the last rows. A timeout of zero means none. After an error
 * the connection is of no use.
 */
List *
rc_remote_query(RcConnection *connection, const char *sql, int timeout_ms)
{
	TimestampTz deadline = deadline_after(timeout_ms);
	List *rows = NIL;

	send_query(connection, sql);
	while (next_result(connection, deadline))
	{
		ExecStatusType status = PQresultStatus(connection->result);

		if (status == PGRES_TUPLES_OK)
			rows = copy_rows(connection->result);
		else if (status != PGRES_COMMAND_OK)
			report_lost(connection);
	}
	return rows;
}

/* Run COPY TO STDOUT or START_REPLICATION. */
void
rc_remote_start_copy(RcConnection *connection, const char *sql)
{
	send_query(connection, sql);
	if (!next_result(connection, NO_DEADLINE) ||
		(PQresultStatus(connection->result) != PGRES_COPY_OUT &&
		 PQresultStatus(connection->result) != PGRES_COPY_BOTH))
		report_lost(connection);
}

/* Fetch one message of a copy without waiting. It lasts until the next call. */
int
rc_remote_receive(RcConnection *connection, const char **data)
{
	int length;

	PQfreemem(connection->copy_buffer);
	connection->copy_buffer = NULL;

	length = PQgetCopyData(connection->pg, &connection->copy_buffer, true);
	if (length == 0)
	{
		if (!PQconsumeInput(connection->pg))
			report_lost(connection);
		length = PQgetCopyData(connection->pg, &connection->copy_buffer, true);
	}
	if (length < -1)
		report_lost(connection);

	/* Only the results that follow tell a finished copy from a failed one. */
	while (length == RC_REMOTE_COPY_DONE && next_result(connection, NO_DEADLINE))
	{
		if (PQresultStatus(connection->result) != PGRES_COMMAND_OK)
			report_lost(connection);
	}
	*data = connection->copy_buffer;
	return length;
}

/* Send one message of a copy. */
void
rc_remote_send(RcConnection *connection, const char *data, int length)
{
	if (PQputCopyData(connection->pg, data, length) <= 0 || PQflush(connection->pg) != 0)
		report_lost(connection);
}

/* Sleep until data arrives, our latch is set or the time is up. */
void
rc_remote_wait(RcConnection *connection, long timeout_ms)
{
	wait_on_socket(connection, WL_SOCKET_READABLE, timeout_ms, RC_WAIT_RECEIVE);
}
