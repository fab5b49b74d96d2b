/*-------------------------------------------------------------------------
 *
 * wire.c
 *	  Fuzzes the readers of frames, messages, values, row states and parked changes.
 *
 * The first byte says what the rest is. Frames get a right checksum here, so that
 * damage gets in. What a reader accepts must be written and read back unchanged, and
 * each value must be one that its type's own input function would take.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "port/pg_bswap.h"
#include "port/pg_crc32c.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "backend.h"
#include "wire/stored.h"

enum
{
	AS_MESSAGES,
	AS_FRAME,
	AS_STORED_CHANGE,
	AS_DETAILS,
	INPUT_KINDS,
};

typedef struct Stream
{
	int encoding;
	RcTable *table;
	RcChunks chunks;
	RcBegin begin;
	bool in_block;
} Stream;

/* A stored entry names columns by their place, and a dropped one has no name. */
static const RcColumn entry_columns[] = {{"id"}, {""}, {"v"}};

static void read_frame(Stream *stream, const char *frame, int length);

static void
check_value(const RcColumn *column, const RcValue *value, int encoding)
{
	char *text = rc_value_print(column, value, encoding);
	Oid input;
	Oid ioparam;

	if (!pg_verifymbstr(text, (int) strlen(text), true))
		elog(ERROR, "a value has the wrong encoding");
	if (column->form == RC_FORM_PRINTED)
		return;
	if (column->form == RC_FORM_NUMERIC)
	{
		Datum number = rc_value_decode(column, value, encoding);

		DirectFunctionCall1(hash_numeric, number);
		DirectFunctionCall2(numeric_sub, number, number);
	}

	getTypeInputInfo(column->type, &input, &ioparam);
	PG_TRY();
	{
		OidInputFunctionCall(input, text, ioparam, -1);
	}
	PG_CATCH();
	{
		elog(ERROR, "type %u does not take the value \"%.100s\"", column->type, text);
	}
	PG_END_TRY();
}

static void
check_row(const RcTable *table, const RcValue *values, int encoding)
{
	for (int i = 0; values != NULL && i < table->ncolumns; i++)
	{
		if (values[i].state == RC_VALUE_PRESENT)
			check_value(&table->columns[i], &values[i], encoding);
	}
}

static void
check_change(const RcStoredChange *stored)
{
	bytea *packed;
	bytea *repacked;
	RcStoredChange unpacked;

	if (stored->change.type == RC_MSG_TRUNCATE)
		return;
	check_row(stored->table, stored->change.key, stored->encoding);
	check_row(stored->table, stored->change.row, stored->encoding);

	packed = rc_stored_change_pack(stored);
	unpacked = rc_stored_change_unpack(packed);
	repacked = rc_stored_change_pack(&unpacked);
	if (VARSIZE(packed) != VARSIZE(repacked) || memcmp(packed, repacked, VARSIZE(packed)) != 0)
		elog(ERROR, "a change is not the same once it has been parked");
}

static void
read_change(Stream *stream, RcReader *in, RcMessageType type)
{
	RcStoredChange stored = {.table = stream->table, .encoding = stream->encoding, .change.type = type};

	if (stream->table == NULL)
		rc_wire_damaged("There is no table.");
	(void) rc_read_table_id(in);
	rc_read_change(in, stream->table, &stream->chunks, &stored.change);
	check_change(&stored);
	rc_chunks_release(&stream->chunks);
}

static void
read_clearing(Stream *stream, RcReader *in)
{
	RcClearing clearing = rc_read_clearing(in, stream->encoding);

	if (clearing.condition != NULL && !pg_verifymbstr(clearing.condition, (int) strlen(clearing.condition), true))
		elog(ERROR, "a condition has the wrong encoding");
	if (clearing.state != NULL && (clearing.state->totals != NIL || clearing.state->stamps != NIL))
		elog(ERROR, "the state of a clearing names a column");
}

static void
read_block(Stream *stream, RcReader *in)
{
	RcStreamBlock block = rc_read_stream_block(in);

	if (stream->in_block)
		rc_wire_damaged("A block holds another.");
	stream->in_block = true;
	read_frame(stream, block.frame, block.length);
	stream->in_block = false;
}

