/*-------------------------------------------------------------------------
 *
 * plugin.c
 *	  The logical decoding output plugin.
 *
 * This file decides which changes go out, with notes.c and moves.c; native.c and json.c write them.
 *
 * Each transaction that an apply worker commits starts with a logical message that
 * names the nodes that wrote and delivered its changes, and to
 * neither do they go back. Any role can write such
 * a message, so it counts only as the first thing in a transaction that carries one
 * of our origins.
 *
 * A hub decodes once for all of its workers. The plugin then has no subscriber of its own, and
 * tells the format who is to get each message: see rc_decoder_address() and routing.c.
 *
 * With the option "streaming", the server streams a large transaction to us in blocks before it
 * ends, between the others. Such a transaction keeps its state from block to block.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "publish/decoder.h"
#include "publish/moves.h"
#include "publish/notes.h"
#include "replication/output_plugin.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "base/names.h"
#include "base/query.h"
#include "catalog/message.h"
#include "catalog/note.h"
#include "catalog/origin.h"
#include "publish/format.h"
#include "publish/routing.h"
#include "publish/rule.h"

/* How many changes pass between signs of life to the consumer. */
#define PROGRESS_INTERVAL 1000

StaticAssertDecl(offsetof(RcDecoder, format) == 0, "the plugin's state must start with its format");

PGDLLEXPORT void _PG_output_plugin_init(OutputPluginCallbacks *callbacks);

static void
check_sets(const RcOutputOptions *options)
{
	bool own_transaction = !IsTransactionState();

	if (own_transaction)
		rc_transaction_begin();
	rc_output_options_check_sets(options);
	if (own_transaction)
		rc_transaction_commit();

	/*
	 * Queries on this connection have filled the caches with today's catalogs, and a
	 * walsender would go on to read yesterday's rows through them.
	 */
	InvalidateSystemCaches();
}

static void
on_startup(LogicalDecodingContext *ctx, OutputPluginOptions *output, bool creating_slot)
{
	RcDecoder *plugin = palloc0(sizeof(RcDecoder));

	ctx->output_plugin_private = plugin;
	output->output_type = OUTPUT_PLUGIN_BINARY_OUTPUT;
	ctx->streaming = false;
	if (creating_slot)
		return;

	rc_output_options_parse(ctx->output_plugin_options, &plugin->options);
	ctx->streaming = plugin->options.streaming;
	plugin->context = ctx->context;
	check_sets(&plugin->options);
	rc_cache_start(&plugin->options);
	plugin->change_context =
		AllocSetContextCreate(ctx->context, "repcoord change", ALLOCSET_DEFAULT_SIZES);

	if (plugin->options.json)
	{
		output->output_type = OUTPUT_PLUGIN_TEXTUAL_OUTPUT;
		plugin->format = rc_json_format(ctx, &plugin->options);
	}
	else
		plugin->format = rc_native_format(ctx, &plugin->options);
}

static bool
on_filter_by_origin(LogicalDecodingContext *ctx, RepOriginId origin)
{
	const RcDecoder *plugin = ctx->output_plugin_private;

	return origin != InvalidRepOriginId && (plugin->options.local_only || list_member_oid(plugin->options.lines.filtered_origins, origin));
}

static void
on_begin(LogicalDecodingContext *ctx, ReorderBufferTXN *txn)
{
	RcDecoder *plugin = ctx->output_plugin_private;

	plugin->whole = (RcSentXact){.at_start = true, .is_past = txn->end_lsn <= plugin->options.start_lsn};
	plugin->current = &plugin->whole;
}

/* Before its commit, only a transaction's changes say which origin it has. */
static void
check_provenance(RcDecoder *plugin, RepOriginId origin)
{
	RcSentXact *current = plugin->current;
	MemoryContext caller = MemoryContextSwitchTo(plugin->change_context);

	current->relayed = origin != InvalidRepOriginId && rc_cache_origin_is_ours(origin);
	current->echo = current->relayed && rc_decoder_has_seen(plugin, &current->provenance);
	current->claims_relay = false;
	MemoryContextSwitchTo(caller);
}

