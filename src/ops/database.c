/*-------------------------------------------------------------------------
 *
 * database.c
 *	  Statements that concern a whole database.
 *
 * Some statements need a database to have no sessions. Ours should not be what stands
 * in their way, so they are sent away for the statement's length. An update of the
 * extension sends them away too, since its script could deadlock with them.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_database.h"
#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "nodes/parsenodes.h"
#include "utils/acl.h"
#include "utils/inval.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/wait_event.h"

#include "base/registry.h"
#include "catalog/origin.h"
#include "mirror/registry.h"
#include "ops/database.h"
#include "ops/extension.h"

/* How long DROP DATABASE waits for the cleanup after drop_node(). */
#define SETTLE_POLL_MS 20
#define SETTLE_POLLS   500

static const char *
find_option(List *options, const char *name)
{
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst_node(DefElem, cell);

		if (strcmp(option->defname, name) == 0 && option->arg != NULL)
			return defGetString(option);
	}
	return NULL;
}

static const char *
database_to_vacate(const Node *statement)
{
	if (rc_statement_updates_extension(statement))
		return get_database_name(MyDatabaseId);
	if (IsA(statement, DropdbStmt))
		return ((const DropdbStmt *) statement)->dbname;
	if (IsA(statement, CreatedbStmt))
		return find_option(((const CreatedbStmt *) statement)->options, "template");
	if (IsA(statement, RenameStmt) && ((const RenameStmt *) statement)->renameType == OBJECT_DATABASE)
		return ((const RenameStmt *) statement)->subname;
	if (IsA(statement, AlterDatabaseStmt) &&
		find_option(((const AlterDatabaseStmt *) statement)->options, "tablespace") != NULL)
		return ((const AlterDatabaseStmt *) statement)->dbname;
	return NULL;
}

static bool
owns_database(Oid dboid)
{
	HeapTuple tuple = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(dboid));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		return false;
	owner = ((Form_pg_database) GETSTRUCT(tuple))->datdba;
	ReleaseSysCache(tuple);
	return has_privs_of_role(GetUserId(), owner);
}

/* A dropped subscriber would leave slots on its sources, retaining WAL for ever. */
static void
refuse_drop_of_subscriber(Oid dboid, const char *name)
{
	for (int poll = 0; poll < SETTLE_POLLS && !rc_database_settled(dboid); poll++)
	{
		(void) WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, SETTLE_POLL_MS, PG_WAIT_EXTENSION);
		CHECK_FOR_INTERRUPTS();
	}

	AcceptInvalidationMessages();
	InvalidateCatalogSnapshot();
	if (rc_origins_of_database(dboid) != NIL)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("database \"%s\" has repcoord subscriptions", name),
				errdetail("Dropping it would leave their replication slots on the sources."),
				errhint("Call repcoord.drop_node() in that database first."));
}

/*
 * Send our workers away from a database if the statement needs it free. Returns a database for the
 * caller to release afterwards, or InvalidOid.
 */
Oid
rc_database_statement_begin(const Node *statement)
{
	const char *name = database_to_vacate(statement);
	Oid dboid = name != NULL ? get_database_oid(name, true) : InvalidOid;

	if (!OidIsValid(dboid) || !owns_database(dboid))
		return InvalidOid;
	if (IsA(statement, DropdbStmt))
		refuse_drop_of_subscriber(dboid, name);
	if (!rc_database_hold(dboid))
		return InvalidOid;

#ifdef RC_WITH_MIRROR
	/* DROP DATABASE waits for sessions, but not for one that has a slot. */
	for (int poll = 0; poll < SETTLE_POLLS && rc_mirrors_terminate(dboid); poll++)
		(void) WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, SETTLE_POLL_MS, PG_WAIT_EXTENSION);
#endif
	return dboid;
}
