/*-------------------------------------------------------------------------
 *
 * policy.h
 *	  A table's conflict policies and counter columns.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_CATALOG_POLICY_H
#define RC_CATALOG_POLICY_H

#include "nodes/pg_list.h"

typedef enum RcConflictKind
{
	RC_INSERT_EXISTS,
	RC_UPDATE_ORIGIN_DIFFERS,
	RC_UPDATE_EXISTS,
	RC_UPDATE_MISSING,
	RC_DELETE_ORIGIN_DIFFERS,
	RC_DELETE_MISSING,
	RC_MULTIPLE_UNIQUE_CONFLICTS,
	RC_APPLY_ERROR,
} RcConflictKind;

#define RC_CONFLICT_KINDS (RC_APPLY_ERROR + 1)

typedef enum RcPolicy
{
	RC_POLICY_DEFAULT,
	RC_POLICY_APPLY_REMOTE,
	RC_POLICY_KEEP_LOCAL,
	RC_POLICY_LAST_UPDATE_WINS,
	RC_POLICY_FIRST_UPDATE_WINS,
	RC_POLICY_PARK,
	RC_POLICY_ERROR,
	RC_POLICY_CUSTOM,
} RcPolicy;

typedef struct RcPolicies
{
	RcPolicy by_kind[RC_CONFLICT_KINDS];
	char *resolvers[RC_CONFLICT_KINDS]; /* qualified names */
	List *counters;						/* column names */
	bool versioned;						/* some policy compares times */
} RcPolicies;

extern const char *rc_conflict_kind_name(RcConflictKind kind);
extern RcConflictKind rc_conflict_kind_from_name(const char *name);
extern RcPolicy rc_policy_from_name(const char *name);
extern RcPolicies *rc_policies_load(Oid relid);

static inline bool
rc_policies_need_whole_rows(const RcPolicies *policies)
{
	return policies->versioned || policies->counters != NIL;
}

#endif /* RC_CATALOG_POLICY_H */
