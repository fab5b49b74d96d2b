/*-------------------------------------------------------------------------
 *
 * origin.h
 *	  How changes are attributed: this node's UUID, and our replication origins.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_CATALOG_ORIGIN_H
#define RC_CATALOG_ORIGIN_H

#include "nodes/pg_list.h"
#include "utils/uuid.h"

/* What each transaction of an apply worker starts with, as a logical message. */
typedef struct RcProvenance
{
	pg_uuid_t author; /* where the changes were first written */
	pg_uuid_t source; /* where we got them */
} RcProvenance;

extern pg_uuid_t rc_local_node_uuid(void);
extern char *rc_origin_name(const pg_uuid_t *subscription);
extern List *rc_origins_of_database(Oid dboid);
extern bool rc_origin_is_ours(const char *name);

#endif /* RC_CATALOG_ORIGIN_H */
