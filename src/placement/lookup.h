/*-------------------------------------------------------------------------
 *
 * lookup.h
 *	  Where a tenant lives, as a hub or a worker knows it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_PLACEMENT_LOOKUP_H
#define RC_PLACEMENT_LOOKUP_H

#include "datatype/timestamp.h"
#include "utils/snapshot.h"

#include "catalog/note.h"

/* What a worker does with a tenant. placement/20_orders.sql draws the transitions. */
typedef enum RcHold
{
	RC_HOLD_NONE,
	RC_HOLD_ARRIVING,
	RC_HOLD_DUE,
	RC_HOLD_SERVING,
	RC_HOLD_LEAVING,
	RC_HOLD_LEFT,
	RC_HOLD_PURGING,
	RC_HOLD_GONE,
} RcHold;

typedef struct RcTenant
{
	const char *name;
	bool is_known;

	/* On a hub. */
	RcRoute route;
	bool is_live;
	uint64 routed_at;  /* the count of ended transactions when the route was last read, or 0 */
	bool is_dismissed; /* this transaction has told its source to give it up */

	/* On a worker. */
	RcHold hold;
	TimestampTz since;
	TimestampTz ordered_at;
	const char *other_node;
} RcTenant;

typedef struct RcTenantCache RcTenantCache;

/* A NULL snapshot is the latest. */
extern RcTenant rc_tenant_read(const char *name, bool on_hub, Snapshot snapshot);
extern RcTenantCache *rc_tenant_cache_create(bool on_hub, Snapshot snapshot);
extern RcTenant *rc_tenant_cache_find(RcTenantCache *cache, const char *name);
extern RcTenant *rc_tenant_cache_read(RcTenantCache *cache, const char *name);
extern const RcTenant *rc_tenant_cache_get(RcTenantCache *cache, const char *name);
extern uint64 rc_tenant_hash(const char *name);

/* Does the worker have all of the tenant's rows, and perhaps changes that its hub lacks? */
static inline bool
rc_tenant_is_whole(const RcTenant *tenant)
{
	return tenant->hold == RC_HOLD_SERVING || tenant->hold == RC_HOLD_LEAVING;
}

#endif /* RC_PLACEMENT_LOOKUP_H */
