/*-------------------------------------------------------------------------
 *
 * dsn.c
 *	  Reading a DSN.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "libpq-fe.h"

#include "remote/dsn.h"

static PQconninfoOption *
parse(const char *dsn)
{
	PQconninfoOption *options = PQconninfoParse(dsn, NULL);

	/* libpq's own message would quote the DSN. */
	if (options == NULL)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid DSN"),
				errdetail("It has a syntax error or an unknown option."),
				errhint("Write \"host=... dbname=...\" or \"postgresql://host/dbname\"."),
				errhidestmt(true));
	return options;
}

/* Refuse a malformed DSN. Returns whether it holds a password. */
bool
rc_dsn_check(const char *dsn)
{
	PQconninfoOption *options = parse(dsn);
	bool has_password = false;

	for (const PQconninfoOption *option = options; option->keyword != NULL; option++)
	{
		if (strstr(option->keyword, "password") != NULL && option->val != NULL)
			has_password = true;
	}
	PQconninfoFree(options);
	return has_password;
}

static bool
is_harmless(const char *keyword)
{
	static const char *const keywords[] = {
		"application_name", "channel_binding", "client_encoding", "connect_timeout", "dbname",
		"fallback_application_name", "host", "hostaddr", "keepalives", "keepalives_count", "keepalives_idle",
		"keepalives_interval", "load_balance_hosts", "password", "port", "require_auth", "requirepeer",
		"ssl_max_protocol_version", "ssl_min_protocol_version", "sslcrl", "sslcrldir", "sslmode",
		"sslnegotiation", "sslrootcert", "sslsni", "target_session_attrs", "tcp_user_timeout", "user"};

	for (size_t i = 0; i < lengthof(keywords); i++)
	{
		if (strcmp(keyword, keywords[i]) == 0)
			return true;
	}
	return false;
}

/*
 * A confined DSN is one that a lesser role may have chosen. It must bring its own password,
 * and name no file or service from which the server's credentials could come.
 */
void
rc_dsn_check_confined(const char *dsn)
{
	PQconninfoOption *options = parse(dsn);
	char *refused = NULL;
	bool has_password = false;

	for (const PQconninfoOption *option = options; option->keyword != NULL; option++)
	{
		if (option->val != NULL && !is_harmless(option->keyword))
			refused = pstrdup(option->keyword);
		if (option->val != NULL && option->val[0] != '\0' && strcmp(option->keyword, "password") == 0)
			has_password = true;
	}
	PQconninfoFree(options);

	if (refused != NULL)
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("only a superuser's DSN may have the option \"%s\"", refused),
				errhint("Leave it out, and log in with a password."),
				errhidestmt(true));
	if (!has_password)
		ereport(ERROR,
				errcode(ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED),
				errmsg("only a superuser's DSN may do without a password"),
				errhint("Put a password in the DSN, and have that server ask for it."),
				errhidestmt(true));
}

static List *
split_option(const PQconninfoOption *option, const char *keyword)
{
	List *items = NIL;

	while (option->keyword != NULL && strcmp(option->keyword, keyword) != 0)
		option++;
	for (const char *item = option->val; item != NULL;)
	{
		const char *comma = strchr(item, ',');

		items = lappend(items, comma != NULL ? pnstrdup(item, comma - item) : pstrdup(item));
		item = comma != NULL ? comma + 1 : NULL;
	}
	return items;
}

/* A single item serves every host. */
static const char *
item_of(List *items, int index)
{
	return list_length(items) > 1 ? list_nth(items, index) : NULL;
}

static bool
has_gaps(List *items, int count)
{
	ListCell *cell;

	if (list_length(items) <= 1)
		return false;
	foreach(cell, items)
	{
		if (*(char *) lfirst(cell) == '\0')
			return true;
	}
	return list_length(items) != count;
}

/* Each RcHost that the DSN names. Lists that do not line up are left to libpq, as one host. */
List *
rc_dsn_hosts(const char *dsn)
{
	PQconninfoOption *options = parse(dsn);
	List *names = split_option(options, "host");
	List *addresses = split_option(options, "hostaddr");
	List *ports = split_option(options, "port");
	int count = Max(list_length(names), list_length(addresses));
	List *hosts = NIL;
	ListCell *cell;

	PQconninfoFree(options);

	/* A URI gives an empty port for each host that has none. */
	foreach(cell, ports)
	{
		if (*(char *) lfirst(cell) == '\0')
			lfirst(cell) = getenv("PGPORT") != NULL ? getenv("PGPORT") : DEF_PGPORT_STR;
	}
	if (count < 2 || has_gaps(names, count) || has_gaps(addresses, count) || has_gaps(ports, count))
		return list_make1(palloc0(sizeof(RcHost)));

	for (int i = 0; i < count; i++)
	{
		RcHost *host = palloc(sizeof(RcHost));

		*host = (RcHost){item_of(names, i), item_of(addresses, i), item_of(ports, i)};
		hosts = lappend(hosts, host);
	}
	return hosts;
}
