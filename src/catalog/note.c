/*-------------------------------------------------------------------------
 *
 * note.c
 *	  Notes for the output plugin, and on whose behalf a transaction wrote.
 *
 * A note is a row that is inserted into repcoord.wal_note and deleted at once. Unlike
 * a logical message, it cannot be written by just anyone.
 *
 * That costs more than the row that it tells of, so a writer gathers such notes into bundles.
 *
 * A neutral transaction ran on this node but changed nothing of its own accord: it
 * rewrote a table, or wrote a source's rows. Meeting its rows is no conflict.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
#include "utils/memutils.h"

#include "catalog/access.h"
#include "catalog/note.h"

/* The columns of repcoord.wal_note. */
enum
{
	NOTE_RELID,
	NOTE_DELETED,
	NOTE_AUTHOR,
	NOTE_SOURCE,
	NOTE_SET_NAME,
	NOTE_STEP,
	NOTE_KIND,
	NOTE_FOR_ALL,
	NOTE_WRITTEN,
	NOTE_STATE,
	NOTE_ROUTE,
	NOTE_NATTS,
};

/* The columns of repcoord.neutral_xid. */
enum
{
	NEUTRAL_RELID,
	NEUTRAL_XID,
	NEUTRAL_SUBSCRIPTION,
	NEUTRAL_NATTS,
};

/* A bundle of this size is not stored out of line. */
#define MAX_BUNDLE (BLCKSZ - 200)

/* It begins with room for a bytea's header. */
static StringInfo bundle;

static RcColumn *
name_columns(TupleDesc desc)
{
	RcColumn *columns = palloc(sizeof(RcColumn) * desc->natts);

	for (int i = 0; i < desc->natts; i++)
		columns[i].name = NameStr(TupleDescAttr(desc, i)->attname);
	return columns;
}

/* A state as a note holds it. "desc" is that of the note's relation, and may be NULL if the state names no column. */
bytea *
rc_note_pack_state(const RcRowState *state, TupleDesc desc)
{
	StringInfoData out;

	initStringInfo(&out);
	appendStringInfoSpaces(&out, VARHDRSZ);
	rc_put_state(&out, state, desc != NULL ? name_columns(desc) : NULL, desc != NULL ? desc->natts : 0);
	SET_VARSIZE(out.data, out.len);
	return (bytea *) out.data;
}

/* A note's state, or NULL. Its names point into "desc". */
RcRowState *
rc_note_unpack_state(const RcNote *note, TupleDesc desc)
{
	const char *data = note->state != NULL ? VARDATA_ANY(note->state) : NULL;

	return data != NULL ? rc_get_state(&(RcReader){data, data + VARSIZE_ANY_EXHDR(note->state)}, name_columns(desc), desc->natts)
						: NULL;
}

static Datum
pack_row(HeapTuple row)
{
	return row != NULL ? PointerGetDatum(cstring_to_text_with_len((const char *) row->t_data, (int) row->t_len)) : (Datum) 0;
}

static HeapTuple
copy_row(const char *data, int length)
{
	HeapTuple row = palloc0(sizeof(HeapTupleData));

	row->t_len = length;
	row->t_data = memcpy(palloc(length), data, length);
	return row;
}

static HeapTuple
unpack_row(Datum value, bool isnull)
{
	const bytea *bytes = isnull ? NULL : DatumGetByteaPP(value);

	return bytes != NULL ? copy_row(VARDATA_ANY(bytes), (int) VARSIZE_ANY_EXHDR(bytes)) : NULL;
}

static void
put_routes(StringInfo out, const RcNote *note)
{
	for (size_t i = 0; i < lengthof(note->old_route.workers); i++)
	{
		rc_put_uint(out, note->old_route.workers[i]);
		rc_put_uint(out, note->new_route.workers[i]);
	}
}

static void
get_routes(RcReader *in, RcNote *note)
{
	for (size_t i = 0; i < lengthof(note->old_route.workers); i++)
	{
		note->old_route.workers[i] = (int32) rc_get_uint(in);
		note->new_route.workers[i] = (int32) rc_get_uint(in);
	}
}

static Datum
pack_routes(const RcNote *note)
{
	static const RcRoute none;
	StringInfoData out;

	if (memcmp(&note->old_route, &none, sizeof(none)) == 0 && memcmp(&note->new_route, &none, sizeof(none)) == 0)
		return (Datum) 0;
	initStringInfo(&out);
	put_routes(&out, note);
	return PointerGetDatum(cstring_to_text_with_len(out.data, out.len));
}

static RcReader
read_bytes(const bytea *bytes)
{
	return (RcReader){VARDATA_ANY(bytes), VARDATA_ANY(bytes) + VARSIZE_ANY_EXHDR(bytes)};
}

