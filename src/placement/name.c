/*-------------------------------------------------------------------------
 *
 * name.c
 *	  The name of a row's tenant.
 *
 * A tenant's name is its key in print.  Equal keys must have one name, on every node and
 * under any settings, so a type that prints equal values differently gets its plainest form.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/lsyscache.h"

#include "base/names.h"
#include "base/session.h"
#include "placement/name.h"

PG_FUNCTION_INFO_V1(repcoord_tenant_name);

/* Prepare to print values of a type, in the current memory context. */
static void
init_printer(RcTenantPrinter *printer, Oid type)
{
	Oid output;

	printer->type = getBaseType(type);
	getTypeOutputInfo(printer->type, &output, &(bool){false});
	fmgr_info(output, &printer->output);
	printer->ignores_case = printer->type >= FirstNormalObjectId && strcmp(get_func_name(output), "citextout") == 0;
}

/* The name of the tenant that has this key. */
static char *
print_name(RcTenantPrinter *printer, Datum value)
{
	int guc_level;
	char *name;

	switch (printer->type)
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case TEXTOID:
		case UUIDOID:
		case VARCHAROID:
			return OutputFunctionCall(&printer->output, value);
		case BPCHAROID:
			return TextDatumGetCString(DirectFunctionCall1(rtrim1, value));
		case NUMERICOID:
			return OutputFunctionCall(&printer->output, DirectFunctionCall1(numeric_trim_scale, value));
		default:
			guc_level = rc_session_fix_settings();
			name = OutputFunctionCall(&printer->output, value);
			rc_session_restore_settings(guc_level);
			return printer->ignores_case ? str_tolower(name, strlen(name), DEFAULT_COLLATION_OID) : name;
	}
}

/* Describe the tenancy of a table with that layout. */
RcTenancy *
rc_tenancy_create(TupleDesc desc, const char *column, bool lists_tenants, bool on_hub)
{
	RcTenancy *tenancy = palloc(sizeof(RcTenancy));

	*tenancy = (RcTenancy){column, lists_tenants, on_hub};
	init_printer(&tenancy->printer, rc_attribute_named(desc, column)->atttypid);
	return tenancy;
}

static AttrNumber
find_column(RcTenancy *tenancy, TupleDesc desc)
{
	if (unlikely(tenancy->layout != desc->tdtypeid))
	{
		tenancy->attnum = rc_attribute_named(desc, tenancy->column)->attnum;
		tenancy->layout = desc->tdtypeid;
	}
	return tenancy->attnum;
}

/* The tenant of a row of the table or of a partition. NULL if there is no row, or it has none. */
char *
rc_tenant_of(RcTenancy *tenancy, TupleTableSlot *row)
{
	bool isnull = true;
	Datum value = row != NULL ? slot_getattr(row, find_column(tenancy, row->tts_tupleDescriptor), &isnull) : (Datum) 0;

	return isnull ? NULL : print_name(&tenancy->printer, value);
}

/* Give a virtual row that lacks a tenant this one, which may be NULL. */
void
rc_tenant_put(RcTenancy *tenancy, const char *name, TupleTableSlot *row)
{
	int index = find_column(tenancy, row->tts_tupleDescriptor) - 1;
	Oid input;
	Oid ioparam;

	if (name == NULL || !row->tts_isnull[index])
		return;
	getTypeInputInfo(tenancy->printer.type, &input, &ioparam);
	row->tts_values[index] = OidInputFunctionCall(input, pstrdup(name), ioparam, -1);
	row->tts_isnull[index] = false;
}

/* The name of the tenant whose key is the argument. */
Datum
repcoord_tenant_name(PG_FUNCTION_ARGS)
{
	if (fcinfo->flinfo->fn_extra == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
		RcTenantPrinter *printer = palloc(sizeof(RcTenantPrinter));

		init_printer(printer, get_fn_expr_argtype(fcinfo->flinfo, 0));
		fcinfo->flinfo->fn_extra = printer;
		MemoryContextSwitchTo(caller);
	}
	PG_RETURN_TEXT_P(cstring_to_text(print_name(fcinfo->flinfo->fn_extra, PG_GETARG_DATUM(0))));
}
