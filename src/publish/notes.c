/*-------------------------------------------------------------------------
 *
 * notes.c
 *	  What the plugin makes of each note.  See catalog/note.h for the kinds.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/rel.h"

#include "base/names.h"
#include "publish/notes.h"

static void
set_muted(RcDecoder *plugin, bool muted)
{
	MemoryContext caller;
	RcMuting *muting;

	plugin->current->muted = muted;
	if (!rc_decoder_in_block(plugin))
		return;
	caller = MemoryContextSwitchTo(plugin->context);
	muting = palloc(sizeof(RcMuting));
	*muting = (RcMuting){plugin->subxid, muted};
	plugin->current->mutings = lappend(plugin->current->mutings, muting);
	MemoryContextSwitchTo(caller);
}

/* Return the state that a note has left for the update at hand, or NULL. It lasts as long as that change. */
const RcRowState *
rc_notes_take_edit(RcDecoder *plugin)
{
	RcSentXact *current = plugin->current;
	const RcRowState *state = current->edit;

	if (current->edit_context != NULL)
		MemoryContextSetParent(current->edit_context, plugin->change_context);
	current->edit_context = NULL;
	current->edit = NULL;
	return state;
}

static void
keep_edit(RcDecoder *plugin, Relation rel, const RcNote *note)
{
	RcSentXact *current = plugin->current;
	MemoryContext caller;

	(void) rc_notes_take_edit(plugin);
	current->edit_context = AllocSetContextCreate(plugin->context, "repcoord edit", ALLOCSET_SMALL_SIZES);
	caller = MemoryContextSwitchTo(current->edit_context);
	current->edit = rc_note_unpack_state(note, CreateTupleDescCopy(RelationGetDescr(rel)));
	MemoryContextSwitchTo(caller);
}

static bool
is_routed_here(const RcDecoder *plugin, RcRoute route)
{
	const RcRecipient *recipient = plugin->options.recipient;

	return recipient != NULL && recipient->has_id && rc_route_has(route, recipient->id);
}

/* To a worker that has only one of a row's two tenants, the row leaves or comes. */
static void
send_row(RcDecoder *plugin, ReorderBufferTXN *txn, XLogRecPtr lsn, Relation rel, RcCachedTable *table, const RcNote *note)
{
	bool by_tenant = table->source->projection->by_tenant;
	HeapTuple old_row = !by_tenant || is_routed_here(plugin, note->old_route) ? note->old_row : NULL;
	HeapTuple new_row = !by_tenant || is_routed_here(plugin, note->new_route) ? note->new_row : NULL;
	RcSourceChange change = {.leaves = note->kind != RC_NOTE_ROW || new_row != note->new_row};

	if ((old_row == NULL && new_row == NULL) || (note->kind == RC_NOTE_STRAY && !by_tenant))
		return;
	change.state = rc_note_unpack_state(note, RelationGetDescr(rel));
	if (change.state != NULL && change.state->is_moving && !by_tenant)
		return;
	if (rc_source_decide_noted(table->source, rel, old_row, new_row, &change))
		rc_decoder_send(plugin, txn, lsn, table, &change);
}

static bool
is_step_for_us(const RcDecoder *plugin, const RcNote *note)
{
	if (note->kind == RC_NOTE_ORDER)
		return is_routed_here(plugin, note->new_route) && rc_name_listed(plugin->options.sets, "repcoord_distributed");
	return !plugin->current->echo && rc_name_listed(plugin->options.sets, note->set_name);
}

static void
send_gap(RcDecoder *plugin, ReorderBufferTXN *txn, XLogRecPtr lsn, RcCachedTable *table, const char *reason)
{
	rc_decoder_send(plugin, txn, lsn, table, &(RcSourceChange){RC_MSG_GAP, NULL, NULL, pstrdup(reason)});
}

