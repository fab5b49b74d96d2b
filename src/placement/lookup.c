/*-------------------------------------------------------------------------
 *
 * lookup.c
 *	  Where a tenant lives, as a hub or a worker knows it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "catalog/access.h"
#include "placement/lookup.h"

/* The first columns of repcoord.placement. */
enum
{
	PLACEMENT_TENANT,
	PLACEMENT_NODE_ID,
	PLACEMENT_NEXT_NODE_ID,
	PLACEMENT_IS_LIVE,
};

/* The columns of repcoord.held_tenant. */
enum
{
	HELD_TENANT,
	HELD_STATE,
	HELD_SINCE,
	HELD_ORDERED_AT,
	HELD_OTHER_NODE,
};

/* A cache that has this many starts again. */
#define MAX_CACHED 20000

typedef struct Cached
{
	uint64 hash;
	RcTenant tenant;
} Cached;

struct RcTenantCache
{
	bool on_hub;
	Snapshot snapshot;
	MemoryContext context; /* of the entries */
	HTAB *entries;
};

PG_FUNCTION_INFO_V1(repcoord_is_served_by);

/* As hashtextextended() with a seed of 0, by which SQL finds a tenant's locks. */
uint64
rc_tenant_hash(const char *name)
{
	return hash_bytes_extended((const unsigned char *) name, (int) strlen(name), 0);
}

static void
read_placement(const RcTableScan *scan, RcTenant *tenant)
{
	bool stays;
	Datum next = rc_access_get(scan, PLACEMENT_NEXT_NODE_ID, &stays);

	tenant->route = (RcRoute){{DatumGetInt32(rc_access_get(scan, PLACEMENT_NODE_ID, NULL)), stays ? 0 : DatumGetInt32(next)}};
	tenant->is_live = DatumGetBool(rc_access_get(scan, PLACEMENT_IS_LIVE, NULL));
}

static void
read_hold(const RcTableScan *scan, RcTenant *tenant)
{
	static const char *const states[] = {"", "arriving", "due", "serving", "leaving", "left", "purging", "gone"};
	const char *state = TextDatumGetCString(rc_access_get(scan, HELD_STATE, NULL));
	bool isnull;
	Datum other = rc_access_get(scan, HELD_OTHER_NODE, &isnull);

	while (tenant->hold < RC_HOLD_GONE && strcmp(states[tenant->hold], state) != 0)
		tenant->hold++;
	tenant->since = DatumGetTimestampTz(rc_access_get(scan, HELD_SINCE, NULL));
	tenant->ordered_at = DatumGetTimestampTz(rc_access_get(scan, HELD_ORDERED_AT, NULL));
	tenant->other_node = isnull ? NULL : TextDatumGetCString(other);
}

/* Look a tenant up, into the current memory context. */
RcTenant
rc_tenant_read(const char *name, bool on_hub, Snapshot snapshot)
{
	RcTableScan scan = rc_access_begin(on_hub ? "placement" : "held_tenant", snapshot, 1, (Datum[]){CStringGetTextDatum(name)});
	RcTenant tenant = {name, rc_access_next(&scan)};

	if (tenant.is_known && on_hub)
		read_placement(&scan, &tenant);
	else if (tenant.is_known)
		read_hold(&scan, &tenant);
	rc_access_end(&scan);
	return tenant;
}

static void
empty(RcTenantCache *cache)
{
	HASHCTL control = {.keysize = sizeof(uint64), .entrysize = sizeof(Cached), .hcxt = cache->context};

	MemoryContextReset(cache->context);
	cache->entries = hash_create("repcoord tenants", 8, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

/* Make a cache, which lasts as long as the current memory context. What it returns lasts until the next read. */
RcTenantCache *
rc_tenant_cache_create(bool on_hub, Snapshot snapshot)
{
	RcTenantCache *cache = palloc(sizeof(RcTenantCache));

	*cache = (RcTenantCache){on_hub, snapshot, AllocSetContextCreate(CurrentMemoryContext, "repcoord tenants", ALLOCSET_DEFAULT_SIZES)};
	empty(cache);
	return cache;
}

/* Returns NULL unless the cache has that tenant. */
RcTenant *
rc_tenant_cache_find(RcTenantCache *cache, const char *name)
{
	Cached *cached = hash_search(cache->entries, &(uint64){rc_tenant_hash(name)}, HASH_FIND, NULL);

	return cached != NULL && strcmp(cached->tenant.name, name) == 0 ? &cached->tenant : NULL;
}

/* Read a tenant into the cache, whether or not it is there. */
RcTenant *
rc_tenant_cache_read(RcTenantCache *cache, const char *name)
{
	RcTenant tenant = rc_tenant_read(name, cache->on_hub, cache->snapshot);
	Cached *cached;

	if (hash_get_num_entries(cache->entries) >= MAX_CACHED)
		empty(cache);
	tenant.name = MemoryContextStrdup(cache->context, name);
	tenant.other_node = tenant.other_node != NULL ? MemoryContextStrdup(cache->context, tenant.other_node) : NULL;
	cached = hash_search(cache->entries, &(uint64){rc_tenant_hash(name)}, HASH_ENTER, NULL);
	cached->tenant = tenant;
	return &cached->tenant;
}

/* Look a tenant up through the cache. A NULL name gives one that is not known. */
const RcTenant *
rc_tenant_cache_get(RcTenantCache *cache, const char *name)
{
	static const RcTenant nobody;
	const RcTenant *tenant = name != NULL ? rc_tenant_cache_find(cache, name) : &nobody;

	return tenant != NULL ? tenant : rc_tenant_cache_read(cache, name);
}

/* On a hub: is the tenant of that name placed on the node with that id? On a worker, which gives 0: does it serve it? */
Datum
repcoord_is_served_by(PG_FUNCTION_ARGS)
{
	int32 node_id = PG_GETARG_INT32(1);
	const RcTenant *tenant;

	if (fcinfo->flinfo->fn_extra == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);

		fcinfo->flinfo->fn_extra = rc_tenant_cache_create(node_id != 0, NULL);
		MemoryContextSwitchTo(caller);
	}
	tenant = rc_tenant_cache_get(fcinfo->flinfo->fn_extra, text_to_cstring(PG_GETARG_TEXT_PP(0)));
	PG_RETURN_BOOL(node_id != 0 ? tenant->route.workers[0] == node_id : rc_tenant_is_whole(tenant));
}
