/*-------------------------------------------------------------------------
 *
 * plugin.c
 *	  The logical decoding output plugin.
 *
 * This file decides which changes go out; native.c and json.c write them.
 *
 * Each transaction that an apply worker commits starts with a logical message that
 * names the nodes that wrote and delivered its changes, and to
 * neither do they go back. Any role can write such
 * a message, so it counts only as the first thing in a transaction that carries one
 * of our origins.
 *
 * With the option "streaming", the server streams a large transaction to us in blocks before it
 * ends, between the others. Such a transaction keeps its state from block to block.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/catalog.h"
#include "replication/output_plugin.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "base/names.h"
#include "base/query.h"
#include "catalog/note.h"
#include "catalog/origin.h"
#include "publish/format.h"
#include "publish/rule.h"

/* How many changes pass between signs of life to the consumer. */
#define PROGRESS_INTERVAL 1000

/* A note that has muted or unmuted the changes after it. */
typedef struct Muting
{
	TransactionId subxid;
	bool muted;
} Muting;

typedef struct Transaction
{
	bool at_start;
	bool begun;
	bool echo;		   /* the subscriber wrote or delivered it, or has had it */
	bool muted;		   /* the changes at hand were written for the subscriber, by hand */
	bool claims_relay; /* it starts with a provenance, which is yet to be believed */
	bool relayed;
	RcProvenance provenance;
	List *mutings; /* if it is streamed, as a subtransaction may abort later */
} Transaction;

typedef struct Plugin
{
	RcFormat *format; /* first, for rc_plugin_format() */
	RcOutputOptions options;
	MemoryContext context;
	MemoryContext change_context;
	uint64 changes;

	Transaction *current;
	Transaction whole; /* for one that is not streamed */

	/* The block being decoded. */
	bool block_begun;
	TransactionId subxid;	   /* of the change at hand */
	TransactionId sent_subxid; /* of the last one sent */
} Plugin;

StaticAssertDecl(offsetof(Plugin, format) == 0, "the plugin's state must start with its format");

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
	Plugin *plugin = palloc0(sizeof(Plugin));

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
	const Plugin *plugin = ctx->output_plugin_private;

	return plugin->options.local_only && origin != InvalidRepOriginId;
}

static void
on_begin(LogicalDecodingContext *ctx, ReorderBufferTXN *txn)
{
	Plugin *plugin = ctx->output_plugin_private;

	plugin->whole = (Transaction){.at_start = true, .echo = txn->end_lsn <= plugin->options.start_lsn};
	plugin->current = &plugin->whole;
}

static bool
subscriber_has_seen(const Plugin *plugin, const RcProvenance *provenance)
{
	const pg_uuid_t *subscriber = plugin->options.node_uuid;

	return subscriber != NULL && (rc_uuid_equal(&provenance->author, subscriber) ||
								  rc_uuid_equal(&provenance->source, subscriber));
}

static void
on_message(LogicalDecodingContext *ctx, ReorderBufferTXN *txn, XLogRecPtr lsn, bool transactional,
		   const char *prefix, Size size, const char *message)
{
	Plugin *plugin = ctx->output_plugin_private;
	Transaction *current = plugin->current;
	bool is_ours = strcmp(prefix, RC_MESSAGE_PREFIX) == 0;

	/* Anyone can write a mark, but all it does is to have a position stored sooner. */
	if (!transactional && is_ours && plugin->format->marked != NULL)
		plugin->format->marked(plugin->format);
	if (!transactional || !current->at_start)
		return;

	current->at_start = false;
	current->claims_relay = is_ours && size == sizeof(RcProvenance);
	if (current->claims_relay)
		memcpy(&current->provenance, message, sizeof(RcProvenance));
}

static bool
in_block(const Plugin *plugin)
{
	return plugin->current != &plugin->whole;
}

static const pg_uuid_t *
author_of(const Transaction *transaction)
{
	return transaction->relayed ? &transaction->provenance.author : NULL;
}

static void
begin_output(Plugin *plugin, ReorderBufferTXN *txn)
{
	RcFormat *format = plugin->format;

	if (in_block(plugin))
	{
		if (!plugin->block_begun)
			format->block_begin(format, txn, author_of(plugin->current));
		if (!plugin->block_begun || plugin->subxid != plugin->sent_subxid)
			format->block_subxact(format, plugin->subxid);
		plugin->block_begun = true;
		plugin->sent_subxid = plugin->subxid;
	}
	else if (!plugin->current->begun)
		format->begin(format, txn, author_of(plugin->current));
	plugin->current->begun = true;
}

/* Before its commit, only a transaction's changes say which origin it has. */
static void
check_provenance(Plugin *plugin, RepOriginId origin)
{
	Transaction *current = plugin->current;
	MemoryContext caller = MemoryContextSwitchTo(plugin->change_context);

	current->relayed = origin != InvalidRepOriginId && rc_cache_origin_is_ours(origin);
	current->echo |= current->relayed && subscriber_has_seen(plugin, &current->provenance);
	current->claims_relay = false;
	MemoryContextSwitchTo(caller);
}

