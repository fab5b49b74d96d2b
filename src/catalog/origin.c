/*-------------------------------------------------------------------------
 *
 * origin.c
 *	  The names of our replication origins.
 *
 * Origins belong to the whole server, so the name holds the database's OID beside
 * the subscription's id. A database made from a template thus finds none of the
 * original's origins, and DROP DATABASE can tell that subscriptions exist.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "catalog/pg_replication_origin.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "base/query.h"
#include "catalog/access.h"
#include "catalog/origin.h"

PG_FUNCTION_INFO_V1(repcoord_origin_name);

#define ORIGIN_PREFIX "repcoord_"

/* The first columns of repcoord.node. */
enum
{
	NODE_NAME,
	NODE_UUID,
	NODE_NODE_ID,
	NODE_ROLE,
	NODE_IS_LOCAL,
};

/* This node's UUID, or all zeros if this database is not a node. */
pg_uuid_t
rc_local_node_uuid(void)
{
	RcTableScan scan = rc_access_begin("node", NULL, 0, NULL);
	pg_uuid_t uuid = {{0}};

	while (rc_access_next(&scan))
	{
		if (DatumGetBool(rc_access_get(&scan, NODE_IS_LOCAL, NULL)))
			uuid = *DatumGetUUIDP(rc_access_get(&scan, NODE_UUID, NULL));
	}
	rc_access_end(&scan);
	return uuid;
}

/* The name of the origin of one of this database's subscriptions. */
char *
rc_origin_name(const pg_uuid_t *subscription)
{
	return psprintf(ORIGIN_PREFIX "%u_%s", MyDatabaseId, rc_uuid_to_text(subscription));
}

/* Is this the name of a repcoord subscription's origin? */
bool
rc_origin_is_ours(const char *name)
{
	return strncmp(name, ORIGIN_PREFIX, strlen(ORIGIN_PREFIX)) == 0;
}

/* The names of the origins of a database's subscriptions. */
List *
rc_origins_of_database(Oid dboid)
{
	char *prefix = psprintf(ORIGIN_PREFIX "%u_", dboid);
	Relation catalog = table_open(ReplicationOriginRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(catalog, 0, NULL);
	HeapTuple tuple;
	List *names = NIL;

	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		char *name = text_to_cstring(&((Form_pg_replication_origin) GETSTRUCT(tuple))->roname);

		if (strncmp(name, prefix, strlen(prefix)) == 0)
			names = lappend(names, name);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	return names;
}

/* The name of a subscription's origin. */
Datum
repcoord_origin_name(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(cstring_to_text(rc_origin_name(PG_GETARG_UUID_P(0))));
}
