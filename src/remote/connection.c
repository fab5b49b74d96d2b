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
#include "base/names.h"
#include "base/session.h"
#include "base/waits.h"
#include "remote/connection.h"
#include "remote/dsn.h"

/* For libpq, which takes a missing file to mean that there is no client certificate. */
#define NO_FILE "/dev/null/none"

/* A survey tries the next host when this long has passed, or the earlier ones have answered. */
#define SURVEY_PACE_MS 20

/* A new connection goes through these in order. One that is not for replication skips the second. */
typedef enum Phase
{
	PHASE_CONNECTING,
	PHASE_CHECKING,
	PHASE_CONFIGURING,
	PHASE_OPEN,
} Phase;

struct RcConnection
{
	PGconn *pg;
	const char *label;
	PGresult *result;  /* kept here so that an error cannot leak it */
	char *copy_buffer; /* likewise */
	MemoryContextCallback on_reset;
	TimestampTz deadline; /* for the host or the answer that is awaited */
	List *rows;			  /* of that answer */

	Phase phase;
	RcConnectOptions options;
	List *hosts; /* the one that is being tried, and those after it */
	const char *role;
	PostgresPollingStatusType status;
	char *failures; /* of the hosts before */
};

/* One host of a DSN, in a survey. */
typedef struct Attempt
{
	RcConnection *connection; /* its deadline moves with each answer, as looking up another host's name can hold us up */
	int timeout_ms;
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

/* Sleep until a connection can go on, or its deadline. */
static void
await_peer(const RcConnection *connection)
{
	RcAwaited awaited = rc_remote_awaited(connection);

	(void) wait_on_socket(connection, awaited.event,
						  awaited.deadline != DT_NOEND ? TimestampDifferenceMilliseconds(GetCurrentTimestamp(), awaited.deadline) : -1,
						  connection->phase == PHASE_CONNECTING ? RC_WAIT_CONNECT : RC_WAIT_QUERY);
}

static TimestampTz
deadline_after(int timeout_ms)
{
	return timeout_ms > 0 ? TimestampTzPlusMilliseconds(GetCurrentTimestamp(), timeout_ms) : DT_NOEND;
}

static void
append_settings(StringInfo sql, const RcSetting *setting)
{
	for (; setting->name != NULL; setting++)
		appendStringInfo(sql, "('%s', '%s'), ", setting->name, setting->value);
}

static void
configure_session(RcConnection *connection)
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
	connection->phase = PHASE_CONFIGURING;
	rc_remote_ask(connection, sql.data, connection->options.timeout_ms);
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
	connection->status = PGRES_POLLING_WRITING;
	connection->deadline = deadline_after(options->timeout_ms);
	PQsetNoticeReceiver(connection->pg, receive_notice, options->forward_notices ? connection : NULL);
}

static char *
host_key(const char *dsn, const RcHost *host)
{
	return psprintf("%s,%s,%s,%s", host->name ? host->name : "", host->address ? host->address : "",
					host->port ? host->port : "", dsn);
}

static bool
is_silent(const RcConnection *connection)
{
	if (surveyed_in != GetCurrentStatementStartTimestamp())
		silent_hosts = NIL;
	return silent_hosts != NIL && rc_name_listed(silent_hosts, host_key(connection->options.dsn, linitial(connection->hosts)));
}

/* Take libpq's steps for as long as the socket is ready. Returns whether the host has accepted or refused us. */
static bool
has_host_answered(RcConnection *connection)
{
	while (PQstatus(connection->pg) != CONNECTION_BAD && connection->status != PGRES_POLLING_OK && connection->status != PGRES_POLLING_FAILED)
	{
		struct pollfd awaited = {PQsocket(connection->pg), connection->status == PGRES_POLLING_READING ? POLLIN : POLLOUT};

		if (poll(&awaited, 1, 0) <= 0)
			return false;
		connection->status = PQconnectPoll(connection->pg);
	}
	return true;
}