static void
take_own_message(RcDecoder *plugin, bool transactional, Size size, const char *message)
{
	pg_uuid_t node;

	if (transactional && plugin->current->at_start)
		plugin->current->claims_relay = rc_provenance_read(message, size, &plugin->current->provenance);

	/* Anyone can write a mark, but all it does is to have a position stored sooner. */
	if (!transactional && plugin->format->marked != NULL)
		plugin->format->marked(plugin->format, rc_mark_read(message, size, &node) ? &node : NULL);
}

static void
send_message(RcDecoder *plugin, ReorderBufferTXN *txn, XLogRecPtr lsn, const char *prefix, Size size, const char *message)
{
	MemoryContext caller;

	if (txn != NULL && plugin->current->claims_relay)
		check_provenance(plugin, txn->origin_id);
	if (txn != NULL ? plugin->current->is_past || plugin->current->echo : lsn <= plugin->options.start_lsn)
		return;

	MemoryContextReset(plugin->change_context);
	caller = MemoryContextSwitchTo(plugin->change_context);
	if (txn != NULL)
		rc_decoder_begin_output(plugin, txn);
	plugin->format->message(plugin->format, txn, lsn, prefix, message, (int) size);
	MemoryContextSwitchTo(caller);
}

static void
on_message(LogicalDecodingContext *ctx, ReorderBufferTXN *txn, XLogRecPtr lsn, bool transactional,
		   const char *prefix, Size size, const char *message)
{
	RcDecoder *plugin = ctx->output_plugin_private;

	if (strcmp(prefix, RC_MESSAGE_PREFIX) == 0)
		take_own_message(plugin, transactional, size, message);
	else if (plugin->format->message != NULL)
		send_message(plugin, transactional ? txn : NULL, lsn, prefix, size, message);
	if (transactional)
		plugin->current->at_start = false;
}

/* Call before each change. Returns false if the transaction is not sent. */
static bool
enter_change(LogicalDecodingContext *ctx, const ReorderBufferTXN *txn, const ReorderBufferChange *change)
{
	RcDecoder *plugin = ctx->output_plugin_private;

	plugin->current->at_start = false;
	plugin->subxid = change->txn->xid;

	/*
	 * The server reports a subtransaction's abort only if it has marked it as streamed. It
	 * fails to mark one whose changes it has read back from disk in several batches.
	 */
	if (rc_decoder_in_block(plugin) && change->txn != txn)
		change->txn->txn_flags |= RBTXN_IS_STREAMED;
	if (unlikely(plugin->current->claims_relay))
		check_provenance(plugin, rc_decoder_in_block(plugin) ? change->origin_id : txn->origin_id);
	if (++plugin->changes % PROGRESS_INTERVAL == 0)
	{
		OutputPluginUpdateProgress(ctx, false);
		if (plugin->format->still_working != NULL)
			plugin->format->still_working(plugin->format);
	}
	MemoryContextReset(plugin->change_context);
	return !plugin->current->is_past;
}

/* A rule is updated in place only to follow DDL, which subscribers follow too. */
static void
send_rule_change(RcDecoder *plugin, ReorderBufferTXN *txn, Relation rel, ReorderBufferChange *decoded)
{
	HeapTuple rule = rc_change_tuple(decoded->action == REORDER_BUFFER_CHANGE_DELETE ? decoded->data.tp.oldtuple : decoded->data.tp.newtuple);

	if (plugin->format->rules_changed == NULL || rule == NULL || (decoded->action == REORDER_BUFFER_CHANGE_UPDATE && rc_decoder_serves_subscriber(plugin)) ||
		!rc_name_listed(plugin->options.sets, rc_rule_set_name(rule, RelationGetDescr(rel))) || !rc_decoder_address(plugin, NULL, RC_SPARE_ECHO))
		return;

	rc_decoder_begin_output(plugin, txn);
	plugin->format->rules_changed(plugin->format, rc_rule_relid(rule, RelationGetDescr(rel)));
}

