/*-------------------------------------------------------------------------
 *
 * extension.c
 *	  Statements that drop or update the extension itself.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_extension.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "nodes/parsenodes.h"
#include "storage/lmgr.h"

#include "base/query.h"
#include "base/registry.h"
#include "catalog/installed.h"
#include "catalog/known.h"
#include "ops/extension.h"

/* Does the statement drop the extension, or its schema? */
bool
rc_statement_drops_extension(const Node *statement)
{
	const DropStmt *drop = (const DropStmt *) statement;
	ListCell *cell;

	if (!IsA(statement, DropStmt) ||
		(drop->removeType != OBJECT_EXTENSION && drop->removeType != OBJECT_SCHEMA))
		return false;
	foreach(cell, drop->objects)
	{
		if (strcmp(strVal(lfirst(cell)), "repcoord") == 0)
			return superuser() && rc_catalog_installed();
	}
	return false;
}

/*
 * Warn of the slots that the drop concerns. The coordinator cleans up after the commit, from what
 * it remembers.
 */
void
rc_extension_before_drop(void)
{
	rc_query_rows("SELECT repcoord.warn_of_drop()");
	rc_database_changed_at_commit();
}

/* Is it an ALTER EXTENSION repcoord UPDATE that will be allowed? */
bool
rc_statement_updates_extension(const Node *statement)
{
	return IsA(statement, AlterExtensionStmt) &&
		   strcmp(((const AlterExtensionStmt *) statement)->extname, "repcoord") == 0 &&
		   superuser() && rc_catalog_installed();
}

/*
 * Lock the extension for its update. Our workers take this lock too, so none comes back before the
 * commit. Returns whether we match.
 */
bool
rc_extension_before_update(void)
{
	LockDatabaseObject(ExtensionRelationId, get_extension_oid("repcoord", false), 0, AccessExclusiveLock);
	return rc_catalog_matches();
}

/*
 * Refuse an update that leaves the library behind, and otherwise have all read the tables anew. An
 * update may pass through versions that do not match, but must not stop a node that works.
 */
void
rc_extension_after_update(bool matched)
{
	CommandCounterIncrement();
	if (matched && !rc_catalog_matches())
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("that version of repcoord needs another library than the one that is loaded"),
				errhint("Restart the server, and then run the update."));
	rc_known_invalidate();
	rc_database_changed_at_commit();
}
