/*-------------------------------------------------------------------------
 *
 * writers.c
 *	  The tenants that a transaction writes.
 *
 * A writer takes a shared lock on its tenant, and then reads where that lives.
 * Nobody takes a lock that conflicts.  A move commits its change, and
 * then finds in pg_locks the writers that may not have seen it: see repcoord.open_writers().
 * So no writer ever waits here, and a move waits for no other tenant's.
 *
 * The lock table is finite, so a transaction that writes many tenants takes one lock for all.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "base/query.h"
#include "base/session.h"
#include "catalog/installed.h"
#include "placement/writers.h"

#define MAX_TENANT_LOCKS 32

/* All of this transaction. */
static struct
{
	MemoryContext context;
	RcTenantCache *cache;
	int locks;
	LOCKTAG last_lock;
	bool has_counted_last;
	TimestampTz floor;
} entered;

static void
at_xact_event(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE)
		memset(&entered, 0, sizeof(entered));
}

/* It may have made a tenant. The locks stay. */
static void
at_subxact_event(SubXactEvent event, SubTransactionId subxact, SubTransactionId parent, void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB && entered.cache != NULL)
	{
		MemoryContextReset(entered.context);
		entered.cache = NULL;
	}
}

/* Return a tenant as this transaction has entered it, or NULL. */
RcTenant *
rc_tenant_entered(const char *name, bool on_hub)
{
	static bool registered;

	if (unlikely(!registered))
	{
		RegisterXactCallback(at_xact_event, NULL);
		RegisterSubXactCallback(at_subxact_event, NULL);
		registered = true;
	}
	if (entered.context == NULL)
		entered.context = AllocSetContextCreate(TopTransactionContext, "repcoord writer", ALLOCSET_SMALL_SIZES);
	if (entered.cache == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(entered.context);

		entered.cache = rc_tenant_cache_create(on_hub, NULL);
		MemoryContextSwitchTo(caller);
	}
	return rc_tenant_cache_find(entered.cache, name);
}

static void
take_lock(const char *name)
{
	ResourceOwner caller = CurrentResourceOwner;
	uint64 hash = rc_tenant_hash(name);
	bool is_own = entered.locks < MAX_TENANT_LOCKS;

	SET_LOCKTAG_OBJECT(entered.last_lock, MyDatabaseId, rc_catalog_relid("placement"), is_own ? (uint32) hash : 0,
					   is_own ? 1 + ((hash >> 32) & 0x3FFF) : 0);
	CurrentResourceOwner = TopTransactionResourceOwner;
	entered.has_counted_last = LockAcquire(&entered.last_lock, AccessShareLock, false, false) == LOCKACQUIRE_OK;
	entered.locks += entered.has_counted_last;
	CurrentResourceOwner = caller;
}

/* Become a writer of a tenant, unless this transaction is one, and return it. It lasts until the next call here. */
RcTenant *
rc_tenant_enter(const char *name, bool on_hub)
{
	RcTenant *tenant = rc_tenant_entered(name, on_hub);

	if (tenant != NULL)
		return tenant;
	take_lock(name);
	return rc_tenant_cache_read(entered.cache, name);
}

/* Take up what this transaction has made of a tenant that it has entered. */
RcTenant *
rc_tenant_reread(const char *name)
{
	return rc_tenant_cache_read(entered.cache, name);
}

/* Take back the last rc_tenant_enter(), before an error. A savepoint must not keep a move waiting. */
void
rc_tenant_leave(void)
{
	ResourceOwner caller = CurrentResourceOwner;

	CurrentResourceOwner = TopTransactionResourceOwner;
	(void) LockRelease(&entered.last_lock, AccessShareLock, false);
	entered.locks -= entered.has_counted_last;
	CurrentResourceOwner = caller;
}

/* Have this transaction's versions be later than that. */
void
rc_tenants_raise_floor(TimestampTz floor)
{
	entered.floor = Max(entered.floor, floor);
}

/* What they have to be later than. */
TimestampTz
rc_tenants_floor(void)
{
	return entered.floor;
}

/* Run a query about a tenant. The writer has no rights on our tables, and needs none. */
char *
rc_tenants_query(const char *sql, const char *name, const char *argument)
{
	RcRoleScope scope;
	char *answer;

	rc_role_enter(BOOTSTRAP_SUPERUSERID, &scope);
	(void) rc_session_fix_settings();
	answer = rc_query_value(sql, name, argument);
	rc_role_leave(&scope);
	return answer;
}