/* A decoded change of a row. */
typedef struct RowChange
{
	RcOperation operation;
	HeapTuple old_tuple;
	HeapTuple new_tuple;
	const RcRowState *edit; /* the stamps that a note has left for an update of a collected row */
	XLogRecPtr lsn;
} RowChange;

static inline void
decide_and_send(RcDecoder *plugin, ReorderBufferTXN *txn, Relation rel, RcCachedTable *table, const RowChange *row)
{
	RcSourceChange change = {0};

	if (row->edit != NULL ? rc_source_decide_edit(table->source, rel, row->old_tuple, row->new_tuple, row->edit, &change)
						  : rc_source_decide(table->source, rel, row->operation, row->old_tuple, row->new_tuple, &change))
		rc_decoder_send(plugin, txn, row->lsn, table, &change);
}

static void
send_row(RcDecoder *plugin, ReorderBufferTXN *txn, Relation rel, RcCachedTable *table, ReorderBufferChange *decoded)
{
	RcSource *source = table->source;
	RowChange row = {decoded->action == REORDER_BUFFER_CHANGE_DELETE   ? RC_OP_DELETE
					 : decoded->action == REORDER_BUFFER_CHANGE_UPDATE ? RC_OP_UPDATE
																	   : RC_OP_INSERT,
					 rc_change_tuple(decoded->data.tp.oldtuple), rc_change_tuple(decoded->data.tp.newtuple), NULL, decoded->lsn};
	ListCell *cell;

	if (rc_decoder_serves_subscriber(plugin))
	{
		if (source->has_versions)
			return;
		rc_decoder_settle(plugin, txn);
		if (row.operation == RC_OP_DELETE && rc_moves_depart(plugin, rel, source, decoded))
			return;
		if (unlikely(plugin->current->departure != NULL) && row.operation == RC_OP_INSERT &&
			(row.old_tuple = rc_moves_arrive(plugin, rel, source)) != NULL)
			row.operation = RC_OP_UPDATE;
	}
	if (row.operation == RC_OP_UPDATE)
		row.edit = rc_notes_take_edit(plugin);
	if (!source->projection->has_two_holders)
		row.edit = NULL;
	if (row.edit == NULL && !source->projection->operations[row.operation])
		return;

	if (source->projection->route_column == InvalidAttrNumber)
	{
		if (rc_decoder_address(plugin, NULL, RC_SPARE_WRITERS))
			decide_and_send(plugin, txn, rel, table, &row);
		return;
	}
	foreach(cell, rc_routing_candidates(plugin, source, rel, row.old_tuple, row.new_tuple))
	{
		if (rc_routing_address(plugin, source, lfirst(cell), RC_SPARE_WRITERS))
			decide_and_send(plugin, txn, rel, table, &row);
	}
}

static void
send_change(RcDecoder *plugin, ReorderBufferTXN *txn, Relation rel, ReorderBufferChange *decoded)
{
	RcCachedTable *table = rc_cache_table(rel);
	HeapTuple new_tuple = rc_change_tuple(decoded->data.tp.newtuple);

	if (table->holds_notes && new_tuple != NULL)
		rc_notes_follow(plugin, txn, decoded->lsn, rc_note_read(new_tuple, RelationGetDescr(rel)));
	else if (plugin->current->echo)
		return;
	else if (table->holds_rules)
		send_rule_change(plugin, txn, rel, decoded);
	else if (table->source != NULL && !plugin->current->muted)
		send_row(plugin, txn, rel, table, decoded);
}

static void
on_change(LogicalDecodingContext *ctx, ReorderBufferTXN *txn, Relation rel,
		  ReorderBufferChange *change)
{
	RcDecoder *plugin = ctx->output_plugin_private;
	MemoryContext caller;

	if (!enter_change(ctx, txn, change))
		return;

	caller = MemoryContextSwitchTo(plugin->change_context);
	send_change(plugin, txn, rel, change);
	MemoryContextSwitchTo(caller);
}

