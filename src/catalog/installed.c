/*-------------------------------------------------------------------------
 *
 * installed.c
 *	  Whether the extension is installed in this database, and for this library.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_extension.h"
#include "commands/dbcommands.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "base/process.h"
#include "base/query.h"
#include "catalog/installed.h"

/* A release renames this view when its library and its SQL need each other's changes. */
#define CATALOG_MARK "catalog_version_2"

/*
 * Does this database have the extension? Anyone may make a schema of our name, so it is the
 * extension that counts.
 */
bool
rc_catalog_installed(void)
{
	static Oid verified;
	Oid schema = get_namespace_oid("repcoord", true);
	Oid lock_table = OidIsValid(schema) ? get_relname_relid(RC_LOCK_TABLE, schema) : InvalidOid;

	/* Those two come from caches, which older majors do not have for extensions. */
	if (OidIsValid(lock_table) && lock_table != verified && OidIsValid(get_extension_oid("repcoord", true)))
		verified = lock_table;
	return OidIsValid(lock_table) && lock_table == verified;
}

/* The OID of one of our tables or indexes. The caller knows that we are installed. */
Oid
rc_catalog_relid(const char *name)
{
	Oid relid = get_relname_relid(name, get_namespace_oid("repcoord", false));

	if (!OidIsValid(relid))
		elog(ERROR, "relation \"repcoord.%s\" is missing", name);
	return relid;
}

/* Keep the extension from being dropped. Returns false if it is not there. */
bool
rc_catalog_lock(void)
{
	Oid extension = get_extension_oid("repcoord", true);

	if (!OidIsValid(extension))
		return false;
	LockDatabaseObject(ExtensionRelationId, extension, 0, AccessShareLock);
	return get_extension_oid("repcoord", true) == extension;
}

/* Was the installed extension made for this library? */
bool
rc_catalog_matches(void)
{
	return OidIsValid(get_relname_relid(CATALOG_MARK, get_namespace_oid("repcoord", true)));
}

/* Say that the extension waits for its update, or the server for its restart. */
void
rc_report_mismatch(int elevel)
{
	ereport(elevel,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("the repcoord extension in database \"%s\" does not match the loaded library",
				   get_database_name(MyDatabaseId)),
			errhint("Restart the server if repcoord was installed since its start, "
					"and run ALTER EXTENSION repcoord UPDATE."));
}

/*
 * Run a query in a transaction of its own, unless the extension is gone, and return its value.
 * An error does not end the process: the value is then NULL, and *problem says why.
 */
char *
rc_catalog_try(const char *sql, char **problem)
{
	MemoryContext caller = CurrentMemoryContext;
	char *volatile value = NULL;

	PG_TRY();
	{
		rc_transaction_begin();
		if (rc_catalog_lock())
			value = rc_query_value(sql);
		rc_transaction_commit();
	}
	PG_CATCH();
	{
		value = NULL;
		*problem = rc_error_summary(rc_error_catch(caller));
	}
	PG_END_TRY();
	return value;
}
