/*-------------------------------------------------------------------------
 *
 * message.c
 *	  The protocol's messages, each writer beside its reader.
 *
 * A stream of one small transaction, and one with a large value:
 *
 * 	H  B R I C  B V V V U C  P
 *
 * A table is described before its first row, and again when it changes.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "mb/pg_wchar.h"
#include "utils/memutils.h"

#include "wire/message.h"

/* Longer values travel in chunks, which keeps every frame small. */
#define MAX_INLINE_SIZE (16 * 1024)
#define CHUNK_SIZE		(256 * 1024)

#define COLUMN_IS_KEY		0x01
#define COLUMN_IS_GENERATED 0x02

static StringInfo
start_message(RcFrameWriter *writer, RcMessageType type)
{
	rc_put_byte(&writer->messages, type);
	return &writer->messages;
}

static bool
get_flag(RcReader *in)
{
	return rc_get_bounded(in, 1) == 1;
}

/* Write the message that opens a stream or a copy: the protocol's version and the text's encoding. */
void
rc_write_hello(RcFrameWriter *writer, int version, int encoding)
{
	StringInfo out = start_message(writer, RC_MSG_HELLO);

	rc_put_uint(out, version);
	rc_put_name(out, pg_encoding_to_char(encoding));
}

/* Read a hello, and refuse any other version than that.  Returns the source's encoding. */
int
rc_read_hello(RcReader *in, int expected_version)
{
	uint64 version = rc_get_uint(in);
	int length;
	const char *name;
	int encoding;

	if (version != (uint64) expected_version)
		ereport(ERROR,
				errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("the source speaks protocol version %llu, and this node version %d",
					   (unsigned long long) version, expected_version),
				errhint("Update repcoord on the older of the two nodes."));

	name = rc_get_bytes(in, &length);
	encoding = pg_char_to_encoding(pnstrdup(name, length));
	if (!PG_VALID_BE_ENCODING(encoding))
		rc_wire_damaged("The source's encoding is unknown.");
	return encoding;
}

/* Write a begin's fields, without its type. */
void
rc_put_begin(StringInfo out, const RcBegin *begin)
{
	rc_put_uint(out, begin->commit_lsn);
	rc_put_int(out, begin->commit_time);
	rc_put_uint(out, begin->relayed);
	if (begin->relayed)
		appendBinaryStringInfoNT(out, (const char *) begin->author.data, UUID_LEN);
}

/* Write the start of a transaction, which names its commit and any author other than us. */
void
rc_write_begin(RcFrameWriter *writer, const RcBegin *begin)
{
	rc_put_begin(start_message(writer, RC_MSG_BEGIN), begin);
}

/* Read a begin's fields, which a streamed transaction's blocks and commit have too. */
void
rc_read_begin(RcReader *in, RcBegin *begin)
{
	begin->commit_lsn = rc_get_uint(in);
	begin->commit_time = rc_get_int(in);
	begin->relayed = get_flag(in);
	if (begin->relayed)
		memcpy(begin->author.data, rc_get_raw(in, UUID_LEN), UUID_LEN);
}

/*
 * Write the end of a transaction. "commit_size" is the distance from its commit record's start
 * to that record's end.
 */
void
rc_write_commit(RcFrameWriter *writer, uint64 commit_size)
{
	rc_put_uint(start_message(writer, RC_MSG_COMMIT), commit_size);
	rc_frame_end_message(writer);
}

/* Read a commit, and return the position after its transaction. */
XLogRecPtr
rc_read_commit(RcReader *in, const RcBegin *begin)
{
	return begin->commit_lsn + rc_get_bounded(in, PG_UINT32_MAX);
}

/* Write a table's description. It goes to a plain buffer, so that the sender can keep it. */
void
rc_write_table(StringInfo out, const RcTable *table)
{
	rc_put_byte(out, RC_MSG_TABLE);
	rc_put_uint(out, table->id);
	rc_put_name(out, table->nspname);
	rc_put_name(out, table->relname);
	rc_put_uint(out, table->keyless);
	rc_put_uint(out, table->whole_rows);
	rc_put_int(out, table->serial);
	rc_put_uint(out, table->ncolumns);
	for (int i = 0; i < table->ncolumns; i++)
	{
		const RcColumn *column = &table->columns[i];

		rc_put_name(out, column->name);
		rc_put_uint(out, column->type);
		rc_put_int(out, column->typmod);
		rc_put_byte(out, (column->is_key ? COLUMN_IS_KEY : 0) |
							 (column->is_generated ? COLUMN_IS_GENERATED : 0));
	}
}