static RcTable *
copy_table_name(const RcTable *table)
{
	RcTable *copy = palloc0(sizeof(RcTable));

	copy->id = table->id;
	copy->nspname = pstrdup(table->nspname);
	copy->relname = pstrdup(table->relname);
	return copy;
}

/*
 * Truncating a partition but not its published parent removes some of the parent's rows. A note
 * is to say which. Where none follows, or the format cannot say it, that is a gap.
 */
static void
send_truncate(RcDecoder *plugin, ReorderBufferTXN *txn, int count, Relation *rels, XLogRecPtr lsn)
{
	List *truncated = NIL;
	List *tables = NIL;

	for (int i = 0; i < count; i++)
		truncated = lappend_oid(truncated, RelationGetRelid(rels[i]));

	for (int i = 0; i < count; i++)
	{
		RcCachedTable *table = rc_cache_table(rels[i]);
		const RcSource *source = table->source;
		bool is_root = source != NULL && source->table.id == table->relid;

		if (source == NULL || !source->projection->operations[RC_OP_TRUNCATE] ||
			(rc_decoder_serves_subscriber(plugin) && source->has_versions && !(is_root && source->inherits_versions)))
			continue;
		if (is_root)
			tables = lappend(tables, copy_table_name(&source->table));
		else if (list_member_oid(truncated, source->table.id))
			continue;
		else if (rc_decoder_serves_subscriber(plugin))
			rc_decoder_owe(plugin, source->table.id);
		else if (!rc_decoder_tell_partition(plugin, txn, table, RC_PARTITION_TRUNCATED))
			rc_decoder_send(plugin, txn, lsn, table, &(RcSourceChange){RC_MSG_GAP, NULL, NULL, "one of its partitions was truncated"});
	}
	if (tables == NIL || !rc_decoder_address(plugin, NULL, RC_SPARE_ECHO))
		return;
	rc_decoder_begin_output(plugin, txn);
	plugin->format->truncate(plugin->format, txn, lsn, tables);
}

static void
on_truncate(LogicalDecodingContext *ctx, ReorderBufferTXN *txn, int count, Relation rels[],
			ReorderBufferChange *change)
{
	RcDecoder *plugin = ctx->output_plugin_private;
	MemoryContext caller;

	if (!enter_change(ctx, txn, change) || plugin->current->echo)
		return;
	caller = MemoryContextSwitchTo(plugin->change_context);
	send_truncate(plugin, txn, count, rels, change->lsn);
	MemoryContextSwitchTo(caller);
}

/* Send what the transaction at hand still owes, and free what it holds. */
static void
finish_output(RcDecoder *plugin, ReorderBufferTXN *txn)
{
	rc_moves_give_up(plugin);
	rc_decoder_settle(plugin, txn);
	(void) rc_notes_take_edit(plugin);
}

static void
end_transaction(LogicalDecodingContext *ctx, ReorderBufferTXN *txn, bool was_sent)
{
	RcDecoder *plugin = ctx->output_plugin_private;

	if (plugin->format->passed != NULL)
		plugin->format->passed(plugin->format, txn);
	OutputPluginUpdateProgress(ctx, !was_sent);
	MemoryContextReset(plugin->change_context);
}

static void
on_commit(LogicalDecodingContext *ctx, ReorderBufferTXN *txn, XLogRecPtr commit_lsn)
{
	RcDecoder *plugin = ctx->output_plugin_private;

	finish_output(plugin, txn);
	if (plugin->whole.begun)
		plugin->format->commit(plugin->format, txn);
	end_transaction(ctx, txn, plugin->whole.begun);
}

