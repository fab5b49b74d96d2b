/*-------------------------------------------------------------------------
 *
 * notes.c
 *	  What the plugin makes of each note.  See catalog/note.h for the kinds.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "base/names.h"
#include "catalog/access.h"
#include "publish/notes.h"
#include "publish/routing.h"

PG_FUNCTION_INFO_V1(repcoord_write_gap);
PG_FUNCTION_INFO_V1(repcoord_write_reread);
PG_FUNCTION_INFO_V1(repcoord_write_outdated);

/* "writers" is NULL where the changes that were written for others end. */
static void
set_writers(RcDecoder *plugin, const RcProvenance *writers)
{
	RcSentXact *current = plugin->current;
	MemoryContext caller;
	RcMuting *muting;

	current->muted = writers != NULL && (plugin->options.local_only || rc_decoder_has_seen(plugin, writers));
	current->writers = writers != NULL ? *writers : (RcProvenance){0};
	if (!rc_decoder_in_block(plugin))
		return;
	caller = MemoryContextSwitchTo(plugin->context);
	muting = palloc(sizeof(RcMuting));
	*muting = (RcMuting){plugin->subxid, current->muted, current->writers};
	current->mutings = lappend(current->mutings, muting);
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

static RcSparing
sparing_of(const RcNote *note)
{
	return note->reach == RC_REACH_ALL ? RC_SPARE_NONE : RC_SPARE_WRITERS;
}

/* The ids of those of our subscribers that a note's routes name. */
static List *
routed_workers(const RcDecoder *plugin, const RcNote *note)
{
	const RcRecipient *recipient = plugin->options.recipient;
	const int32 named[] = {note->old_route.workers[0], note->old_route.workers[1], note->new_route.workers[0], note->new_route.workers[1]};
	List *ids = NIL;

	for (size_t i = 0; recipient != NULL && i < lengthof(named); i++)
	{
		if (named[i] > 0 && (recipient->is_any || (recipient->has_id && recipient->id == named[i])))
			ids = list_append_unique_int(ids, named[i]);
	}
	return ids;
}

/* To a worker that has only one of a row's two tenants, the row leaves or comes. "worker" is its id in such a table. */
static void
decide_and_send(RcDecoder *plugin, ReorderBufferTXN *txn, XLogRecPtr lsn, Relation rel, RcCachedTable *table, const RcNote *note, int32 worker)
{
	bool by_tenant = table->source->projection->by_tenant;
	HeapTuple old_row = !by_tenant || rc_route_has(note->old_route, worker) ? note->old_row : NULL;
	HeapTuple new_row = !by_tenant || rc_route_has(note->new_route, worker) ? note->new_row : NULL;
	RcSourceChange change = {.leaves = note->kind != RC_NOTE_ROW || new_row != note->new_row};

	if ((old_row == NULL && new_row == NULL) || (note->kind == RC_NOTE_STRAY && !by_tenant))
		return;
	change.state = rc_note_unpack_state(note, RelationGetDescr(rel));
	if (change.state != NULL && change.state->is_moving && !by_tenant)
		return;
	if (rc_source_decide_noted(table->source, rel, old_row, new_row, &change))
		rc_decoder_send(plugin, txn, lsn, table, &change);
}

static void
send_row(RcDecoder *plugin, ReorderBufferTXN *txn, XLogRecPtr lsn, Relation rel, RcCachedTable *table, const RcNote *note)
{
	RcSource *source = table->source;
	ListCell *cell;

	if (source->projection->by_tenant)
	{
		foreach(cell, routed_workers(plugin, note))
		{
			if (rc_decoder_address(plugin, &(RcRecipient){.has_id = true, .id = lfirst_int(cell)}, sparing_of(note)))
				decide_and_send(plugin, txn, lsn, rel, table, note, lfirst_int(cell));
		}
	}
	else if (source->projection->route_column != InvalidAttrNumber)
	{
		foreach(cell, rc_routing_candidates(plugin, source, rel, note->old_row, note->new_row))
		{
			if (rc_routing_address(plugin, source, lfirst(cell), sparing_of(note)))
				decide_and_send(plugin, txn, lsn, rel, table, note, 0);
		}
	}
	else if (rc_decoder_address(plugin, NULL, sparing_of(note)))
		decide_and_send(plugin, txn, lsn, rel, table, note, 0);
}

static void
send_step(RcDecoder *plugin, ReorderBufferTXN *txn, const RcNote *note, const RcRecipient *worker, RcSparing sparing)
{
	if (plugin->format->ddl == NULL || !rc_decoder_address(plugin, worker, sparing))
		return;
	rc_decoder_begin_output(plugin, txn);
	plugin->format->ddl(plugin->format, note->text);
}

static void
send_gap(RcDecoder *plugin, ReorderBufferTXN *txn, XLogRecPtr lsn, RcCachedTable *table, const char *reason)
{
	rc_decoder_send(plugin, txn, lsn, table, &(RcSourceChange){RC_MSG_GAP, NULL, NULL, pstrdup(reason)});
}

static void
follow_gap(RcDecoder *plugin, ReorderBufferTXN *txn, XLogRecPtr lsn, RcCachedTable *table, const RcNote *note)
{
	ListCell *cell;

	foreach(cell, routed_workers(plugin, note))
	{
		if (rc_decoder_address(plugin, &(RcRecipient){.has_id = true, .id = lfirst_int(cell)}, RC_SPARE_NONE))
			send_gap(plugin, txn, lsn, table, "this worker has lost commits that the hub has had");
	}
	if (note->new_route.workers[0] != 0)
		return;
	if (rc_decoder_serves_fleet(plugin) ? rc_decoder_address(plugin, NULL, RC_SPARE_OTHERS)
										: rc_decoder_serves_subscriber(plugin) && (plugin->current->echo || plugin->current->muted))
		send_gap(plugin, txn, lsn, table, "the hub has taken changes from before it distributed the table");
}

static void
send_removal(RcDecoder *plugin, ReorderBufferTXN *txn, XLogRecPtr lsn, Relation rel, RcCachedTable *table, const RcNote *note)
{
	const RcSource *source = table->source;
	RcClearing clearing = {source->table.id, note->text, note->kind == RC_NOTE_CLEARED,
						   rc_note_unpack_state(note, RelationGetDescr(rel))};

	if (note->kind == RC_NOTE_DETACH && rc_decoder_tell_partition(plugin, txn, table, RC_PARTITION_REMOVED))
		return;
	if (!source->projection->operations[note->kind == RC_NOTE_TRUNCATE ? RC_OP_TRUNCATE : RC_OP_DELETE])
		return;
	if (!rc_decoder_serves_subscriber(plugin))
	{
		if (note->kind == RC_NOTE_DETACH)
			send_gap(plugin, txn, lsn, table, "one of its partitions was dropped or detached");
		return;
	}

	plugin->current->owed = list_delete_oid(plugin->current->owed, source->table.id);
	if (!rc_decoder_address(plugin, NULL, sparing_of(note)))
		return;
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

	if (source->table.id == table->relid || source->projection->operations[RC_OP_WRITE_BACK] ||
		rc_decoder_tell_partition(plugin, txn, table, RC_PARTITION_ATTACHED))
		return;
	if (!rc_decoder_serves_subscriber(plugin))
		send_gap(plugin, txn, lsn, table, reason);
	else if (!source->has_versions)
	{
		rc_decoder_begin_output(plugin, txn);
		plugin->format->gap(plugin->format, &(RcGap){source->table.id, table->relid, reason});
	}
}

static bool
has_rule(const RcDecoder *plugin, Oid relid)
{
	ListCell *cell;

	foreach(cell, plugin->options.sets)
	{
		if (rc_access_exists("rule", 2, (Datum[]){ObjectIdGetDatum(relid), CStringGetTextDatum(lfirst(cell))}))
			return true;
	}
	return false;
}

/* The table may be half dropped, so this does not open it. */
static void
send_outdated(RcDecoder *plugin, ReorderBufferTXN *txn, XLogRecPtr lsn, const RcNote *note)
{
	RcTable table = {InvalidOid};
	ListCell *cell;

	if (plugin->format->outdated == NULL || (note->set_name != NULL && !rc_name_listed(plugin->options.sets, note->set_name)))
		return;
	foreach(cell, lcons_oid(note->relid, get_rel_relispartition(note->relid) ? get_partition_ancestors(note->relid) : NIL))
		table.id = has_rule(plugin, lfirst_oid(cell)) ? lfirst_oid(cell) : table.id;
	if (!OidIsValid(table.id) || (plugin->options.tables != NIL && !list_member_oid(plugin->options.tables, table.id)))
		return;

	table.nspname = get_namespace_name(get_rel_namespace(table.id));
	table.relname = get_rel_name(table.id);
	rc_decoder_begin_output(plugin, txn);
	plugin->format->outdated(plugin->format, txn, lsn, &table, note->text);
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
			if (rc_decoder_address(plugin, NULL, sparing_of(note)))
				send_attachment(plugin, txn, lsn, table);
			break;
		case RC_NOTE_GAP:
			follow_gap(plugin, txn, lsn, table, note);
			break;
		case RC_NOTE_REREAD:
			if (rc_decoder_serves_subscriber(plugin) && rc_decoder_address(plugin, NULL, RC_SPARE_NONE))
				send_gap(plugin, txn, lsn, table, "its source may have rows of commits that a node has lost");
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
	ListCell *cell;

	if (note.kind == RC_NOTE_PROVENANCE)
		set_writers(plugin, note.provenance);
	else if (note.kind == RC_NOTE_BUNDLE)
	{
		foreach(cell, rc_note_unbundle(&note))
			rc_notes_follow(plugin, txn, lsn, *(RcNote *) lfirst(cell));
	}
	else if (note.kind == RC_NOTE_STEP)
	{
		if (!current->echo && rc_name_listed(plugin->options.sets, note.set_name))
			send_step(plugin, txn, &note, NULL, RC_SPARE_ECHO);
	}
	else if (note.kind == RC_NOTE_OUTDATED)
		send_outdated(plugin, txn, lsn, &note);
	else if (note.kind == RC_NOTE_ORDER)
	{
		foreach(cell, rc_name_listed(plugin->options.sets, "repcoord_distributed") ? routed_workers(plugin, &note) : NIL)
			send_step(plugin, txn, &note, &(RcRecipient){.has_id = true, .id = lfirst_int(cell)}, RC_SPARE_NONE);
	}
	else if (note.reach == RC_REACH_ALL || !(current->echo || current->muted))
	{
		Relation rel = RelationIdGetRelation(note.relid);

		follow_for_table(plugin, txn, lsn, rel, &note);
		RelationClose(rel);
	}
}

/* Have the worker with that id read a table again. */
Datum
repcoord_write_gap(PG_FUNCTION_ARGS)
{
	rc_note_write(&(RcNote){RC_NOTE_GAP, RC_REACH_ALL, .relid = PG_GETARG_OID(1), .new_route = {{PG_GETARG_INT32(0)}}});
	PG_RETURN_VOID();
}

/* Have all of a table's subscribers read it again. */
Datum
repcoord_write_reread(PG_FUNCTION_ARGS)
{
	rc_note_write(&(RcNote){RC_NOTE_REREAD, RC_REACH_ALL, .relid = PG_GETARG_OID(0)});
	PG_RETURN_VOID();
}

/* Write the note that send_outdated() reads. */
Datum
repcoord_write_outdated(PG_FUNCTION_ARGS)
{
	rc_note_write(&(RcNote){RC_NOTE_OUTDATED, .set_name = text_to_cstring(PG_GETARG_TEXT_PP(0)), .relid = PG_GETARG_OID(1),
							.text = text_to_cstring(PG_GETARG_TEXT_PP(2))});
	PG_RETURN_VOID();
}
