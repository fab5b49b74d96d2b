/*-------------------------------------------------------------------------
 *
 * row.c
 *	  Writing and reading a row of the outbox.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "outbox/row.h"

static void
put_span(StringInfo out, const RcReader *span)
{
	rc_put_bytes(out, span->next, (int) (span->end - span->next));
}

static RcReader
get_span(RcReader *in)
{
	int length;
	const char *data = rc_get_bytes(in, &length);

	return (RcReader){data, data + length};
}

/* Append an entry to the row that is in "out". Equal descriptions should have one address, which has to outlast the row. */
void
rc_outbox_row_put(RcOutboxRow *row, StringInfo out, const RcOutboxEntry *entry)
{
	int place = entry->description != NULL ? list_length(row->descriptions) : 0;

	rc_put_begin(out, &entry->begin);
	rc_put_uint(out, entry->end_lsn - entry->begin.commit_lsn);
	rc_put_uint(out, entry->ordinal);
	for (int i = 0; i < RC_MAX_SPARED && entry->spared[i] != 0; i++)
		rc_put_uint(out, entry->spared[i]);
	rc_put_uint(out, 0);

	while (place > 0 && list_nth(row->descriptions, place - 1) != entry->description)
		place--;
	if (place > 0 || entry->description == NULL)
		rc_put_uint(out, place);
	else
	{
		row->descriptions = lappend(row->descriptions, unconstify(RcReader *, entry->description));
		rc_put_uint(out, list_length(row->descriptions));
		put_span(out, entry->description);
	}
	put_span(out, &entry->messages);
}

/* Read the row's next entry, which points into it. */
void
rc_outbox_row_get(RcOutboxRow *row, RcOutboxEntry *entry)
{
	RcReader *in = &row->rest;
	int32 id;
	int place;

	*entry = (RcOutboxEntry){0};
	rc_read_begin(in, &entry->begin);
	entry->end_lsn = rc_read_commit(in, &entry->begin);
	entry->ordinal = (int64) rc_get_bounded(in, PG_INT64_MAX);
	for (int i = 0; (id = (int32) rc_get_bounded(in, i < RC_MAX_SPARED ? PG_INT32_MAX : 0)) != 0; i++)
		entry->spared[i] = id;

	place = (int) rc_get_bounded(in, list_length(row->descriptions) + 1);
	if (place > list_length(row->descriptions))
	{
		RcReader *description = palloc(sizeof(RcReader));

		*description = get_span(in);
		row->descriptions = lappend(row->descriptions, description);
	}
	entry->description = place > 0 ? list_nth(row->descriptions, place - 1) : NULL;
	entry->messages = get_span(in);
}