/* Read a table's description into the current memory context, with its names in our encoding. */
RcTable *
rc_read_table(RcReader *in, int encoding)
{
	RcTable *table = palloc(sizeof(RcTable));

	table->id = rc_read_table_id(in);
	table->nspname = rc_get_name(in, encoding);
	table->relname = rc_get_name(in, encoding);
	table->keyless = get_flag(in);
	table->whole_rows = get_flag(in);
	table->serial = rc_get_int(in);
	table->ncolumns = (int) rc_get_bounded(in, MaxHeapAttributeNumber);
	table->columns = palloc(sizeof(RcColumn) * table->ncolumns);
	for (int i = 0; i < table->ncolumns; i++)
	{
		RcColumn *column = &table->columns[i];
		uint8 flags;

		column->name = rc_get_name(in, encoding);
		column->type = (Oid) rc_get_bounded(in, OID_MAX);
		column->typmod = (int32) rc_get_int(in);
		column->form = rc_value_form(column->type);
		flags = rc_get_byte(in);
		column->is_key = (flags & COLUMN_IS_KEY) != 0;
		column->is_generated = (flags & COLUMN_IS_GENERATED) != 0;
	}
	return table;
}

static void
write_chunks(RcFrameWriter *writer, const RcValue *value)
{
	for (int done = 0; done < value->length; done += CHUNK_SIZE)
	{
		StringInfo out = start_message(writer, RC_MSG_CHUNK);

		rc_put_uint(out, value->length - done);
		rc_put_bytes(out, value->data + done, Min(CHUNK_SIZE, value->length - done));
		rc_frame_end_message(writer);
	}
}

/* Read a piece of a large value, and add it to "chunks". */
void
rc_read_chunk(RcReader *in, RcChunks *chunks)
{
	int remaining = (int) rc_get_bounded(in, MaxAllocSize - VARHDRSZ);
	int length;
	const char *data = rc_get_bytes(in, &length);
	RcValue *value;

	if (chunks->missing == 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(chunks->context);

		if (list_length(chunks->values) >= 2 * MaxHeapAttributeNumber)
			rc_wire_damaged("There are more large values than a change can have.");
		value = palloc(sizeof(RcValue));
		value->state = RC_VALUE_PRESENT;
		value->length = chunks->missing = remaining;
		value->data = palloc(remaining);
		chunks->values = lappend(chunks->values, value);
		MemoryContextSwitchTo(caller);
	}
	if (remaining != chunks->missing || length > remaining)
		rc_wire_damaged("A large value's chunks do not fit together.");

	value = llast(chunks->values);
	memcpy(unconstify(char *, value->data) + value->length - remaining, data, length);
	chunks->missing -= length;
}

/* Read the state of the next change. Its columns can be named only once that change names its table. */
void
rc_read_state(RcReader *in, RcChunks *chunks)
{
	int length;
	const char *data = rc_get_bytes(in, &length);
	char *kept;

	if (chunks->state.next != NULL)
		rc_wire_damaged("A change has two states.");
	kept = memcpy(MemoryContextAlloc(chunks->context, length), data, length);
	chunks->state = (RcReader){kept, kept + length};
}

/* Free what came ahead of the change that has just been dealt with. */
void
rc_chunks_release(RcChunks *chunks)
{
	if (likely(chunks->values == NIL && chunks->state.next == NULL))
		return;
	MemoryContextReset(chunks->context);
	chunks->values = NIL;
	chunks->used = 0;
	chunks->state = (RcReader){0};
}

static inline RcValueState
wire_state(const RcValue *value)
{
	if (value->state == RC_VALUE_PRESENT && value->length > MAX_INLINE_SIZE)
		return RC_VALUE_CHUNKED;
	return value->state;
}

/* Send a row's large values. Returns whether every value is present inline. */
static bool
prepare_row(RcFrameWriter *writer, const RcTable *table, const RcValue *values, bool key_only)
{
	bool plain = true;

	for (int i = 0; values != NULL && i < table->ncolumns; i++)
	{
		if ((key_only && !table->columns[i].is_key) ||
			wire_state(&values[i]) == RC_VALUE_PRESENT)
			continue;
		if (wire_state(&values[i]) == RC_VALUE_CHUNKED)
			write_chunks(writer, &values[i]);
		plain = false;
	}
	return plain;
}