static void
give_up_host(RcConnection *connection, const char *failure)
{
	connection->failures = connection->failures == NULL ? pstrdup(failure) : psprintf("%s; %s", connection->failures, failure);
	connection->hosts = list_delete_first(connection->hosts);
	rc_remote_close(connection);
	if (connection->hosts == NIL)
		ereport(ERROR,
				errcode(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
				errmsg("could not connect to %s: %s", connection->label, connection->failures),
				errhint("Check the DSN, and that the server is up and lets this one in."));
}

/* libpq would try the hosts in turn too, but only its blocking calls give up on one that is silent. */
static bool
has_connected(RcConnection *connection)
{
	for (;;)
	{
		if (connection->pg == NULL && is_silent(connection))
			give_up_host(connection, "no answer");
		else if (connection->pg == NULL)
			start_connecting(connection, &connection->options, linitial(connection->hosts), connection->role);
		else if (has_host_answered(connection))
		{
			if (PQstatus(connection->pg) == CONNECTION_OK)
				return true;
			give_up_host(connection, pchomp(PQerrorMessage(connection->pg)));
		}
		else if (GetCurrentTimestamp() < connection->deadline)
			return false;
		else
			give_up_host(connection, psprintf("no answer in %d ms", connection->options.timeout_ms));
	}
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
	RcConnection *connection = attempt->connection;
	ConnStatusType before = PQstatus(connection->pg);

	if (!has_host_answered(connection))
	{
		MemoryContext caller;

		if (PQstatus(connection->pg) != before)
			connection->deadline = deadline_after(attempt->timeout_ms);
		if (GetCurrentTimestamp() < connection->deadline)
			return true;
		caller = MemoryContextSwitchTo(survey_context);
		silent_hosts = lappend(silent_hosts, pstrdup(attempt->key));
		MemoryContextSwitchTo(caller);
	}
	rc_remote_close(connection);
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
		wait_on_socket(newest->connection, rc_remote_awaited(newest->connection).event, SURVEY_PACE_MS, RC_WAIT_CONNECT);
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

		options.timeout_ms = timeout_ms;
		foreach(host, rc_dsn_hosts(options.dsn))
		{
			Attempt *attempt = palloc(sizeof(Attempt));

			*attempt = (Attempt){new_connection(""), timeout_ms, host_key(options.dsn, lfirst(host))};
			start_connecting(attempt->connection, &options, lfirst(host), NULL);
			attempts = advance_attempts(lappend(attempts, attempt), deadline_after(SURVEY_PACE_MS));
		}
	}
	advance_attempts(attempts, DT_NOEND);
}

/* Begin to connect to a peer. Of several hosts, the primary is the node. The strings in "options" must last until that is done. */
RcConnection *
rc_remote_begin(const RcConnectOptions *options)
{
	RcConnection *connection = new_connection(options->label);

	if (options->confined)
		rc_dsn_check_confined(options->dsn);
	connection->options = *options;
	connection->hosts = rc_dsn_hosts(options->dsn);
	connection->role = list_length(connection->hosts) > 1 ? "primary" : NULL;
	if (options->standby > 0)
	{
		connection->hosts = list_make1(list_nth(connection->hosts, Min(options->standby, list_length(connection->hosts)) - 1));
		connection->role = "standby";
	}
	return connection;
}

static void
begin_session(RcConnection *connection)
{
	/* Otherwise any role could borrow the server's own credentials. */
	if (connection->options.confined && !PQconnectionUsedPassword(connection->pg))
		ereport(ERROR,
				errcode(ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED),
				errmsg("a password is required to connect to %s", connection->label),
				errdetail("That server has not asked for one, and only a superuser's DSN may do without."),
				errhint("Give the role a method such as scram-sha-256 in that server's pg_hba.conf."));

	connection->phase = PHASE_CHECKING;
	if (connection->options.replication)
		rc_remote_ask(connection, "SELECT FROM pg_catalog.pg_stat_get_wal_senders() WHERE pid OPERATOR(pg_catalog.=) pg_catalog.pg_backend_pid()",
					  connection->options.timeout_ms);
	else
		configure_session(connection);
}

