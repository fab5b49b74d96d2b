/*-------------------------------------------------------------------------
 *
 * tenant.h
 *	  What a colocated table adds to applying a change by its version.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_TENANT_H
#define RC_APPLY_TENANT_H

#include "apply/plain.h"

/* Are the target's changes those of the fleet, for a colocated table? */
static inline bool
rc_target_is_colocated(const RcTarget *target)
{
	return rc_target_has_versions(target) && target->tracked->tenancy != NULL && target->writer->subscription->in_fleet;
}

/* The same, and is this node the hub? */
static inline bool
rc_target_places_tenants(const RcTarget *target)
{
	return rc_target_is_colocated(target) && target->tracked->tenancy->on_hub;
}

/* Or a worker? */
static inline bool
rc_target_holds_tenants(const RcTarget *target)
{
	return rc_target_is_colocated(target) && !target->tracked->tenancy->on_hub;
}

/* On a hub. */
extern bool rc_tenant_admits(const RcArrival *change);
extern bool rc_tenant_admits_found(const RcArrival *change, RcLeaf *leaf);
extern void rc_tenant_dismiss_stray(RcWriter *writer);
extern void rc_tenant_take_back(const RcArrival *change);

/* On a worker. */
extern bool rc_tenant_is_filling(const RcArrival *change);
extern bool rc_tenant_takes_copy(const RcArrival *change, const RcEntry *entry);
extern RcOutcome rc_tenant_take_row(const RcArrival *change);

/* In a copy, on either. */
extern bool rc_tenant_found_is_sources(RcLeaf *leaf);
extern bool rc_tenant_found_is_stray(RcLeaf *leaf);
extern bool rc_tenant_found_is_arriving(RcLeaf *leaf);

#endif /* RC_APPLY_TENANT_H */