/* Call before each change. Returns false if the transaction is not sent. */
static bool
enter_change(LogicalDecodingContext *ctx, const ReorderBufferTXN *txn, const ReorderBufferChange *change)
{
	Plugin *plugin = ctx->output_plugin_private;

	plugin->current->at_start = false;
	plugin->subxid = change->txn->xid;

	/*
	 * The server reports a subtransaction's abort only if it has marked it as streamed. It
	 * fails to mark one whose changes it has read back from disk in several batches.
	 */
	if (in_block(plugin) && change->txn != txn)
		change->txn->txn_flags |= RBTXN_IS_STREAMED;
	if (unlikely(plugin->current->claims_relay))
		check_provenance(plugin, in_block(plugin) ? change->origin_id : txn->origin_id);
	if (++plugin->changes % PROGRESS_INTERVAL == 0)
	{
		OutputPluginUpdateProgress(ctx, false);
		if (plugin->format->still_working != NULL)
			plugin->format->still_working(plugin->format);
	}
	MemoryContextReset(plugin->change_context);
	return !plugin->current->echo;
}

static void
set_muted(Plugin *plugin, bool muted)
{
	MemoryContext caller;
	Muting *muting;

	plugin->current->muted = muted;
	if (!in_block(plugin))
		return;

	caller = MemoryContextSwitchTo(plugin->context);
	muting = palloc(sizeof(Muting));
	*muting = (Muting){plugin->subxid, muted};
	plugin->current->mutings = lappend(plugin->current->mutings, muting);
	MemoryContextSwitchTo(caller);
}

static void
send_rule_change(Plugin *plugin, ReorderBufferTXN *txn, Relation rel, HeapTuple rule)
{
	if (plugin->format->rules_changed == NULL || rule == NULL ||
		!rc_name_listed(plugin->options.sets, rc_rule_set_name(rule, RelationGetDescr(rel))))
		return;

	begin_output(plugin, txn);
	plugin->format->rules_changed(plugin->format);
}

static void
follow_note(Plugin *plugin, ReorderBufferTXN *txn, XLogRecPtr lsn, RcNote note)
{
	const RcOutputOptions *options = &plugin->options;
	RcCachedTable *table;
	RcSourceChange change;
	Relation rel;

	if (note.step != NULL)
	{
		if (plugin->format->ddl != NULL && rc_name_listed(options->sets, note.set_name))
		{
			begin_output(plugin, txn);
			plugin->format->ddl(plugin->format, note.step);
		}
		return;
	}
	if (note.deleted == NULL)
	{
		set_muted(plugin, note.provenance != NULL &&
							  (options->local_only || subscriber_has_seen(plugin, note.provenance)));
		return;
	}
	if (plugin->current->muted || options->json)
		return;

	rel = RelationIdGetRelation(note.relid);
	table = rc_cache_table(rel);
	if (table->source != NULL && rc_source_relay_delete(table->source, rel, note.deleted, &change))
	{
		begin_output(plugin, txn);
		plugin->format->change(plugin->format, txn, lsn, table, &change);
	}
	RelationClose(rel);
}

static void
send_change(Plugin *plugin, ReorderBufferTXN *txn, Relation rel, ReorderBufferChange *decoded)
{
	RcCachedTable *table = rc_cache_table(rel);
	HeapTuple old_tuple = rc_change_tuple(decoded->data.tp.oldtuple);
	HeapTuple new_tuple = rc_change_tuple(decoded->data.tp.newtuple);
	RcOperation operation = RC_OP_INSERT;
	RcSourceChange change;

	if (table->holds_rules)
		send_rule_change(plugin, txn, rel, new_tuple != NULL ? new_tuple : old_tuple);
	if (table->holds_notes && new_tuple != NULL)
	{
		follow_note(plugin, txn, decoded->lsn, rc_note_read(new_tuple, RelationGetDescr(rel)));
		return;
	}
	if (table->source == NULL || plugin->current->muted)
		return;

	if (decoded->action == REORDER_BUFFER_CHANGE_UPDATE)
		operation = RC_OP_UPDATE;
	else if (decoded->action == REORDER_BUFFER_CHANGE_DELETE)
		operation = RC_OP_DELETE;

	if (rc_source_decide(table->source, rel, operation, old_tuple, new_tuple, &change))
	{
		begin_output(plugin, txn);
		plugin->format->change(plugin->format, txn, decoded->lsn, table, &change);
	}
}

