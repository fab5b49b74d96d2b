/*-------------------------------------------------------------------------
 *
 * json.c
 *	  The format for outside consumers: one JSON object for each change.
 *
 * The objects have the shape of wal2json's format version 2.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/timestamp.h"

#include "publish/format.h"

typedef struct Json
{
	RcFormat format;
	LogicalDecodingContext *ctx;
	const RcOutputOptions *options;
} Json;

static StringInfo
start_object(Json *json, char action, ReorderBufferTXN *txn, XLogRecPtr lsn)
{
	StringInfo out = json->ctx->out;

	OutputPluginPrepareWrite(json->ctx, true);
	appendStringInfo(out, "{\"action\":\"%c\"", action);
	if (json->options->include_xids)
		appendStringInfo(out, ",\"xid\":%u", txn->xid);
	if (json->options->include_timestamp)
		appendStringInfo(out, ",\"timestamp\":\"%s\"",
						 timestamptz_to_str(txn->xact_time.commit_time));
	if (json->options->include_lsn)
		appendStringInfo(out, ",\"lsn\":\"%X/%X\"", LSN_FORMAT_ARGS(lsn));
	return out;
}

static void
end_object(Json *json)
{
	appendStringInfoChar(json->ctx->out, '}');
	OutputPluginWrite(json->ctx, true);
}

static void
append_string_field(StringInfo out, const char *name, const char *value)
{
	appendStringInfo(out, ",\"%s\":", name);
	escape_json(out, value);
}

static void
append_table_name(StringInfo out, const RcTable *table)
{
	append_string_field(out, "schema", table->nspname);
	append_string_field(out, "table", table->relname);
}

static void
write_boundary(Json *json, char action, ReorderBufferTXN *txn)
{
	StringInfo out;

	if (!json->options->include_transaction)
		return;
	out = start_object(json, action, txn, txn->final_lsn);
	if (json->options->include_lsn)
		appendStringInfo(out, ",\"nextlsn\":\"%X/%X\"", LSN_FORMAT_ARGS(txn->end_lsn));
	end_object(json);
}

static void
json_begin(RcFormat *format, ReorderBufferTXN *txn, const pg_uuid_t *author)
{
	write_boundary((Json *) format, 'B', txn);
}

static void
json_commit(RcFormat *format, ReorderBufferTXN *txn)
{
	write_boundary((Json *) format, 'C', txn);
}

static void
append_value(Json *json, Oid type, FmgrInfo *output, Datum datum)
{
	StringInfo out = json->ctx->out;
	const char *printed;

	if (type == BYTEAOID)
	{
		/* Bare hex digits, whatever bytea_output says. */
		datum = DirectFunctionCall2(binary_encode, datum, CStringGetTextDatum("hex"));
		escape_json(out, TextDatumGetCString(datum));
		return;
	}

	printed = OutputFunctionCall(output, datum);
	switch (type)
	{
		case BOOLOID:
			appendStringInfoString(out, DatumGetBool(datum) ? "true" : "false");
			break;
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case OIDOID:
		case FLOAT4OID:
		case FLOAT8OID:
		case NUMERICOID:
			/* JSON has no number for NaN or the infinities. */
			if (json->options->numbers_as_strings)
				escape_json(out, printed);
			else if (isalpha((unsigned char) printed[printed[0] == '-']))
				appendStringInfoString(out, "null");
			else
				appendStringInfoString(out, printed);
			break;
		default:
			escape_json(out, printed);
	}
}

/* List the published columns that are among "wanted", less unchanged large ones. */
static void
append_row(Json *json, const char *field, RcSource *source, const TupleTableSlot *row,
		   const Bitmapset *wanted)
{
	StringInfo out = json->ctx->out;
	const char *separator = "";

	appendStringInfo(out, ",\"%s\":[", field);
	for (int i = 0; i < source->table.ncolumns; i++)
	{
		int attnum = source->projection->columns[i];

		if (!bms_is_member(attnum, wanted) || rc_source_is_unchanged(row, attnum))
			continue;

		appendStringInfo(out, "%s{\"name\":", separator);
		separator = ",";
		escape_json(out, source->table.columns[i].name);
		if (json->options->include_types)
			append_string_field(out, "type", source->type_names[i]);
		appendStringInfoString(out, ",\"value\":");
		if (row->tts_isnull[attnum - 1])
			appendStringInfoString(out, "null");
		else
			append_value(json, TupleDescAttr(row->tts_tupleDescriptor, attnum - 1)->atttypid,
						 &source->output[i], row->tts_values[attnum - 1]);
		appendStringInfoChar(out, '}');
	}
	appendStringInfoChar(out, ']');
}

static void
json_change(RcFormat *format, ReorderBufferTXN *txn, XLogRecPtr lsn, RcCachedTable *table,
			const RcSourceChange *change)
{
	Json *json = (Json *) format;
	RcSource *source = table->source;
	StringInfo out = start_object(json, (char) change->type, txn, lsn);

	append_table_name(out, &source->table);
	if (change->type == RC_MSG_GAP)
		append_string_field(out, "reason", change->gap_reason);
	if (change->type == RC_MSG_INSERT || change->type == RC_MSG_UPDATE)
		append_row(json, "columns", source, change->new_row, source->projection->published);
	if (change->type == RC_MSG_UPDATE || change->type == RC_MSG_DELETE)
		append_row(json, "identity", source, change->old_row ? change->old_row : change->new_row,
				   source->identity);
	end_object(json);
}

static void
json_truncate(RcFormat *format, ReorderBufferTXN *txn, XLogRecPtr lsn, List *tables)
{
	ListCell *cell;

	foreach(cell, tables)
	{
		append_table_name(start_object((Json *) format, 'T', txn, lsn), lfirst(cell));
		end_object((Json *) format);
	}
}

/* Make the format that writes a line of JSON for each change. */
RcFormat *
rc_json_format(LogicalDecodingContext *ctx, const RcOutputOptions *options)
{
	Json *json = palloc0(sizeof(Json));

	json->format = (RcFormat){json_begin, json_change, json_truncate, json_commit};
	json->ctx = ctx;
	json->options = options;
	return &json->format;
}
