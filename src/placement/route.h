/*-------------------------------------------------------------------------
 *
 * route.h
 *	  On a hub: which workers get a row, and where a new tenant goes.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_PLACEMENT_ROUTE_H
#define RC_PLACEMENT_ROUTE_H

#include "placement/lookup.h"
#include "placement/name.h"

extern void rc_route_note(RcTenancy *tenancy, TupleTableSlot *old, TupleTableSlot *new, RcNote *note);
extern const RcTenant *rc_route_place(const char *name, int32 node_id, bool is_live);

#endif /* RC_PLACEMENT_ROUTE_H */