static void
send_removal(RcDecoder *plugin, ReorderBufferTXN *txn, XLogRecPtr lsn, Relation rel, RcCachedTable *table, const RcNote *note)
{
	const RcSource *source = table->source;
	RcClearing clearing = {source->table.id, note->text, note->kind == RC_NOTE_CLEARED,
						   rc_note_unpack_state(note, RelationGetDescr(rel))};

	if (!source->projection->operations[note->kind == RC_NOTE_TRUNCATE ? RC_OP_TRUNCATE : RC_OP_DELETE])
		return;
	if (!rc_decoder_serves_subscriber(plugin))
	{
		if (note->kind == RC_NOTE_DETACH)
			send_gap(plugin, txn, lsn, table, "one of its partitions was dropped or detached");
		return;
	}

	plugin->current->owed = list_delete_oid(plugin->current->owed, source->table.id);
	if (note->text != NULL && !rc_source_shows_bounds(source, rel))
		send_gap(plugin, txn, lsn, table, "one of its partitions has lost its rows");
	else
	{
		rc_decoder_begin_output(plugin, txn);
		plugin->format->clearing(plugin->format, table, &clearing);
	}
}

static void
send_attachment(RcDecoder *plugin, ReorderBufferTXN *txn, XLogRecPtr lsn, RcCachedTable *table)
{
	static char reason[] = "a partition was attached with its rows";
	const RcSource *source = table->source;

	if (source->table.id == table->relid || source->projection->operations[RC_OP_WRITE_BACK])
		return;
	if (!rc_decoder_serves_subscriber(plugin))
		send_gap(plugin, txn, lsn, table, reason);
	else if (!source->has_versions)
	{
		rc_decoder_begin_output(plugin, txn);
		plugin->format->gap(plugin->format, &(RcGap){source->table.id, table->relid, reason});
	}
}

static void
follow_for_table(RcDecoder *plugin, ReorderBufferTXN *txn, XLogRecPtr lsn, Relation rel, const RcNote *note)
{
	RcCachedTable *table = rc_cache_table(rel);

	if (table->source == NULL)
		return;
	switch (note->kind)
	{
		case RC_NOTE_ROW:
		case RC_NOTE_LEAVE:
		case RC_NOTE_STRAY:
			if (rc_decoder_serves_subscriber(plugin))
				send_row(plugin, txn, lsn, rel, table, note);
			break;
		case RC_NOTE_EDIT:
			if (rc_decoder_serves_subscriber(plugin))
				keep_edit(plugin, rel, note);
			break;
		case RC_NOTE_ATTACH:
			send_attachment(plugin, txn, lsn, table);
			break;
		case RC_NOTE_GAP:
			if (rc_decoder_serves_subscriber(plugin) && (plugin->current->echo || plugin->current->muted))
				send_gap(plugin, txn, lsn, table, "the hub has taken changes from before it distributed the table");
			break;
		default:
			send_removal(plugin, txn, lsn, rel, table, note);
	}
}

/* Act on a note, at its place among the transaction's changes. */
void
rc_notes_follow(RcDecoder *plugin, ReorderBufferTXN *txn, XLogRecPtr lsn, RcNote note)
{
	const RcSentXact *current = plugin->current;
	const RcOutputOptions *options = &plugin->options;

	if (note.kind == RC_NOTE_PROVENANCE)
		set_muted(plugin, note.provenance != NULL && (options->local_only || rc_decoder_has_seen(plugin, note.provenance)));
	else if (note.kind == RC_NOTE_BUNDLE)
	{
		ListCell *cell;

		foreach(cell, rc_note_unbundle(&note))
			rc_notes_follow(plugin, txn, lsn, *(RcNote *) lfirst(cell));
	}
	else if (note.kind == RC_NOTE_STEP || note.kind == RC_NOTE_ORDER)
	{
		if (plugin->format->ddl == NULL || !is_step_for_us(plugin, &note))
			return;
		rc_decoder_begin_output(plugin, txn);
		plugin->format->ddl(plugin->format, note.text);
	}
	else if (note.reach == RC_REACH_ALL || !(current->echo || current->muted))
	{
		Relation rel = RelationIdGetRelation(note.relid);

		follow_for_table(plugin, txn, lsn, rel, &note);
		RelationClose(rel);
	}
}