static void
insert_note(const RcNote *note)
{
	const RcProvenance *provenance = note->provenance;
	Datum values[NOTE_NATTS] = {
		[NOTE_RELID] = ObjectIdGetDatum(note->relid),
		[NOTE_DELETED] = pack_row(note->old_row),
		[NOTE_AUTHOR] = PointerGetDatum(provenance != NULL ? &provenance->author : NULL),
		[NOTE_SOURCE] = PointerGetDatum(provenance != NULL ? &provenance->source : NULL),
		[NOTE_SET_NAME] = note->set_name != NULL ? CStringGetTextDatum(note->set_name) : (Datum) 0,
		[NOTE_STEP] = note->text != NULL ? CStringGetTextDatum(note->text) : (Datum) 0,
		[NOTE_KIND] = CharGetDatum((char) note->kind),
		[NOTE_FOR_ALL] = BoolGetDatum(note->reach == RC_REACH_ALL),
		[NOTE_WRITTEN] = pack_row(note->new_row),
		[NOTE_STATE] = PointerGetDatum(note->state),
		[NOTE_ROUTE] = pack_routes(note),
	};
	bool nulls[NOTE_NATTS];

	for (int i = 0; i < NOTE_NATTS; i++)
		nulls[i] = values[i] == (Datum) 0 && i != NOTE_RELID && i != NOTE_FOR_ALL;
	rc_access_insert("wal_note", NOTE_NATTS, values, nulls, false);
}

static StringInfo
make_bundle(void)
{
	StringInfo made = makeStringInfo();

	appendStringInfoSpaces(made, VARHDRSZ);
	return made;
}

static void
write_bundle(StringInfo full)
{
	if (full->len == VARHDRSZ)
		return;
	SET_VARSIZE(full->data, full->len);
	insert_note(&(RcNote){RC_NOTE_BUNDLE, .state = (bytea *) full->data});
	full->len = VARHDRSZ;
}

/* Write the notes that have been gathered. They are not a subtransaction's to write. */
void
rc_notes_flush(void)
{
	if (unlikely(bundle != NULL) && !IsSubTransaction())
		write_bundle(bundle);
}

/* Drop those that a failed transaction has gathered. */
void
rc_notes_discard(void)
{
	if (bundle != NULL)
		bundle->len = VARHDRSZ;
}

/* Put a note into the WAL, at this point of the transaction. */
void
rc_note_write(const RcNote *note)
{
	rc_notes_flush();
	insert_note(note);
}

static int
length_of(HeapTuple row)
{
	return row != NULL ? (int) row->t_len : 0;
}

static void
put_row(StringInfo out, HeapTuple row)
{
	rc_put_bytes(out, row != NULL ? (const char *) row->t_data : "", length_of(row));
}

static void
add_to_bundle(StringInfo out, const RcNote *note)
{
	Size size = (Size) length_of(note->old_row) + length_of(note->new_row) + VARSIZE(note->state) + 36;

	if (size > MAX_BUNDLE / 2 || out->len + size > MAX_BUNDLE)
		write_bundle(out);
	if (size > MAX_BUNDLE / 2)
	{
		insert_note(note);
		return;
	}
	rc_put_byte(out, note->kind);
	rc_put_byte(out, note->reach == RC_REACH_ALL);
	rc_put_uint(out, note->relid);
	put_routes(out, note);
	put_row(out, note->old_row);
	put_row(out, note->new_row);
	rc_put_bytes(out, VARDATA(note->state), (int) VARSIZE(note->state) - VARHDRSZ);
}

/* The same for a list of rows' notes. */
void
rc_notes_write(List *notes)
{
	StringInfo own = make_bundle();
	ListCell *cell;

	rc_notes_flush();
	foreach(cell, notes)
		add_to_bundle(own, lfirst(cell));
	write_bundle(own);
}

/* The same for a row's note that can wait for rc_notes_flush(). An abort before that has to be followed by rc_notes_discard(). */
void
rc_note_gather(const RcNote *note)
{
	Assert(!IsSubTransaction());
	if (bundle == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		bundle = make_bundle();
		MemoryContextSwitchTo(caller);
	}
	add_to_bundle(bundle, note);
}

static HeapTuple
get_row(RcReader *in)
{
	int length;
	const char *data = rc_get_bytes(in, &length);

	return length > 0 ? copy_row(data, length) : NULL;
}

/* The notes in a bundle. */
List *
rc_note_unbundle(const RcNote *outer)
{
	RcReader in = read_bytes(outer->state);
	List *notes = NIL;

	while (!rc_at_end(&in))
	{
		RcNote *note = palloc0(sizeof(RcNote));
		const char *state;
		int length;

		note->kind = rc_get_byte(&in);
		note->reach = rc_get_byte(&in) ? RC_REACH_ALL : RC_REACH_OTHERS;
		note->relid = (Oid) rc_get_uint(&in);
		get_routes(&in, note);
		note->old_row = get_row(&in);
		note->new_row = get_row(&in);
		state = rc_get_bytes(&in, &length);
		note->state = cstring_to_text_with_len(state, length);
		notes = lappend(notes, note);
	}
	return notes;
}

static bool
has_key(Datum object, const char *key)
{
	return DatumGetBool(DirectFunctionCall2(jsonb_exists, object, CStringGetTextDatum(key)));
}

