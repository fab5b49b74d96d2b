/*-------------------------------------------------------------------------
 *
 * version.h
 *	  The versions of rows, and of deletes, on tables whose policy compares times.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_CONFLICT_VERSION_H
#define RC_CONFLICT_VERSION_H

#include "executor/tuptable.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "conflict/winner.h"

typedef struct RcVersions
{
	Oid relid;
	List *key; /* column names */
	pg_uuid_t local_node;
} RcVersions;

extern void rc_versions_lock(void);
extern RcVersions *rc_versions_open(Relation rel);
extern pg_uuid_t rc_versions_key(const RcVersions *versions, TupleTableSlot *row);

extern RcVersion rc_version_of_row(const RcVersions *versions, TupleTableSlot *row,
								   Snapshot snapshot);
extern bool rc_version_of_delete(const RcVersions *versions, const pg_uuid_t *key,
								 RcVersion *version);
extern void rc_version_store(const RcVersions *versions, const pg_uuid_t *key,
							 const RcVersion *version, bool deleted);
extern void rc_version_note_local_delete(const RcVersions *versions, const pg_uuid_t *key);

extern TransactionId rc_row_xmin(TupleTableSlot *row);
extern pg_uuid_t rc_digest(const StringInfoData *bytes);

#endif /* RC_CONFLICT_VERSION_H */
