/*-------------------------------------------------------------------------
 *
 * name.h
 *	  The name of a row's tenant.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_PLACEMENT_NAME_H
#define RC_PLACEMENT_NAME_H

#include "executor/tuptable.h"
#include "fmgr.h"

typedef struct RcTenantPrinter
{
	Oid type; /* its base type */
	FmgrInfo output;
	bool ignores_case;
} RcTenantPrinter;

/* What makes a table a colocated one. */
typedef struct RcTenancy
{
	const char *column;
	bool lists_tenants;
	bool on_hub;
	RcTenantPrinter printer;
	Oid layout; /* the row type that was last met, and the column's place in it */
	AttrNumber attnum;
} RcTenancy;

extern RcTenancy *rc_tenancy_create(TupleDesc desc, const char *column, bool lists_tenants, bool on_hub);
extern char *rc_tenant_of(RcTenancy *tenancy, TupleTableSlot *row);
extern void rc_tenant_put(RcTenancy *tenancy, const char *name, TupleTableSlot *row);

#endif /* RC_PLACEMENT_NAME_H */
