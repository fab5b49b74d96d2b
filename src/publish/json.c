/*-------------------------------------------------------------------------
 *
 * json.c
 *	  The format for outside consumers: one JSON object for each change.
 *
 * The objects have the shape of wal2json's format version 2. Values are printed under the settings
 * of base/session.c, while the names of types follow the consumer's search path, as wal2json's do.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/json.h"
#include "utils/timestamp.h"

#include "base/session.h"
#include "publish/format.h"
#include "publish/json_table.h"

typedef struct Json
{
	RcFormat format;
	LogicalDecodingContext *ctx;
	const RcJsonOptions *options;
	const char *search_path; /* the consumer's */

	/* The transaction at hand. The options may leave it no line. */
	int guc_level;
	bool has_lines;
} Json;

/* "txn" is NULL for a message that belongs to none. */
static StringInfo
start_object(Json *json, char action, const ReorderBufferTXN *txn, XLogRecPtr lsn)
{
	const RcJsonOptions *options = json->options;
	StringInfo out = json->ctx->out;

	OutputPluginPrepareWrite(json->ctx, true);
	appendStringInfo(out, "{\"action\":\"%c\"", action);
	if (options->include_xids)
		appendStringInfo(out, ",\"xid\":%s", txn != NULL ? psprintf("%u", txn->xid) : "null");
	if (options->include_timestamp && txn != NULL)
		rc_json_append_string(out, "timestamp", timestamptz_to_str(rc_format_commit_time(json->ctx, txn)));
	else if (options->include_timestamp)
		appendStringInfoString(out, ",\"timestamp\":null");
	if (options->include_origin)
		appendStringInfo(out, ",\"origin\":%s", txn != NULL ? psprintf("%u", txn->origin_id) : "null");
	if (options->include_lsn)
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
write_boundary(Json *json, char action, const ReorderBufferTXN *txn)
{
	StringInfo out;

	if (!json->options->include_transaction)
		return;
	out = start_object(json, action, txn, txn->final_lsn);
	if (json->options->include_lsn)
		appendStringInfo(out, ",\"nextlsn\":\"%X/%X\"", LSN_FORMAT_ARGS(txn->end_lsn));
	end_object(json);
}

static StringInfo
start_line(Json *json, char action, const ReorderBufferTXN *txn, XLogRecPtr lsn)
{
	if (txn != NULL && !json->has_lines)
	{
		json->has_lines = true;
		write_boundary(json, 'B', txn);
	}
	return start_object(json, action, txn, lsn);
}

static StringInfo
start_table_line(Json *json, char action, const ReorderBufferTXN *txn, XLogRecPtr lsn, const RcTable *table)
{
	StringInfo out = start_line(json, action, txn, lsn);

	if (json->options->include_schemas)
		rc_json_append_string(out, "schema", table->nspname);
	rc_json_append_string(out, "table", table->relname);
	return out;
}

static void
json_begin(RcFormat *format, ReorderBufferTXN *txn, const pg_uuid_t *author)
{
	Json *json = (Json *) format;

	json->guc_level = rc_session_fix_settings();
	json->has_lines = false;
}

static void
json_commit(RcFormat *format, ReorderBufferTXN *txn)
{
	Json *json = (Json *) format;

	if (json->has_lines)
		write_boundary(json, 'C', txn);
	rc_session_restore_settings(json->guc_level);
}

/* The description lasts as long as the plugin's cache entry. */
static const RcJsonTable *
describe(const Json *json, RcCachedTable *cached)
{
	if (unlikely(cached->described == 0))
	{
		MemoryContext caller = MemoryContextSwitchTo(cached->context);
		int guc_level = NewGUCNestLevel();

		(void) set_config_option("search_path", json->search_path, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
		cached->described = (uintptr_t) rc_json_describe(cached->source, json->options);
		rc_session_restore_settings(guc_level);
		MemoryContextSwitchTo(caller);
	}
	return (const RcJsonTable *) (uintptr_t) cached->described;
}

static void
append_value(const Json *json, Oid type, const char *printed)
{
	StringInfo out = json->ctx->out;

	switch (type)
	{
		case BOOLOID:
			appendStringInfoString(out, printed[0] == 't' ? "true" : "false");
			break;
		case BYTEAOID:
			escape_json(out, printed + strlen("\\x"));
			break;
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case OIDOID:
		case FLOAT4OID:
		case FLOAT8OID:
		case NUMERICOID:
			/* JSON has no number for NaN or the infinities. */
			if (json->options->numbers_as_strings || !isdigit((unsigned char) printed[printed[0] == '-']))
				escape_json(out, printed);
			else
				appendStringInfoString(out, printed);
			break;
		default:
			escape_json(out, printed);
	}
}

/* List the published columns of a new row or of an old row's identity, less unchanged large ones. */
static void
append_row(const Json *json, RcSource *source, const RcJsonTable *table, const TupleTableSlot *row, bool is_new)
{
	StringInfo out = json->ctx->out;
	const char *separator = "";

	appendStringInfoString(out, is_new ? ",\"columns\":[" : ",\"identity\":[");
	for (int i = 0; i < source->table.ncolumns; i++)
	{
		const RcJsonColumn *column = &table->columns[i];
		int attnum = source->projection->columns[i];

		if (!(is_new || bms_is_member(attnum, source->identity)) || rc_source_is_unchanged(row, attnum))
			continue;
		appendStringInfo(out, "%s%s,\"value\":", separator, column->head);
		if (row->tts_isnull[attnum - 1])
			appendStringInfoString(out, "null");
		else
			append_value(json, column->base_type, OutputFunctionCall(&source->output[i], row->tts_values[attnum - 1]));
		appendStringInfo(out, "%s}", is_new ? column->tail : "");
		separator = ",";
	}
	appendStringInfoChar(out, ']');
}

static void
json_outdated(RcFormat *format, ReorderBufferTXN *txn, XLogRecPtr lsn, const RcTable *table, const char *reason)
{
	Json *json = (Json *) format;

	if (!rc_json_wants_table(json->options, table->nspname, table->relname))
		return;
	rc_json_append_string(start_table_line(json, 'G', txn, lsn, table), "reason", reason);
	end_object(json);
}

static void
json_change(RcFormat *format, ReorderBufferTXN *txn, XLogRecPtr lsn, RcCachedTable *cached, const RcSourceChange *change)
{
	Json *json = (Json *) format;
	RcSource *source = cached->source;
	const RcJsonTable *table;
	StringInfo out;

	if (change->type == RC_MSG_GAP)
	{
		json_outdated(format, txn, lsn, &source->table, change->gap_reason);
		return;
	}
	table = describe(json, cached);
	if (!table->is_wanted || strchr(json->options->actions, change->type) == NULL)
		return;

	out = start_table_line(json, (char) change->type, txn, lsn, &source->table);
	if (change->type != RC_MSG_DELETE)
		append_row(json, source, table, change->new_row, true);
	if (change->type != RC_MSG_INSERT)
		append_row(json, source, table, change->old_row != NULL ? change->old_row : change->new_row, false);
	if (json->options->include_pk)
		appendStringInfo(out, ",\"pk\":[%s]", table->key);
	end_object(json);
}

static void
json_truncate(RcFormat *format, ReorderBufferTXN *txn, XLogRecPtr lsn, List *tables)
{
	Json *json = (Json *) format;
	ListCell *cell;

	foreach(cell, strchr(json->options->actions, 'T') != NULL ? tables : NIL)
	{
		const RcTable *table = lfirst(cell);

		if (!rc_json_wants_table(json->options, table->nspname, table->relname))
			continue;
		(void) start_table_line(json, 'T', txn, lsn, table);
		end_object(json);
	}
}

static void
json_message(RcFormat *format, ReorderBufferTXN *txn, XLogRecPtr lsn, const char *prefix, const char *content, int size)
{
	Json *json = (Json *) format;
	StringInfo out;

	if (!rc_json_wants_prefix(json->options, prefix))
		return;
	out = start_line(json, 'M', txn, lsn);
	appendStringInfo(out, ",\"transactional\":%s", txn != NULL ? "true" : "false");
	rc_json_append_string(out, "prefix", prefix);
	if (pg_verifymbstr(content, size, true))
		rc_json_append_string(out, "content", pnstrdup(content, size));
	else
	{
		char *digits = palloc0((Size) size * 2 + 1);

		(void) hex_encode(content, size, digits);
		appendStringInfo(out, ",\"content\":\"%s\",\"hex\":true", digits);
	}
	end_object(json);
}

/* Make the format that writes a line of JSON for each change. */
RcFormat *
rc_json_format(LogicalDecodingContext *ctx, const RcOutputOptions *options)
{
	Json *json = palloc0(sizeof(Json));

	json->format = (RcFormat){json_begin, json_change, json_truncate, json_commit, .outdated = json_outdated, .message = json_message};
	json->ctx = ctx;
	json->options = &options->lines;
	json->search_path = pstrdup(namespace_search_path);
	return &json->format;
}
