/*-------------------------------------------------------------------------
 *
 * policy.c
 *	  A table's conflict policies and counter columns.
 *
 * The output plugin reads them too: a table that has several writers sends whole rows.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "catalog/access.h"
#include "catalog/policy.h"

/* The columns of repcoord.conflict_policy. */
enum
{
	POLICY_RELID,
	POLICY_SUBJECT, /* a kind or, for a counter, a column */
	POLICY_POLICY,
	POLICY_RESOLVER,
};

/* A kind of conflict as the tables and views give it. */
const char *
rc_conflict_kind_name(RcConflictKind kind)
{
	static const char *const names[RC_CONFLICT_KINDS] = {
		[RC_INSERT_EXISTS] = "insert_exists",
		[RC_UPDATE_ORIGIN_DIFFERS] = "update_origin_differs",
		[RC_UPDATE_EXISTS] = "update_exists",
		[RC_UPDATE_MISSING] = "update_missing",
		[RC_DELETE_ORIGIN_DIFFERS] = "delete_origin_differs",
		[RC_DELETE_MISSING] = "delete_missing",
		[RC_MULTIPLE_UNIQUE_CONFLICTS] = "multiple_unique_conflicts",
		[RC_APPLY_ERROR] = "apply_error",
	};

	return names[kind];
}

/* The kind of conflict of that name. An unknown one is an error. */
RcConflictKind
rc_conflict_kind_from_name(const char *name)
{
	for (int kind = 0; kind < RC_CONFLICT_KINDS; kind++)
	{
		if (strcmp(rc_conflict_kind_name(kind), name) == 0)
			return kind;
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("unknown kind of conflict \"%s\"", name));
}

/* The policy of that name. An unknown one is an error. */
RcPolicy
rc_policy_from_name(const char *name)
{
	static const char *const names[] = {"default", "apply_remote", "keep_local", "last_update_wins",
										"first_update_wins", "park", "error", "custom"};

	for (size_t i = 0; i < lengthof(names); i++)
	{
		if (strcmp(names[i], name) == 0)
			return (RcPolicy) i;
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("unknown conflict policy \"%s\"", name));
}

static void
add_policy(RcPolicies *policies, const RcTableScan *scan)
{
	Datum subject = rc_access_get(scan, POLICY_SUBJECT, NULL);
	Datum name = rc_access_get(scan, POLICY_POLICY, NULL);
	bool no_resolver;
	Datum resolver = rc_access_get(scan, POLICY_RESOLVER, &no_resolver);
	RcConflictKind kind;
	RcPolicy policy;

	if (strcmp(TextDatumGetCString(name), "counter") == 0)
	{
		policies->counters = lappend(policies->counters, TextDatumGetCString(subject));
		return;
	}

	kind = rc_conflict_kind_from_name(TextDatumGetCString(subject));
	policy = policies->by_kind[kind] = rc_policy_from_name(TextDatumGetCString(name));
	if (!no_resolver)
		policies->resolvers[kind] = TextDatumGetCString(resolver);
	if (policy == RC_POLICY_LAST_UPDATE_WINS || policy == RC_POLICY_FIRST_UPDATE_WINS)
		policies->versioned = true;
}

/* Read the policies and counter columns that are set on this very table. */
RcPolicies *
rc_policies_load(Oid relid)
{
	RcPolicies *policies = palloc0(sizeof(RcPolicies));
	RcTableScan scan = rc_access_begin("conflict_policy", NULL, 1, (Datum[]){ObjectIdGetDatum(relid)});

	while (rc_access_next(&scan))
		add_policy(policies, &scan);
	rc_access_end(&scan);
	return policies;
}
