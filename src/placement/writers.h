/*-------------------------------------------------------------------------
 *
 * writers.h
 *	  The tenants that a transaction writes.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_PLACEMENT_WRITERS_H
#define RC_PLACEMENT_WRITERS_H

#include "placement/lookup.h"

extern RcTenant *rc_tenant_entered(const char *name, bool on_hub);
extern RcTenant *rc_tenant_enter(const char *name, bool on_hub);
extern RcTenant *rc_tenant_reread(const char *name);
extern void rc_tenant_leave(void);
extern void rc_tenants_raise_floor(TimestampTz floor);
extern TimestampTz rc_tenants_floor(void);
extern char *rc_tenants_query(const char *sql, const char *name, const char *argument);

#endif /* RC_PLACEMENT_WRITERS_H */
