/*-------------------------------------------------------------------------
 *
 * guard.h
 *	  Refusing the writes that a node must not make for a tenant.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_PLACEMENT_GUARD_H
#define RC_PLACEMENT_GUARD_H

#include "utils/relcache.h"

#include "placement/name.h"

extern void rc_tenant_check_write(RcTenancy *tenancy, Relation rel, TupleTableSlot *old, TupleTableSlot *new);

#endif /* RC_PLACEMENT_GUARD_H */