static void
on_change(LogicalDecodingContext *ctx, ReorderBufferTXN *txn, Relation rel,
		  ReorderBufferChange *change)
{
	Plugin *plugin = ctx->output_plugin_private;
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
 * Truncating a partition but not its published parent removes some of the
 * parent's rows, and no message can say which. That is a gap.
 */
static void
send_truncate(Plugin *plugin, ReorderBufferTXN *txn, int count, Relation *rels, XLogRecPtr lsn)
{
	List *truncated = NIL;
	List *tables = NIL;

	for (int i = 0; i < count; i++)
		truncated = lappend_oid(truncated, RelationGetRelid(rels[i]));

	for (int i = 0; i < count; i++)
	{
		RcCachedTable *table = rc_cache_table(rels[i]);
		RcSourceChange gap = {RC_MSG_GAP, NULL, NULL, "one of its partitions was truncated"};

		if (table->source == NULL || !table->source->projection->operations[RC_OP_TRUNCATE])
			continue;

		begin_output(plugin, txn);
		if (table->source->table.id == table->relid)
			tables = lappend(tables, copy_table_name(&table->source->table));
		else if (!list_member_oid(truncated, table->source->table.id))
			plugin->format->change(plugin->format, txn, lsn, table, &gap);
	}
	if (tables != NIL)
		plugin->format->truncate(plugin->format, txn, lsn, tables);
}

static void
on_truncate(LogicalDecodingContext *ctx, ReorderBufferTXN *txn, int count, Relation rels[],
			ReorderBufferChange *change)
{
	Plugin *plugin = ctx->output_plugin_private;
	MemoryContext caller;

	if (!enter_change(ctx, txn, change))
		return;

	caller = MemoryContextSwitchTo(plugin->change_context);
	send_truncate(plugin, txn, count, rels, change->lsn);
	MemoryContextSwitchTo(caller);
}

static void
end_transaction(LogicalDecodingContext *ctx, ReorderBufferTXN *txn, bool was_sent)
{
	Plugin *plugin = ctx->output_plugin_private;

	if (plugin->format->passed != NULL)
		plugin->format->passed(plugin->format, txn);
	OutputPluginUpdateProgress(ctx, !was_sent);
	MemoryContextReset(plugin->change_context);
}

static void
on_commit(LogicalDecodingContext *ctx, ReorderBufferTXN *txn, XLogRecPtr commit_lsn)
{
	Plugin *plugin = ctx->output_plugin_private;

	if (plugin->whole.begun)
		plugin->format->commit(plugin->format, txn);
	end_transaction(ctx, txn, plugin->whole.begun);
}

static void
on_stream_start(LogicalDecodingContext *ctx, ReorderBufferTXN *txn)
{
	Plugin *plugin = ctx->output_plugin_private;

	if (txn->output_plugin_private == NULL)
	{
		txn->output_plugin_private = MemoryContextAlloc(plugin->context, sizeof(Transaction));
		*(Transaction *) txn->output_plugin_private = (Transaction){.at_start = true};
	}
	plugin->current = txn->output_plugin_private;
	plugin->block_begun = false;
}

static void
on_stream_stop(LogicalDecodingContext *ctx, ReorderBufferTXN *txn)
{
	Plugin *plugin = ctx->output_plugin_private;

	if (plugin->block_begun)
		plugin->format->block_end(plugin->format);
}

static void
forget_streamed(ReorderBufferTXN *txn)
{
	list_free_deep(((Transaction *) txn->output_plugin_private)->mutings);
	pfree(txn->output_plugin_private);
	txn->output_plugin_private = NULL;
}

static void
on_stream_commit(LogicalDecodingContext *ctx, ReorderBufferTXN *txn, XLogRecPtr commit_lsn)
{
	Plugin *plugin = ctx->output_plugin_private;
	const Transaction *transaction = txn->output_plugin_private;
	bool was_sent = transaction != NULL && transaction->begun;

	if (was_sent)
		plugin->format->stream_commit(plugin->format, txn, author_of(transaction));
	if (transaction != NULL)
		forget_streamed(txn);
	end_transaction(ctx, txn, was_sent);
}

/* "txn" may be a subtransaction. */
static void
on_stream_abort(LogicalDecodingContext *ctx, ReorderBufferTXN *txn, XLogRecPtr abort_lsn)
{
	Plugin *plugin = ctx->output_plugin_private;
	ReorderBufferTXN *top = txn->toptxn != NULL ? txn->toptxn : txn;
	Transaction *transaction = top->output_plugin_private;
	ListCell *cell;

	if (transaction == NULL)
		return;
	if (transaction->begun)
		plugin->format->stream_abort(plugin->format, top->xid, txn->xid);

	transaction->muted = false;
	foreach(cell, transaction->mutings)
	{
		Muting *muting = lfirst(cell);

		if (muting->subxid == txn->xid)
			muting->subxid = InvalidTransactionId;
		else if (TransactionIdIsValid(muting->subxid))
			transaction->muted = muting->muted;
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
