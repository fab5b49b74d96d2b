/*-------------------------------------------------------------------------
 *
 * note.c
 *	  Notes for the output plugin, and on whose behalf a transaction wrote.
 *
 * A note is a row that is inserted into repcoord.wal_note and deleted at once. Unlike
 * a logical message, it cannot be written by just anyone.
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

#include "base/compat.h"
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

/* Put a note into the WAL, at this point of the transaction. */
void
rc_note_write(const RcNote *note)
{
	Datum values[NOTE_NATTS] = {[NOTE_RELID] = ObjectIdGetDatum(note->relid)};
	bool nulls[NOTE_NATTS] = {
		[NOTE_DELETED] = note->deleted == NULL,
		[NOTE_AUTHOR] = note->provenance == NULL,
		[NOTE_SOURCE] = note->provenance == NULL,
		[NOTE_SET_NAME] = note->step == NULL,
		[NOTE_STEP] = note->step == NULL,
	};

	/* A note says one thing at most. */
	Assert((note->deleted != NULL) + (note->provenance != NULL) + (note->step != NULL) <= 1);
	if (note->step != NULL)
	{
		values[NOTE_SET_NAME] = CStringGetTextDatum(note->set_name);
		values[NOTE_STEP] = CStringGetTextDatum(note->step);
	}
	if (note->provenance != NULL)
	{
		values[NOTE_AUTHOR] = PointerGetDatum(&note->provenance->author);
		values[NOTE_SOURCE] = PointerGetDatum(&note->provenance->source);
	}
	if (note->deleted != NULL)
		values[NOTE_DELETED] = PointerGetDatum(
			cstring_to_text_with_len((const char *) note->deleted->t_data, (int) note->deleted->t_len));
	rc_access_insert("wal_note", NOTE_NATTS, values, nulls, false);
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

/* The note in a decoded row of repcoord.wal_note. */
RcNote
rc_note_read(HeapTuple tuple, TupleDesc desc)
{
	Datum values[NOTE_NATTS];
	bool nulls[NOTE_NATTS];
	RcNote note = {0};

	if (desc->natts != NOTE_NATTS)
		elog(ERROR, "repcoord.wal_note does not match the repcoord library");
	heap_deform_tuple(tuple, desc, values, nulls);

	note.relid = DatumGetObjectId(values[NOTE_RELID]);
	if (!nulls[NOTE_STEP])
	{
		note.set_name = TextDatumGetCString(values[NOTE_SET_NAME]);
		note.step = with_kind(TextDatumGetCString(values[NOTE_STEP]));
	}
	if (!nulls[NOTE_AUTHOR])
	{
		RcProvenance *provenance = palloc(sizeof(RcProvenance));

		*provenance = (RcProvenance){*DatumGetUUIDP(values[NOTE_AUTHOR]), *DatumGetUUIDP(values[NOTE_SOURCE])};
		note.provenance = provenance;
	}
	if (!nulls[NOTE_DELETED])
	{
		bytea *bytes = DatumGetByteaPP(values[NOTE_DELETED]);

		note.deleted = palloc0(sizeof(HeapTupleData));
		note.deleted->t_len = VARSIZE_ANY_EXHDR(bytes);
		note.deleted->t_data = palloc(note.deleted->t_len);
		memcpy(note.deleted->t_data, VARDATA_ANY(bytes), note.deleted->t_len);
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