static void
read_message(Stream *stream, RcReader *in)
{
	RcMessageType type = rc_get_byte(in);

	switch (type)
	{
		case RC_MSG_HELLO:
			stream->encoding = rc_read_hello(in, RC_PROTOCOL_VERSION);
			return;
		case RC_MSG_BEGIN:
			rc_read_begin(in, &stream->begin);
			return;
		case RC_MSG_COMMIT:
			(void) rc_read_commit(in, &stream->begin);
			return;
		case RC_MSG_TABLE:
			stream->table = rc_read_table(in, stream->encoding);
			return;
		case RC_MSG_CHUNK:
			rc_read_chunk(in, &stream->chunks);
			return;
		case RC_MSG_INSERT:
		case RC_MSG_UPDATE:
		case RC_MSG_DELETE:
		case RC_MSG_LEAVE:
			read_change(stream, in, type);
			return;
		case RC_MSG_TRUNCATE:
			(void) rc_read_truncate(in);
			return;
		case RC_MSG_CLEARING:
			read_clearing(stream, in);
			return;
		case RC_MSG_POSITION:
			rc_read_position(in, &(RcPosition){0});
			return;
		case RC_MSG_RULES_CHANGED:
			(void) rc_read_table_id(in);
			return;
		case RC_MSG_GAP:
			(void) cstring_to_text(rc_read_gap(in, stream->encoding).reason);
			return;
		case RC_MSG_SCANNED:
			(void) rc_read_scanned(in);
			return;
		case RC_MSG_STATE:
			rc_read_state(in, &stream->chunks);
			return;
		case RC_MSG_HORIZON:
			(void) rc_read_horizon(in);
			return;
		case RC_MSG_DDL:
			(void) cstring_to_text(rc_read_ddl(&stream->chunks, stream->encoding));
			rc_chunks_release(&stream->chunks);
			return;
		case RC_MSG_STREAM_BLOCK:
			read_block(stream, in);
			return;
		case RC_MSG_SUBXACT:
		case RC_MSG_STREAM_COMMIT:
		case RC_MSG_STREAM_ABORT:
			(void) rc_read_xid(in);
			return;
	}
	rc_wire_damaged("A message has an unknown type.");
}

static StringInfo
with_checksum(const char *data, int length)
{
	StringInfo frame = makeStringInfo();
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, data, length);
	FIN_CRC32C(crc);
	crc = pg_hton32(crc);
	appendBinaryStringInfo(frame, data, length);
	appendBinaryStringInfo(frame, (const char *) &crc, sizeof(crc));
	return frame;
}

static void
read_frame(Stream *stream, const char *data, int length)
{
	StringInfo frame = with_checksum(data, length);

	for (RcReader in = rc_frame_open(frame->data, frame->len, makeStringInfo()); !rc_at_end(&in);)
		read_message(stream, &in);
}

static void
read_stored_change(RcReader *in)
{
	StringInfo frames = makeStringInfo();
	RcStoredChange stored;

	while (!rc_at_end(in))
	{
		int length;
		const char *data = rc_get_bytes(in, &length);
		StringInfo frame = with_checksum(data, length);

		rc_put_bytes(frames, frame->data, frame->len);
	}
	stored = rc_stored_change_unpack(cstring_to_text_with_len(frames->data, frames->len));
	check_change(&stored);
}

static StringInfo
rewrite_details(RcReader in)
{
	StringInfo out = makeStringInfo();
	RcRowState state = {0};

	rc_get_details(&in, &state, entry_columns, lengthof(entry_columns));
	rc_put_details(out, &state, entry_columns, lengthof(entry_columns));
	return out;
}

static void
read_details(RcReader in)
{
	StringInfo once = rewrite_details(in);
	StringInfo twice = rewrite_details((RcReader){once->data, once->data + once->len});

	if (once->len != twice->len || memcmp(once->data, twice->data, once->len) != 0)
		elog(ERROR, "a state is not the same once it has been stored");
}

void
fuzz_input(const char *data, int length)
{
	RcReader in = {data, data + length};
	int kind = rc_get_byte(&in) % INPUT_KINDS;
	Stream stream = {
		.encoding = PG_UTF8,
		.chunks.context = AllocSetContextCreate(CurrentMemoryContext, "chunks", ALLOCSET_SMALL_SIZES),
	};

	if (kind == AS_FRAME)
		read_frame(&stream, in.next, length - 1);
	else if (kind == AS_STORED_CHANGE)
		read_stored_change(&in);
	else if (kind == AS_DETAILS)
		read_details(in);
	while (kind == AS_MESSAGES && !rc_at_end(&in))
		read_message(&stream, &in);
}

static void
add_seed(int kind, const char *data, int length)
{
	StringInfo seed = makeStringInfo();

	rc_put_byte(seed, kind);
	if (kind == AS_STORED_CHANGE)
		rc_put_uint(seed, length);
	appendBinaryStringInfo(seed, data, length);
	fuzz_add_seed(seed->data, seed->len);
}

static void
add_frame(void *kind, const char *frame, int length)
{
	add_seed(*(int *) kind, frame, length - (int) sizeof(pg_crc32c));
}

static void
add_messages(RcFrameWriter *writer, int kind)
{
	if (kind == AS_FRAME)
		add_seed(AS_MESSAGES, writer->messages.data, writer->messages.len);
	writer->sink_arg = &kind;
	rc_frame_flush(writer);
}

