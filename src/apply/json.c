/*-------------------------------------------------------------------------
 *
 * json.c
 *	  Rows as jsonb, for the record of conflicts and for resolvers.
 *
 * A remote row is shown as the source sent it, without the help of the target table,
 * which may be the very thing that refuses it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/resowner.h"

#include "apply/json.h"
#include "apply/writer.h"
#include "base/errors.h"
#include "catalog/policy.h"

/* jsonb has a size limit. The stored change has the whole value. */
#define MAX_SHOWN_BYTES (16 * 1024 * 1024)

/* Call a polymorphic built-in function whose first argument is of "type". */
static Datum
call_with_type(Oid function, Oid type, int nargs, const NullableDatum *args)
{
	LOCAL_FCINFO(call, 2);
	FmgrInfo info;

	fmgr_info(function, &info);
	info.fn_expr = (Node *) makeFuncExpr(function, type, list_make1(makeNullConst(type, -1, InvalidOid)),
										 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
	InitFunctionCallInfoData(*call, &info, (short) nargs, InvalidOid, NULL, NULL);
	for (int i = 0; i < nargs; i++)
		call->args[i] = args[i];
	return FunctionCallInvoke(call);
}

static Jsonb *
to_json_value(Oid type, Datum value)
{
	return DatumGetJsonbP(call_with_type(F_TO_JSONB, type, 1, &(NullableDatum){value, false}));
}

/* Convert a stored row to a jsonb object, as to_jsonb() would. */
Jsonb *
rc_json_of_row(TupleTableSlot *row)
{
	return to_json_value(row->tts_tupleDescriptor->tdtypeid,
						 heap_copy_tuple_as_datum(ExecCopySlotHeapTuple(row), row->tts_tupleDescriptor));
}

static void
append_typed(StringInfo out, const RcColumn *column, const RcValue *value, int encoding)
{
	Jsonb *json;
	Oid input;
	Oid ioparam;

	if (column->form != RC_FORM_PRINTED)
		json = to_json_value(column->type, rc_value_decode(column, value, encoding));
	else if (OidIsValid(column->type))
	{
		getTypeInputInfo(column->type, &input, &ioparam);
		json = to_json_value(column->type, OidInputFunctionCall(
											   input, rc_value_print(column, value, encoding), ioparam, -1));
	}
	else
		json = to_json_value(TEXTOID, CStringGetTextDatum(rc_value_print(column, value, encoding)));
	JsonbToCString(out, &json->root, 0);
}

/* This cannot fail: bytes outside ASCII are written as escapes. */
static void
append_escaped(StringInfo out, const RcValue *value)
{
	StringInfoData ascii;

	initStringInfo(&ascii);
	for (int i = 0; i < value->length; i++)
	{
		unsigned char byte = value->data[i];

		if (byte == 0 || IS_HIGHBIT_SET(byte))
			appendStringInfo(&ascii, "\\x%02x", byte);
		else
			appendStringInfoChar(&ascii, (char) byte);
	}
	escape_json(out, ascii.data);
}

static Jsonb *
build_object(const RcTable *table, const RcValue *values, bool key_only, int encoding, bool typed)
{
	StringInfoData out;

	initStringInfo(&out);
	appendStringInfoChar(&out, '{');
	for (int i = 0; i < table->ncolumns; i++)
	{
		const RcColumn *column = &table->columns[i];

		if ((key_only && !column->is_key) || values[i].state == RC_VALUE_UNCHANGED)
			continue;
		if (out.len > 1)
			appendStringInfoChar(&out, ',');
		escape_json(&out, column->name);
		appendStringInfoChar(&out, ':');

		if (values[i].state == RC_VALUE_NULL)
			appendStringInfoString(&out, "null");
		else if (column->form != RC_FORM_INTEGER && values[i].length > MAX_SHOWN_BYTES)
			appendStringInfo(&out, "\"(%d bytes, too large to show)\"", values[i].length);
		else if (typed || (column->form != RC_FORM_STRING && column->form != RC_FORM_PRINTED))
			append_typed(&out, column, &values[i], encoding);
		else
			append_escaped(&out, &values[i]);
	}
	appendStringInfoChar(&out, '}');
	return DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(out.data)));
}