/* In a row that is not plain, each value starts with its state. */
static void
write_row(StringInfo out, const RcTable *table, const RcValue *values, bool key_only,
		  bool plain)
{
	rc_put_uint(out, plain);
	for (int i = 0; i < table->ncolumns; i++)
	{
		if (key_only && !table->columns[i].is_key)
			continue;
		if (!plain)
		{
			rc_put_uint(out, wire_state(&values[i]));
			if (wire_state(&values[i]) != RC_VALUE_PRESENT)
				continue;
		}
		if (table->columns[i].form == RC_FORM_INTEGER)
			rc_put_int(out, values[i].integer);
		else
			rc_put_bytes(out, values[i].data, values[i].length);
	}
}

static RcValue *
read_row(RcReader *in, const RcTable *table, RcChunks *chunks, bool key_only, bool whole)
{
	RcValue *values = palloc(sizeof(RcValue) * table->ncolumns);
	bool plain = get_flag(in);

	for (int i = 0; i < table->ncolumns; i++)
	{
		RcValue *value = &values[i];
		bool is_integer = table->columns[i].form == RC_FORM_INTEGER;

		if (key_only && !table->columns[i].is_key)
		{
			value->state = RC_VALUE_UNCHANGED;
			continue;
		}

		value->state =
			plain ? RC_VALUE_PRESENT : (RcValueState) rc_get_bounded(in, RC_VALUE_CHUNKED);
		value->length = 0;
		if (value->state == RC_VALUE_PRESENT && is_integer)
			value->integer = rc_get_int(in);
		else if (value->state == RC_VALUE_PRESENT)
			value->data = rc_get_bytes(in, &value->length);
		else if (value->state == RC_VALUE_CHUNKED)
		{
			if (is_integer || chunks->used == list_length(chunks->values))
				rc_wire_damaged("A row refers to a large value that was not sent.");
			*value = *(RcValue *) list_nth(chunks->values, chunks->used++);
		}
		else if (value->state == RC_VALUE_UNCHANGED && whole)
			rc_wire_damaged("A value is missing from a key or from an inserted row.");
	}
	return values;
}

static StringInfo
start_change(RcFrameWriter *writer, const RcTable *table, const RcChange *change)
{
	if (change->state != NULL)
	{
		StringInfoData state;

		initStringInfo(&state);
		rc_put_state(&state, change->state, table->columns, table->ncolumns);
		rc_put_bytes(start_message(writer, RC_MSG_STATE), state.data, state.len);
		pfree(state.data);
	}
	return start_message(writer, change->leaves ? RC_MSG_LEAVE : change->type);
}

/* Write an insert, update or delete, with its large values and its state ahead of it. */
void
rc_write_change(RcFrameWriter *writer, const RcTable *table, const RcChange *change)
{
	bool plain_key = prepare_row(writer, table, change->key, !table->whole_rows);
	bool plain_row = prepare_row(writer, table, change->row, false);
	StringInfo out = start_change(writer, table, change);

	Assert((change->row == NULL) == (change->type == RC_MSG_DELETE));
	Assert(change->type == RC_MSG_UPDATE || (change->key == NULL) == (change->type == RC_MSG_INSERT));

	rc_put_uint(out, table->id);
	if (change->type == RC_MSG_UPDATE)
		rc_put_uint(out, change->key != NULL);
	if (change->key != NULL)
		write_row(out, table, change->key, !table->whole_rows, plain_key);
	if (change->row != NULL)
		write_row(out, table, change->row, false, plain_row);
	rc_frame_end_message(writer);
}

/* Read the source's OID for a table, with which each change starts. */
Oid
rc_read_table_id(RcReader *in)
{
	return (Oid) rc_get_bounded(in, OID_MAX);
}

/*
 * Read a change's key and row, which point into the frame and "chunks". The caller has set
 * change->type to the message's, and has read the table's id.
 */
void
rc_read_change(RcReader *in, const RcTable *table, RcChunks *chunks, RcChange *change)
{
	bool has_key = change->type == RC_MSG_UPDATE ? get_flag(in) : change->type != RC_MSG_INSERT;

	change->leaves = change->type == RC_MSG_LEAVE;
	if (change->leaves)
		change->type = RC_MSG_DELETE;
	change->state = chunks->state.next != NULL ? rc_get_state(&chunks->state, table->columns, table->ncolumns) : NULL;

	if (!rc_at_end(&chunks->state))
		rc_wire_damaged("A row's state is longer than its parts.");

	Assert(change->type == RC_MSG_INSERT || change->type == RC_MSG_UPDATE || change->type == RC_MSG_DELETE);

	change->key = has_key ? read_row(in, table, chunks, !table->whole_rows, true) : NULL;
	change->row = NULL;
	if (change->type != RC_MSG_DELETE)
		change->row = read_row(in, table, chunks, false, change->type == RC_MSG_INSERT);

	if (chunks->missing != 0 || chunks->used != list_length(chunks->values))
		rc_wire_damaged("A large value is incomplete or belongs to no row.");
}