static void
on_stream_start(LogicalDecodingContext *ctx, ReorderBufferTXN *txn)
{
	RcDecoder *plugin = ctx->output_plugin_private;

	if (txn->output_plugin_private == NULL)
	{
		txn->output_plugin_private = MemoryContextAlloc(plugin->context, sizeof(RcSentXact));
		*(RcSentXact *) txn->output_plugin_private = (RcSentXact){.at_start = true};
	}
	plugin->current = txn->output_plugin_private;
	plugin->block_begun = false;
}

static void
on_stream_stop(LogicalDecodingContext *ctx, ReorderBufferTXN *txn)
{
	RcDecoder *plugin = ctx->output_plugin_private;

	if (plugin->block_begun)
		plugin->format->block_end(plugin->format);
}

static void
forget_streamed(ReorderBufferTXN *txn)
{
	RcSentXact *transaction = txn->output_plugin_private;

	list_free_deep(transaction->mutings);
	list_free(transaction->owed);
	if (transaction->departure != NULL)
		MemoryContextDelete(transaction->departure->context);
	if (transaction->edit_context != NULL)
		MemoryContextDelete(transaction->edit_context);
	pfree(transaction);
	txn->output_plugin_private = NULL;
}

static void
on_stream_commit(LogicalDecodingContext *ctx, ReorderBufferTXN *txn, XLogRecPtr commit_lsn)
{
	RcDecoder *plugin = ctx->output_plugin_private;
	const RcSentXact *transaction = txn->output_plugin_private;
	bool was_sent;

	if (transaction != NULL)
	{
		on_stream_start(ctx, txn);
		plugin->subxid = txn->xid;
		finish_output(plugin, txn);
		on_stream_stop(ctx, txn);
	}
	was_sent = transaction != NULL && transaction->begun;

	if (was_sent)
		plugin->format->stream_commit(plugin->format, txn, rc_sent_author(transaction));
	if (transaction != NULL)
		forget_streamed(txn);
	end_transaction(ctx, txn, was_sent);
}

/* "txn" may be a subtransaction. */
static void
on_stream_abort(LogicalDecodingContext *ctx, ReorderBufferTXN *txn, XLogRecPtr abort_lsn)
{
	RcDecoder *plugin = ctx->output_plugin_private;
	ReorderBufferTXN *top = txn->toptxn != NULL ? txn->toptxn : txn;
	RcSentXact *transaction = top->output_plugin_private;
	ListCell *cell;

	if (transaction == NULL)
		return;
	if (transaction->begun)
		plugin->format->stream_abort(plugin->format, top->xid, txn->xid);

	if (transaction->departure != NULL && transaction->departure->subxid == txn->xid)
	{
		MemoryContextDelete(transaction->departure->context);
		transaction->departure = NULL;
	}
	transaction->muted = false;
	memset(&transaction->writers, 0, sizeof(RcProvenance));
	foreach(cell, transaction->mutings)
	{
		RcMuting *muting = lfirst(cell);

		if (muting->subxid == txn->xid)
			muting->subxid = InvalidTransactionId;
		else if (TransactionIdIsValid(muting->subxid))
		{
			transaction->muted = muting->muted;
			transaction->writers = muting->writers;
		}
	}
	if (txn == top)
		forget_streamed(top);
}

void
_PG_output_plugin_init(OutputPluginCallbacks *callbacks)
{
	callbacks->startup_cb = on_startup;
	callbacks->filter_by_origin_cb = on_filter_by_origin;
	callbacks->begin_cb = on_begin;
	callbacks->message_cb = callbacks->stream_message_cb = on_message;
	callbacks->change_cb = callbacks->stream_change_cb = on_change;
	callbacks->truncate_cb = callbacks->stream_truncate_cb = on_truncate;
	callbacks->commit_cb = on_commit;
	callbacks->stream_start_cb = on_stream_start;
	callbacks->stream_stop_cb = on_stream_stop;
	callbacks->stream_commit_cb = on_stream_commit;
	callbacks->stream_abort_cb = on_stream_abort;
}
