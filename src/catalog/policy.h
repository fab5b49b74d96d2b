/*-------------------------------------------------------------------------
 *
 * policy.h
 *	  A table's conflict policies and counter columns.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_CATALOG_POLICY_H
#define RC_CATALOG_POLICY_H

#include "conflict/winner.h"

typedef struct RcPolicies
{
	RcPolicy by_kind[RC_CONFLICT_KINDS];
	char *resolvers[RC_CONFLICT_KINDS]; /* qualified names */
	List *counters;						/* column names */
	bool versioned;						/* some policy compares times */
} RcPolicies;

extern RcPolicies *rc_policies_load(Oid relid);

static inline bool
rc_policies_need_whole_rows(const RcPolicies *policies)
{
	return policies->versioned || policies->counters != NIL;
}

#endif /* RC_CATALOG_POLICY_H */
