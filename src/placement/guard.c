/*-------------------------------------------------------------------------
 *
 * guard.c
 *	  Refusing the writes that a node must not make for a tenant.
 *
 * A write that is refused never waits for its tenant instead: it has read that tenant's rows
 * already, and they may have been but some.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "base/errors.h"
#include "node/standing.h"
#include "placement/guard.h"
#include "placement/writers.h"

RC_NORETURN static void
refuse_on_worker(const RcTenant *tenant)
{
	const char *name = tenant->name;

	rc_tenant_leave();
	if (rc_standing_is_doubtful(rc_standing()) || (tenant->hold == RC_HOLD_LEAVING && tenant->other_node == NULL))
		ereport(ERROR,
				errcode(RC_ERRCODE_TENANT_ELSEWHERE),
				errmsg("tenant \"%s\" may have moved before this node was promoted or restored", name),
				errhint("It is served again once the node has heard from its hub. repcoord.health() says what that needs."));
	if (tenant->hold == RC_HOLD_NONE)
		ereport(ERROR,
				errcode(RC_ERRCODE_TENANT_ELSEWHERE),
				errmsg("tenant \"%s\" is not served by this node", name),
				errhint("Ask repcoord.tenant_worker() on the hub. A new tenant's own row comes before its others."));
	if (tenant->hold >= RC_HOLD_LEAVING)
		ereport(ERROR,
				errcode(RC_ERRCODE_TENANT_ELSEWHERE),
				tenant->hold == RC_HOLD_LEAVING ? errmsg("tenant \"%s\" is moving to node \"%s\"", name, tenant->other_node)
												: errmsg("tenant \"%s\" has moved to node \"%s\"", name, tenant->other_node),
				errhint("Ask repcoord.tenant_worker() on the hub, and run the transaction again there."));
	ereport(ERROR,
			errcode(RC_ERRCODE_TENANT_ELSEWHERE),
			errmsg("tenant \"%s\" had yet to arrive on this node when the transaction began", name),
			errhint("Ask repcoord.tenant_worker() on the hub, and run the transaction again there."));
}

/* Has the writer seen all of the rows of a tenant that is served now? */
static bool
has_seen_arrival(const RcTenant *tenant)
{
	RcTenant then;

	if (tenant->since == 0)
		return true;
	then = rc_tenant_read(tenant->name, false, GetActiveSnapshot());
	return rc_tenant_is_whole(&then) && tenant->since <= GetCurrentTransactionStartTimestamp();
}

static void
require_served(const char *name, bool may_make)
{
	const RcTenant *tenant;

	if (rc_tenant_entered(name, false) != NULL)
		return;
	tenant = rc_tenant_enter(name, false);
	if (tenant->hold == RC_HOLD_NONE && may_make)
	{
		rc_tenants_query("SELECT repcoord.hold_new_tenant($1) WHERE $2 IS NULL", name, NULL);
		tenant = rc_tenant_reread(name);
	}
	if (tenant->hold != RC_HOLD_SERVING || !has_seen_arrival(tenant) || rc_standing_is_doubtful(rc_standing()))
		refuse_on_worker(tenant);

	/* The clock of the node that it came from may be ahead of ours. */
	rc_tenants_raise_floor(tenant->ordered_at);
}

/* A worker would keep the row if it missed the change, and others that refer to it in any case. */
static void
check_new_tenant_on_hub(Relation rel, const char *former, const char *name)
{
	RcRoute from = rc_tenant_enter(former, true)->route;
	RcRoute to = name != NULL ? rc_tenant_enter(name, true)->route : (RcRoute){{0}};

	for (size_t i = 0; i < lengthof(from.workers); i++)
	{
		if (from.workers[i] != 0 && !rc_route_has(to, from.workers[i]))
			ereport(ERROR,
					errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot take a row of table \"%s\" from tenant \"%s\" off its worker", RelationGetRelationName(rel), former),
					errhint("Delete the row and insert it again, or first move both tenants to one node."));
	}
}

/* Check a local write of a colocated table. An insert has no old row, and a delete no new one. */
void
rc_tenant_check_write(RcTenancy *tenancy, Relation rel, TupleTableSlot *old, TupleTableSlot *new)
{
	const char *former = rc_tenant_of(tenancy, old);
	const char *name = rc_tenant_of(tenancy, new);
	bool changes_tenant = former != NULL && new != NULL && (name == NULL || strcmp(former, name) != 0);

	if (changes_tenant && tenancy->lists_tenants)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot change the key of tenant \"%s\"", former),
				errhint("Make a new tenant on the same node, give it the rows, and delete this one."));
	if (tenancy->on_hub)
	{
		if (changes_tenant)
			check_new_tenant_on_hub(rel, former, name);
		return;
	}

	if ((old != NULL && former == NULL) || (new != NULL &&name == NULL))
		ereport(ERROR,
				errcode(ERRCODE_NOT_NULL_VIOLATION),
				errmsg("a worker cannot write a row of table \"%s\" whose tenant column \"%s\" is null", RelationGetRelationName(rel), tenancy->column),
				errhint("Give the row a tenant. Rows that have none live on the hub, and are written there."));
	if (former != NULL)
		require_served(former, false);
	if (name != NULL)
		require_served(name, tenancy->lists_tenants);
}