/* Write a TRUNCATE of a list of table OIDs. */
void
rc_write_truncate(RcFrameWriter *writer, List *tables)
{
	StringInfo out = start_message(writer, RC_MSG_TRUNCATE);
	ListCell *cell;

	rc_put_uint(out, list_length(tables));
	foreach(cell, tables)
		rc_put_uint(out, ((const RcTable *) lfirst(cell))->id);
	rc_frame_end_message(writer);
}

/* Read a TRUNCATE, and return its list of table OIDs. */
List *
rc_read_truncate(RcReader *in)
{
	List *table_ids = NIL;

	for (uint64 count = rc_get_uint(in); count > 0; count--)
		table_ids = lappend_oid(table_ids, rc_read_table_id(in));
	return table_ids;
}

/* Write how far the source has sent all commits, between two transactions. */
void
rc_write_position(RcFrameWriter *writer, const RcPosition *position)
{
	StringInfo out = start_message(writer, RC_MSG_POSITION);

	rc_put_uint(out, position->lsn);
	rc_put_int(out, position->sent_at);
	rc_put_uint(out, position->caught_up);
	rc_put_uint(out, position->awaited);
	rc_put_uint(out, position->urgent);
}

/* Read how far the source has sent all commits. */
void
rc_read_position(RcReader *in, RcPosition *position)
{
	position->lsn = rc_get_uint(in);
	position->sent_at = rc_get_int(in);
	position->caught_up = get_flag(in);
	position->awaited = get_flag(in);
	position->urgent = get_flag(in);
}

/* Write a DDL step. It can be large, so it always goes ahead in chunks. */
void
rc_write_ddl(RcFrameWriter *writer, const char *step)
{
	write_chunks(writer, &(RcValue){RC_VALUE_PRESENT, (int) strlen(step), step, 0});
	start_message(writer, RC_MSG_DDL);
}

/* Return the DDL step that has come in chunks, in our encoding. */
char *
rc_read_ddl(RcChunks *chunks, int encoding)
{
	const RcValue *step;

	if (chunks->values == NIL || list_length(chunks->values) != 1 || chunks->missing != 0)
		rc_wire_damaged("A DDL step is incomplete.");
	step = linitial(chunks->values);
	return pg_any_to_server(pnstrdup(step->data, step->length), (int) strnlen(step->data, step->length),
							encoding);
}

/* Tell the subscriber to fetch its list of tables again, for that one's sake. */
void
rc_write_rules_changed(RcFrameWriter *writer, Oid table_id)
{
	rc_put_uint(start_message(writer, RC_MSG_RULES_CHANGED), table_id);
}

/* Write how many of a table's blocks a copy has read. In a stream, it is only a sign of life. */
void
rc_write_scanned(RcFrameWriter *writer, uint64 done, uint64 total)
{
	StringInfo out = start_message(writer, RC_MSG_SCANNED);

	rc_put_uint(out, done);
	rc_put_uint(out, total);
}

/* Read a copy's progress, and return the fraction of the table that is done, from 0 to 1. */
double
rc_read_scanned(RcReader *in)
{
	uint64 done = rc_get_uint(in);
	uint64 total = rc_get_uint(in);

	return done >= total ? 1.0 : (double) done / (double) total;
}

/* Read the source's id of a streamed transaction, or of a subtransaction in it. */
TransactionId
rc_read_xid(RcReader *in)
{
	return (TransactionId) rc_get_bounded(in, PG_UINT32_MAX);
}

/*
 * Write a block of a streamed transaction, in a frame of its own. The frame inside is
 * compressed already, and the subscriber passes it on as it is.
 */
void
rc_write_stream_block(RcFrameWriter *writer, const RcStreamBlock *block)
{
	bool compress = writer->compress;
	StringInfo out;

	rc_frame_flush(writer);
	out = start_message(writer, RC_MSG_STREAM_BLOCK);
	rc_put_uint(out, block->xid);
	rc_put_begin(out, &block->begin);
	rc_put_bytes(out, block->frame, block->length);

	writer->compress = false;
	rc_frame_flush(writer);
	writer->compress = compress;
}