/* Go on connecting, and giving the session our settings. Returns whether that is done. */
bool
rc_remote_is_open(RcConnection *connection)
{
	List *rows;

	if (connection->phase == PHASE_CONNECTING && has_connected(connection))
		begin_session(connection);
	if (connection->phase == PHASE_CHECKING && rc_remote_has_answered(connection, &rows))
	{
		/* A pooler may drop the request for replication, and hand out an ordinary session. */
		if (rows == NIL)
			ereport(ERROR,
					errcode(ERRCODE_SQLSERVER_REJECTED_ESTABLISHMENT_OF_SQLCONNECTION),
					errmsg("the DSN of %s leads to a pooler or proxy that does not pass replication on", connection->label),
					errhint("Replication needs a direct connection. Give the host and port of the PostgreSQL server itself."));
		configure_session(connection);
	}
	if (connection->phase == PHASE_CONFIGURING && rc_remote_has_answered(connection, &rows))
		connection->phase = PHASE_OPEN;
	return connection->phase == PHASE_OPEN;
}

/* Connect to a peer, and give the session our settings. */
RcConnection *
rc_remote_connect(const RcConnectOptions *options)
{
	RcConnection *connection = rc_remote_begin(options);

	while (!rc_remote_is_open(connection))
		await_peer(connection);
	return connection;
}

/* What a connection waits for. While it is being made, its socket can change. */
RcAwaited
rc_remote_awaited(const RcConnection *connection)
{
	bool writes = connection->phase == PHASE_CONNECTING && connection->status != PGRES_POLLING_READING;

	return (RcAwaited){PQsocket(connection->pg), writes ? WL_SOCKET_WRITEABLE : WL_SOCKET_READABLE, connection->deadline};
}

/* The process that serves the connection on the peer. */
int
rc_remote_pid(const RcConnection *connection)
{
	return PQbackendPID(connection->pg);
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

/* Send statements. A timeout of zero means none. */
void
rc_remote_ask(RcConnection *connection, const char *sql, int timeout_ms)
{
	connection->deadline = deadline_after(timeout_ms);
	connection->rows = NIL;
	if (!PQsendQuery(connection->pg, sql))
		report_lost(connection);
}

static bool
is_copying(const RcConnection *connection)
{
	return connection->result != NULL && (PQresultStatus(connection->result) == PGRES_COPY_OUT || PQresultStatus(connection->result) == PGRES_COPY_BOTH);
}

/* Have the statements ended, or begun a copy? If so, "rows" gets the last that they returned. After an error the connection is of no use. */
bool
rc_remote_has_answered(RcConnection *connection, List **rows)
{
	do
	{
		if (PQisBusy(connection->pg) && !PQconsumeInput(connection->pg))
			report_lost(connection);
		if (PQisBusy(connection->pg))
		{
			if (GetCurrentTimestamp() < connection->deadline)
				return false;
			ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE), errmsg("%s did not answer in time", connection->label));
		}

		PQclear(connection->result);
		connection->result = PQgetResult(connection->pg);
		if (connection->result == NULL || is_copying(connection))
			break;
		if (PQresultStatus(connection->result) == PGRES_TUPLES_OK)
			connection->rows = copy_rows(connection->result);
		else if (PQresultStatus(connection->result) != PGRES_COMMAND_OK)
			report_result(connection);
	} while (true);

	connection->deadline = DT_NOEND;
	*rows = connection->rows;
	return true;
}

static List *
await_answer(RcConnection *connection, bool begins_copy)
{
	List *rows;

	while (!rc_remote_has_answered(connection, &rows))
		await_peer(connection);
	if (is_copying(connection) != begins_copy)
		report_lost(connection);
	return rows;
}

/* Run statements on a peer, and return the last rows. A timeout of zero means none. */
List *
rc_remote_query(RcConnection *connection, const char *sql, int timeout_ms)
{
	rc_remote_ask(connection, sql, timeout_ms);
	return await_answer(connection, false);
}

/* Run a statement that begins a copy, such as COPY TO STDOUT or START_REPLICATION. */
void
rc_remote_start_copy(RcConnection *connection, const char *sql)
{
	rc_remote_ask(connection, sql, 0);
	(void) await_answer(connection, true);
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
	if (length == RC_REMOTE_COPY_DONE)
	{
		connection->deadline = deadline_after(connection->options.timeout_ms);
		(void) await_answer(connection, false);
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