static void
add_value_seeds(RcFrameWriter *writer, Oid type, char *text, const RcRowState *state)
{
	RcColumn columns[] = {
		{"id", INT4OID, -1, true, false, RC_FORM_INTEGER},
		{"v", type, -1, false, false, rc_value_form(type)},
	};
	RcTable table = {.id = 1, .nspname = "s", .relname = "t", .ncolumns = 2, .columns = columns};
	RcValue row[2] = {{.integer = 1}, {.data = text, .length = (int) strlen(text)}};
	RcChange changes[] = {
		{RC_MSG_INSERT, NULL, row, state},
		{RC_MSG_UPDATE, row, row, state},
		{RC_MSG_DELETE, row, NULL, state},
		{RC_MSG_DELETE, row, NULL, state, .leaves = true},
	};
	Oid input;
	Oid ioparam;

	getTypeInputInfo(type, &input, &ioparam);
	if (columns[1].form != RC_FORM_PRINTED)
		rc_value_encode(&columns[1], NULL, OidInputFunctionCall(input, text, ioparam, -1), &row[1]);
	for (size_t i = 0; i < lengthof(changes); i++)
	{
		for (int stored = 0; stored <= 1; stored++)
		{
			rc_write_hello(writer, stored ? RC_STORED_CHANGE_VERSION : RC_PROTOCOL_VERSION, i == 1 ? PG_LATIN1 : PG_UTF8);
			rc_write_table(&writer->messages, &table);
			rc_write_change(writer, &table, &changes[i]);
			add_messages(writer, stored ? AS_STORED_CHANGE : AS_FRAME);
		}
	}
}

static void
add_state_seeds(RcFrameWriter *writer)
{
	RcTotal total = {"v", .writer = 7, .since = 1000, .added = {3, "-12.5"}, .removed = {1, "NaN"}};
	RcStamp stamp = {"v", .time = 2000, .after = 1000, .is_own = true};
	RcRowState states[] = {
		{.version = {.time = 1000, .step = 2}, .at_commit = true, .totals = list_make1(&total), .former_totals = list_make1(&total)},
		{.stored_at = 2000, .stamps = list_make1(&stamp), .birth_xid = 700, .may_be_older = true, .was_updated = true},
	};

	for (size_t i = 0; i < lengthof(states); i++)
	{
		StringInfo details = makeStringInfo();

		add_value_seeds(writer, INT8OID, "1", &states[i]);
		rc_put_details(details, &states[i], entry_columns, lengthof(entry_columns));
		add_seed(AS_DETAILS, details->data, details->len);
	}
}

void
fuzz_add_seeds(void)
{
	static const struct
	{
		Oid type;
		char *text;
	} values[] = {
		{BOOLOID, "t"},
		{INT2OID, "-32768"},
		{INT8OID, "9223372036854775807"},
		{FLOAT4OID, "1.5"},
		{FLOAT8OID, "NaN"},
		{DATEOID, "4714-11-24 BC"},
		{TIMEOID, "24:00"},
		{TIMESTAMPOID, "294276-12-31 23:59:59"},
		{TIMESTAMPTZOID, "infinity"},
		{BYTEAOID, "\\x00ff"},
		{UUIDOID, "00112233-4455-6677-8899-aabbccddeeff"},
		{TEXTOID, "caf\xc3\xa9"},
		{NUMERICOID, "-12345.678"},
		{NUMERICOID, "1e-300"},
		{NUMERICOID, "Infinity"},
		{JSONBOID, "{}"},
	};
	RcBegin begin = {.commit_lsn = 1000, .relayed = true};
	RcFrameWriter writer;

	rc_frame_writer_init(&writer, true, add_frame, &(int){AS_FRAME});
	for (size_t i = 0; i < lengthof(values); i++)
		add_value_seeds(&writer, values[i].type, values[i].text, NULL);
	add_value_seeds(&writer, TEXTOID, psprintf("%600s", "compressed"), NULL);
	add_value_seeds(&writer, TEXTOID, psprintf("%17000s", "chunked"), &(RcRowState){0});
	add_state_seeds(&writer);

	rc_write_begin(&writer, &begin);
	rc_write_ddl(&writer, "{}");
	rc_write_truncate(&writer, list_make2(&(RcTable){1}, &(RcTable){2}));
	rc_write_gap(&writer, &(RcGap){.table_id = 1, .partition = 2, .reason = "why"});
	rc_write_clearing(&writer, &(RcClearing){.table_id = 1, .condition = "(id < 10)"});
	rc_write_clearing(&writer, &(RcClearing){.table_id = 1, .is_relayed = true, .state = &(RcRowState){.at_commit = true}});
	rc_write_rules_changed(&writer, 1);
	rc_write_subxact(&writer, 7);
	rc_write_commit(&writer, 48);
	rc_write_position(&writer, &(RcPosition){.lsn = 2000});
	rc_write_scanned(&writer, 1, 2);
	rc_write_horizon(&writer, &(RcHorizon){.settled_at = 1000, .seen = 2000});
	add_messages(&writer, AS_FRAME);

	writer.sink_arg = &(int){AS_FRAME};
	rc_write_stream_block(&writer, &(RcStreamBlock){.xid = 7, .begin = begin, .frame = "\0\2N\7", .length = 4});
}