/* Read a block of a streamed transaction. Its frame points into the input, and is not checked yet. */
RcStreamBlock
rc_read_stream_block(RcReader *in)
{
	RcStreamBlock block = {.xid = rc_read_xid(in)};

	rc_read_begin(in, &block.begin);
	block.frame = rc_get_bytes(in, &block.length);
	return block;
}

/* Write, inside a block, that the changes which follow are this subtransaction's. */
void
rc_write_subxact(RcFrameWriter *writer, TransactionId subxid)
{
	rc_put_uint(start_message(writer, RC_MSG_SUBXACT), subxid);
}

/* Write the commit of a streamed transaction. It reads as an xid, a begin and a commit. */
void
rc_write_stream_commit(RcFrameWriter *writer, TransactionId xid, const RcBegin *begin, uint64 commit_size)
{
	StringInfo out = start_message(writer, RC_MSG_STREAM_COMMIT);

	rc_put_uint(out, xid);
	rc_put_begin(out, begin);
	rc_put_uint(out, commit_size);
	rc_frame_end_message(writer);
}

/* Write the abort of a streamed subtransaction, or of the whole if the two xids are equal. */
void
rc_write_stream_abort(RcFrameWriter *writer, TransactionId xid, TransactionId subxid)
{
	StringInfo out = start_message(writer, RC_MSG_STREAM_ABORT);

	rc_put_uint(out, xid);
	rc_put_uint(out, subxid);
	rc_frame_end_message(writer);
}

/* Write a gap, in place of a change that cannot be sent. The reason holds no row data. */
void
rc_write_gap(RcFrameWriter *writer, const RcGap *gap)
{
	StringInfo out = start_message(writer, RC_MSG_GAP);

	rc_put_uint(out, gap->table_id);
	rc_put_uint(out, gap->partition);
	rc_put_name(out, gap->reason);
	rc_frame_end_message(writer);
}

/* Read a gap. */
RcGap
rc_read_gap(RcReader *in, int encoding)
{
	RcGap gap = {rc_read_table_id(in)};

	gap.partition = rc_read_table_id(in);
	gap.reason = rc_get_name(in, encoding);
	return gap;
}

/* Write that a table's rows are gone: those that meet the condition, or all. */
void
rc_write_clearing(RcFrameWriter *writer, const RcClearing *clearing)
{
	StringInfo out = start_message(writer, RC_MSG_CLEARING);

	rc_put_uint(out, clearing->table_id);
	rc_put_name(out, clearing->condition != NULL ? clearing->condition : "");
	rc_put_uint(out, clearing->is_relayed);
	rc_put_uint(out, clearing->state != NULL);
	if (clearing->state != NULL)
		rc_put_state(out, clearing->state, NULL, 0);
	rc_frame_end_message(writer);
}

/* Read which of a table's rows are gone. */
RcClearing
rc_read_clearing(RcReader *in, int encoding)
{
	RcClearing clearing = {rc_read_table_id(in)};
	const char *condition = rc_get_name(in, encoding);

	clearing.condition = condition[0] != '\0' ? condition : NULL;
	clearing.is_relayed = get_flag(in);
	if (get_flag(in))
		clearing.state = rc_get_state(in, NULL, 0);
	return clearing;
}

/* Write, ahead of a copy's description of its table, what the source has purged and seen. */
void
rc_write_horizon(RcFrameWriter *writer, const RcHorizon *horizon)
{
	StringInfo out = start_message(writer, RC_MSG_HORIZON);

	rc_put_int(out, horizon->settled_at);
	rc_put_int(out, horizon->seen);
}

/* Read what a copy's source has purged and seen. */
RcHorizon
rc_read_horizon(RcReader *in)
{
	RcHorizon horizon = {rc_get_time(in)};

	horizon.seen = rc_get_time(in);
	return horizon;
}

/* Leave out of an update the values that are neither stamped nor part of the key. */
void
rc_change_keep_stamped(const RcTable *table, RcChange *change)
{
	for (int i = 0; i < table->ncolumns; i++)
	{
		if (!table->columns[i].is_key && rc_stamp_find(change->state->stamps, table->columns[i].name) == NULL)
			change->row[i].state = RC_VALUE_UNCHANGED;
	}
}