/* The WAL may still hold steps that release 1.0 wrote, whose kind shows only in their keys. */
static const char *
with_kind(const char *step)
{
	static const char *const kinds_by_key[][2] = {
		{"refresh", "refresh"},
		{"moved", "move_table"},
		{"dropped", "drop_objects"},
		{"entry", "create_table"},
		{"definition", "alter_table"},
		{"table", "drop_table"},
	};
	Datum parsed = DirectFunctionCall1(jsonb_in, CStringGetDatum(step));

	for (size_t i = 0; i < lengthof(kinds_by_key) && !has_key(parsed, "kind"); i++)
	{
		if (has_key(parsed, kinds_by_key[i][0]))
			return psprintf("{\"kind\": \"%s\", %s", kinds_by_key[i][1], step + 1);
	}
	return step;
}

/* The note in a decoded row of repcoord.wal_note, which release 1.0 wrote with the columns before "kind". */
RcNote
rc_note_read(HeapTuple tuple, TupleDesc desc)
{
	Datum values[NOTE_NATTS] = {0};
	bool nulls[NOTE_NATTS];
	RcNote note = {RC_NOTE_PROVENANCE};

	if (desc->natts != NOTE_NATTS && desc->natts != NOTE_KIND)
		elog(ERROR, "repcoord.wal_note does not match the repcoord library");
	memset(nulls, true, sizeof(nulls));
	heap_deform_tuple(tuple, desc, values, nulls);

	if (!nulls[NOTE_KIND])
		note.kind = DatumGetChar(values[NOTE_KIND]);
	else if (!nulls[NOTE_STEP] || !nulls[NOTE_DELETED])
		note.kind = nulls[NOTE_STEP] ? RC_NOTE_ROW : RC_NOTE_STEP;
	note.reach = DatumGetBool(values[NOTE_FOR_ALL]) ? RC_REACH_ALL : RC_REACH_OTHERS;
	note.relid = DatumGetObjectId(values[NOTE_RELID]);
	note.old_row = unpack_row(values[NOTE_DELETED], nulls[NOTE_DELETED]);
	note.new_row = unpack_row(values[NOTE_WRITTEN], nulls[NOTE_WRITTEN]);
	if (!nulls[NOTE_STATE])
		note.state = DatumGetByteaPP(values[NOTE_STATE]);
	if (!nulls[NOTE_ROUTE])
	{
		RcReader in = read_bytes(DatumGetByteaPP(values[NOTE_ROUTE]));

		get_routes(&in, &note);
	}
	if (!nulls[NOTE_STEP])
		note.text = TextDatumGetCString(values[NOTE_STEP]);
	if (!nulls[NOTE_SET_NAME])
		note.set_name = TextDatumGetCString(values[NOTE_SET_NAME]);
	if (note.kind == RC_NOTE_STEP)
		note.text = with_kind(note.text);
	if (!nulls[NOTE_AUTHOR])
	{
		RcProvenance *provenance = palloc(sizeof(RcProvenance));

		*provenance = (RcProvenance){*DatumGetUUIDP(values[NOTE_AUTHOR]), *DatumGetUUIDP(values[NOTE_SOURCE])};
		note.provenance = provenance;
	}
	return note;
}

/* Declare the current subtransaction neutral for a table, and whose rows it writes if known. */
void
rc_neutral_xid_add(Oid relid, const pg_uuid_t *subscription)
{
	Datum values[NEUTRAL_NATTS] = {
		[NEUTRAL_RELID] = ObjectIdGetDatum(relid),
		[NEUTRAL_XID] = Int64GetDatum(GetCurrentTransactionId()),
		[NEUTRAL_SUBSCRIPTION] = PointerGetDatum(subscription),
	};
	bool nulls[NEUTRAL_NATTS] = {[NEUTRAL_SUBSCRIPTION] = subscription == NULL};

	rc_access_insert("neutral_xid", NEUTRAL_NATTS, values, nulls, true);
}

/* Did that transaction write the table's rows without changing them of its own accord? */
bool
rc_xid_is_neutral(Oid relid, TransactionId xid)
{
	return rc_access_exists("neutral_xid", 2, (Datum[]){ObjectIdGetDatum(relid), Int64GetDatum(xid)});
}

/* Was that transaction a copy of the table, for this subscription? */
bool
rc_xid_is_copy(Oid relid, TransactionId xid, const pg_uuid_t *subscription)
{
	return rc_access_exists("neutral_xid", 3,
							(Datum[]){ObjectIdGetDatum(relid), Int64GetDatum(xid), PointerGetDatum(subscription)});
}

/* Did that transaction write the table's rows for some subscription? */
bool
rc_xid_has_source(Oid relid, TransactionId xid)
{
	RcTableScan scan = rc_access_begin("neutral_xid", NULL, 2, (Datum[]){ObjectIdGetDatum(relid), Int64GetDatum(xid)});
	bool isnull = true;

	while (isnull && rc_access_next(&scan))
		(void) rc_access_get(&scan, NEUTRAL_SUBSCRIPTION, &isnull);
	rc_access_end(&scan);
	return !isnull;
}
