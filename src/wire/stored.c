/*-------------------------------------------------------------------------
 *
 * stored.c
 *	  One change, stored with all that is needed to apply it later.
 *
 * A stored change is a hello, a table's description and a change, as frames with their
 * lengths before them. The hello gives the version of their layout.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "wire/stored.h"

static void
append_frame(void *out, const char *frame, int length)
{
	rc_put_bytes(out, frame, length);
}

/* Encode a change with its table's description, as it is kept in repcoord.conflict. */
bytea *
rc_stored_change_pack(const RcStoredChange *stored)
{
	StringInfoData out;
	RcFrameWriter writer;

	Assert((stored->table == NULL) == (stored->change.type == RC_MSG_TRUNCATE));

	initStringInfo(&out);
	appendStringInfoSpaces(&out, VARHDRSZ);
	rc_frame_writer_init(&writer, true, append_frame, &out);

	/* The names in a description that has been read are in our own encoding. */
	rc_write_hello(&writer, RC_STORED_CHANGE_VERSION, GetDatabaseEncoding());
	if (stored->table != NULL)
	{
		rc_write_table(&writer.messages, stored->table);
		rc_write_hello(&writer, RC_STORED_CHANGE_VERSION, stored->encoding);
		rc_write_change(&writer, stored->table, &stored->change);
	}
	rc_frame_flush(&writer);

	SET_VARSIZE(out.data, out.len);
	return (bytea *) out.data;
}

static void
read_message(RcReader *in, RcStoredChange *stored, RcChunks *chunks)
{
	RcMessageType type = rc_get_byte(in);

	/* The change points into its frame, and is laid out as its table says. */
	if (stored->change.type != RC_MSG_TRUNCATE)
		rc_wire_damaged("A parked change is followed by more.");

	if (type == RC_MSG_HELLO)
		stored->encoding = rc_read_hello(in, RC_STORED_CHANGE_VERSION);
	else if (type == RC_MSG_TABLE)
		stored->table = rc_read_table(in, stored->encoding);
	else if (type == RC_MSG_CHUNK)
		rc_read_chunk(in, chunks);
	else if (type == RC_MSG_STATE)
		rc_read_state(in, chunks);
	else if (type != RC_MSG_INSERT && type != RC_MSG_UPDATE && type != RC_MSG_DELETE && type != RC_MSG_LEAVE)
		rc_wire_damaged("A parked change has an unknown type.");
	else if (stored->table != NULL && rc_read_table_id(in) == stored->table->id)
	{
		stored->change.type = type;
		rc_read_change(in, stored->table, chunks, &stored->change);
	}
	else
		rc_wire_damaged("A parked change has no table.");
}

/*
 * Decode and check what rc_stored_change_pack() made. The result points into "bytes" and into
 * the current memory context.
 */
RcStoredChange
rc_stored_change_unpack(const bytea *bytes)
{
	RcReader frames = {VARDATA_ANY(bytes), VARDATA_ANY(bytes) + VARSIZE_ANY_EXHDR(bytes)};
	RcStoredChange stored = {.change.type = RC_MSG_TRUNCATE};
	RcChunks chunks = {.context = CurrentMemoryContext};
	StringInfoData scratch;

	initStringInfo(&scratch);
	while (!rc_at_end(&frames))
	{
		int length;
		const char *frame = rc_get_bytes(&frames, &length);
		RcReader in = rc_frame_open(frame, length, &scratch);

		do
			read_message(&in, &stored, &chunks);
		while (!rc_at_end(&in));
	}

	/* Or it would pass for a truncate, which is a hello and no more. */
	if (VARSIZE_ANY_EXHDR(bytes) == 0 ||
		(stored.change.type == RC_MSG_TRUNCATE && (stored.table != NULL || chunks.values != NIL || chunks.state.next != NULL)))
		rc_wire_damaged("A parked change is incomplete.");
	return stored;
}