/*
 * Convert a row as it was sent, or its key alone, to a jsonb object; NULL gives NULL. If this
 * database cannot hold one of the values, the strings are shown with escapes.
 */
Jsonb *
rc_json_of_values(const RcTable *table, const RcValue *values, bool key_only, int encoding)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	Jsonb *volatile json = NULL;

	if (values == NULL)
		return NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(caller);
	PG_TRY();
	{
		json = build_object(table, values, key_only, encoding, true);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		if (!rc_error_blames_row(CopyErrorData()->sqlerrcode))
			PG_RE_THROW();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();

	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = owner;
	return json != NULL ? json : build_object(table, values, key_only, encoding, false);
}

/* The columns that the object names, as far as the source sends them too. */
static RcRow *
row_from_json(RcTarget *target, Jsonb *json)
{
	TupleDesc desc = RelationGetDescr(target->rel);
	NullableDatum args[] = {{0, true}, {PointerGetDatum(json), false}};
	HeapTupleHeader record =
		DatumGetHeapTupleHeader(call_with_type(F_JSONB_POPULATE_RECORD, desc->tdtypeid, 2, args));
	RcRow *row = rc_row_create(target->table->ncolumns);

	for (int i = 0; i < target->table->ncolumns; i++)
	{
		const char *name = target->table->columns[i].name;
		AttrNumber attnum = target->columns[i].attnum;

		row->given[i] = attnum != 0 &&
						getKeyJsonValueFromContainer(&json->root, name, (int) strlen(name), NULL) != NULL;
		if (row->given[i])
			row->values[i] = GetAttributeByNum(record, attnum, &row->nulls[i]);
	}
	return row;
}

/*
 * Ask the user's resolver, as the table's owner. Returns false to park the change.
 * Otherwise "kept" is the row to keep, or NULL to keep none.
 */
bool
rc_json_resolve(RcTarget *target, RcConflictKind kind, Jsonb *local, RcRow **kept)
{
	const RcWriter *writer = target->writer;
	Jsonb *remote = rc_json_of_values(target->table, writer->attempt.change->row, false, writer->encoding);
	char *signature = psprintf("%s(text, jsonb, jsonb)", target->policies->resolvers[kind]);
	LOCAL_FCINFO(call, 3);
	FmgrInfo resolver;
	Datum result;
	Jsonb *json;

	rc_writer_act_for(target->writer, target->rel);
	fmgr_info(DatumGetObjectId(DirectFunctionCall1(regprocedurein, CStringGetDatum(signature))),
			  &resolver);
	if (!rc_can_execute(GetUserId(), resolver.fn_oid))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, get_func_name(resolver.fn_oid));
	if (get_func_rettype(resolver.fn_oid) != JSONBOID || resolver.fn_retset)
		ereport(ERROR, errcode(ERRCODE_INVALID_FUNCTION_DEFINITION),
				errmsg("resolver %s must return jsonb", signature));
	if (resolver.fn_strict && (local == NULL || remote == NULL))
		return false;

	InitFunctionCallInfoData(*call, &resolver, 3, DEFAULT_COLLATION_OID, NULL, NULL);
	call->args[0] = (NullableDatum){CStringGetTextDatum(rc_conflict_kind_name(kind)), false};
	call->args[1] = (NullableDatum){PointerGetDatum(local), local == NULL};
	call->args[2] = (NullableDatum){PointerGetDatum(remote), remote == NULL};
	result = FunctionCallInvoke(call);
	rc_writer_next_command();
	if (call->isnull)
		return false;

	json = DatumGetJsonbP(result);
	*kept = NULL;
	if (strcmp(JsonbToCString(NULL, &json->root, 0), "null") == 0)
		return true;
	if (!JB_ROOT_IS_OBJECT(json))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("resolver %s returned something other than a row", signature));
	*kept = row_from_json(target, json);
	return true;
}
