/*-------------------------------------------------------------------------
 *
 * commit.h
 *	  What the guard leaves until a transaction's commit.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SCHEMA_COMMIT_H
#define RC_SCHEMA_COMMIT_H

#include "nodes/pg_list.h"

extern void rc_commit_check(Oid relid);
extern void rc_commit_lower(List *leaves);
extern void rc_commit_keep_identity(Oid relid);

#endif /* RC_SCHEMA_COMMIT_H */
