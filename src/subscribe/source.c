/*-------------------------------------------------------------------------
 *
 * source.c
 *	  The start of a round: reaching the source, and proving that nothing was missed.
 *
 * The server starts a stream at the slot's position without a word if that is later
 * than the one asked for. We store each position before we acknowledge it, so a slot
 * that is ahead of us always means a gap. subscribe/30_history.sql checks that the position
 * is still part of the source's history.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/builtins.h"

#include "base/errors.h"
#include "base/process.h"
#include "base/query.h"
#include "base/registry.h"
#include "base/settings.h"
#include "catalog/origin.h"
#include "catalog/subscribed.h"
#include "node/peer.h"
#include "remote/connection.h"
#include "subscribe/reader.h"
#include "subscribe/replication.h"
#include "subscribe/source.h"

void (*rc_round_catch_up_hook)(RcRound *round, const RcSubscribedTable *table);

static char *
fetch_manifest(const RcRound *round)
{
	char *manifest = rc_query_first(rc_remote_query(
		round->connection,
		psprintf("SELECT repcoord.manifest(%s)", quote_literal_cstr(round->subscription->sets)), 0));

	if (manifest == NULL)
		rc_wire_damaged("The manifest is missing.");
	return manifest;
}

/* How long the sender of our last round may take to notice that we have gone. */
#define SLOT_POLL_MS 10
#define SLOT_POLLS	 200

RC_NORETURN static void
stop(const char *cause, const char *hint)
{
	ereport(ERROR, errcode(RC_ERRCODE_STOP), errmsg_internal("%s", cause), errhint("%s", hint));
}

/* Have the next worker start from a new slot, and level the tables. */
RC_NORETURN static void
start_anew(const RcRound *round, const char *cause, bool is_only_behind)
{
	const RcSubscription *subscription = round->subscription;

	ereport(LOG, errmsg("repcoord subscription \"%s\" starts anew, because %s", subscription->name, cause));
	rc_transaction_begin();
	if (is_only_behind)
		rc_query_rows("SELECT repcoord.note_missed_drops($1::uuid, $2::oid[])", subscription->id_text,
					  rc_query_first(rc_remote_query(round->connection, "SELECT array_agg(oid) FROM pg_class WHERE relkind IN ('r', 'p')", 0)));
	rc_query_rows("SELECT repcoord.restart_subscription($1::uuid, $2::jsonb, $3::jsonb, $4::boolean)", subscription->id_text,
				  round->source, fetch_manifest(round), is_only_behind ? "true" : "false");
	rc_transaction_commit();

	LWLockAcquire(rc_registry_lock, LW_EXCLUSIVE);
	rc_stream_forget_positions(round->status);
	LWLockRelease(rc_registry_lock);
	proc_exit(0);
}

/* The stream stops, unless rejoin() has been called. */
RC_NORETURN static void
lose_place(const RcRound *round, const char *cause)
{
	if (!round->subscription->may_rejoin)
		stop(cause, "Changes may have been missed. Call repcoord.rejoin() on the stream's target, or on the hub, to reconcile the data.");
	start_anew(round, cause, false);
}

/* An origin only moves forward by itself, and a new slot may begin before it. */
static void
take_origin(RcRound *round)
{
	if (round->origin == InvalidRepOriginId)
	{
		char *name = rc_origin_name(&round->subscription->id);
		RepOriginId origin;

		rc_transaction_begin();
		origin = replorigin_by_name(name, true);
		if (origin != InvalidRepOriginId && round->subscription->start_lsn == InvalidXLogRecPtr)
			replorigin_advance(origin, InvalidXLogRecPtr, InvalidXLogRecPtr, true, true);
		if (origin != InvalidRepOriginId)
			rc_origin_session_setup(origin);
		rc_transaction_commit();

		if (origin == InvalidRepOriginId)
			lose_place(round, psprintf("replication origin \"%s\" is missing", name));
		round->origin = origin;
	}
	round->position = Max(replorigin_session_get_progress(true), round->subscription->start_lsn);
}

static void
check_identity(RcRound *round)
{
	const RcSubscription *subscription = round->subscription;
	const char *cause;

	if (rc_remote_query(round->connection, "SELECT FROM pg_extension WHERE extname = 'repcoord'", 0) != NIL)
		round->source = rc_query_first(rc_remote_query(
			round->connection,
			psprintf("SELECT repcoord.describe_source(%s)", quote_literal_cstr(subscription->slot_name)), 0));

	rc_transaction_begin();
	cause = rc_query_value("SELECT repcoord.check_source($1::uuid, $2::jsonb)", subscription->id_text, round->source);
	rc_transaction_commit();
	if (cause != NULL)
		stop(cause, "Mend that with repcoord.set_dsn() or on the source, and call repcoord.resume().");
}

/* The columns of repcoord.check_history(). */
enum
{
	VERDICT_CAUSE,
	VERDICT_POSITION_LSN,
};

static void
check_history(RcRound *round)
{
	RcSubscription *subscription = round->subscription;
	char **verdict;

	rc_transaction_begin();
	verdict = linitial(rc_query_rows("SELECT * FROM repcoord.check_history($1::uuid, $2::jsonb, $3::pg_lsn)",
									 subscription->id_text, round->source, rc_lsn_to_text(round->position)));
	rc_transaction_commit();
	if (verdict[VERDICT_CAUSE] != NULL)
		lose_place(round, verdict[VERDICT_CAUSE]);
	round->position = rc_text_to_lsn(verdict[VERDICT_POSITION_LSN]);
}

static RcSlotInfo
inspect_slot(const RcRound *round)
{
	return rc_subscription_reads_outbox(round->subscription) ? rc_reader_inspect(round) : rc_slot_inspect(round->connection, round->subscription->slot_name);
}

/* What keeps the stream's place on its source, for messages. */
static char *
name_slot(const RcSubscription *subscription)
{
	if (rc_subscription_reads_outbox(subscription))
		return psprintf("this worker's place in the outbox of node \"%s\"", subscription->source);
	return psprintf("replication slot \"%s\" on node \"%s\"", subscription->slot_name, subscription->source);
}

/* A sender that outlives its connection is ended, but only if it was ours. */
static RcSlotInfo
await_free_slot(RcRound *round)
{
	RcSlotInfo slot = inspect_slot(round);

	for (int poll = 0; slot.active_pid != 0; poll++)
	{
		if (poll == SLOT_POLLS)
			ereport(ERROR,
					errcode(ERRCODE_OBJECT_IN_USE),
					errmsg("%s is in use by process %d", name_slot(round->subscription), slot.active_pid));
		if (poll == SLOT_POLLS / 10 && slot.active_pid == round->status->sender_pid)
			rc_remote_query(round->connection,
							psprintf("SELECT pg_terminate_backend(%d)", slot.active_pid), 0);
		rc_process_sleep(SLOT_POLL_MS);
		slot = inspect_slot(round);
	}
	return slot;
}

static RcSlotInfo
check_slot(RcRound *round)
{
	RcSlotInfo slot = await_free_slot(round);
	char *which = name_slot(round->subscription);

	round->confirmed_lsn = slot.confirmed_lsn;
	if (!slot.exists)
		lose_place(round, psprintf("%s is missing", which));
	if (slot.is_given_up && slot.lost != NULL)
		start_anew(round, slot.lost, true);
	if (slot.lost != NULL)
		lose_place(round, rc_subscription_reads_outbox(round->subscription) ? slot.lost : psprintf("%s %s", which, slot.lost));
	if (slot.confirmed_lsn > round->position)
		lose_place(round, psprintf("%s is at %X/%X, ahead of this node's position %X/%X", which,
								   LSN_FORMAT_ARGS(slot.confirmed_lsn), LSN_FORMAT_ARGS(round->position)));
	if (slot.wal_end < round->position)
		lose_place(round, psprintf("the WAL of node \"%s\" ends at %X/%X, before this node's position "
								   "%X/%X",
								   round->subscription->source, LSN_FORMAT_ARGS(slot.wal_end),
								   LSN_FORMAT_ARGS(round->position)));
	return slot;
}

/*
 * Leave the round's connection in a transaction with the snapshot of a new slot. The slot is
 * dropped at once, as the snapshot lasts without it.
 */
void
rc_round_take_snapshot(RcRound *round)
{
	char *slot = psprintf("%s_%d", round->subscription->slot_name, MyProcPid);

	if (rc_subscription_reads_outbox(round->subscription))
		round->snapshot_lsn = rc_reader_take_snapshot(round, slot);
	else
	{
		round->snapshot_lsn = rc_slot_create(round->connection, slot, true, RC_SNAPSHOT_USE, NULL);
		rc_remote_query(round->connection, psprintf("DROP_REPLICATION_SLOT %s", slot), 0);
	}
}

/* A slot whose start we have no record of has served nothing that we go by, so it is made anew. */
static void
create_slot(RcRound *round)
{
	RcSubscription *subscription = round->subscription;

	if (round->status->failures == 0)
		rc_round_report(round, RC_STREAM_STARTING,
						"waiting for the transactions that are running on the source");
	if (rc_subscription_reads_outbox(subscription))
	{
		rc_reader_enroll(round);
		rc_round_take_snapshot(round);
	}
	else
	{
		rc_remote_query(round->connection, rc_slot_drop_command(subscription->slot_name), 0);
		round->snapshot_lsn = rc_slot_create(round->connection, subscription->slot_name, false, RC_SNAPSHOT_USE, NULL);
	}
	round->position = round->confirmed_lsn = round->snapshot_lsn;
}

/* Work out the round's options, for its connection and for the plugin. */
void
rc_round_plan_connection(RcRound *round)
{
	const RcSubscription *subscription = round->subscription;

	rc_transaction_begin();
	round->connect_options = (RcConnectOptions){
		.dsn = subscription->dsn,
		.label = psprintf("node \"%s\"", subscription->source),
		.application_name = subscription->name,
		.replication = !rc_subscription_reads_outbox(subscription),
		.confined = rc_dsn_is_confined(subscription->dsn),
		.timeout_ms = rc_connect_timeout,
	};
	rc_transaction_commit();

	/* The subscription's are an array literal too, which is never empty. */
	round->options = psprintf("{protocol,%d,compression,%s,%s", RC_PROTOCOL_VERSION, rc_compression ? "zstd" : "none", subscription->options + 1);
}

/* Open a connection to the source, and stop the stream if another node answers. */
void
rc_round_open_connection(RcRound *round)
{
	rc_round_plan_connection(round);
	round->connection = rc_remote_connect(&round->connect_options);
	check_identity(round);
}

/*
 * Connect to the source, take up the origin, and create the slot or prove that it has missed
 * nothing.
 */
void
rc_round_connect(RcRound *round)
{
	const RcSubscription *subscription = round->subscription;
	bool is_new = subscription->start_lsn == InvalidXLogRecPtr;
	RcSlotInfo slot;

	rc_round_open_connection(round);
	take_origin(round);
	check_history(round);
	if (is_new)
		create_slot(round);
	slot = is_new ? inspect_slot(round) : check_slot(round);
	if (slot.can_fail_over && slot.fails_over != rc_failover_slots)
		rc_slot_set_failover(round->connection, subscription->slot_name, rc_failover_slots);

	rc_transaction_begin();
	rc_query_rows("SELECT repcoord.accept_source($1::uuid, $2::jsonb, $3::pg_lsn, $4::bigint)", subscription->id_text,
				  round->source, is_new ? rc_lsn_to_text(round->position) : NULL,
				  rc_int_to_text(subscription->resumes));
	rc_transaction_commit();
	round->status->sender_pid = rc_remote_pid(round->connection);
}

/*
 * Fetch the manifest, under the connection's snapshot if it has one, and bring the
 * subscription's tables up to date with it.
 */
void
rc_round_refresh(RcRound *round)
{
	const RcSubscription *subscription = round->subscription;
	XLogRecPtr waiting_since;
	char *manifest;

	if (round->snapshot_lsn != InvalidXLogRecPtr)
		round->manifest_lsn = round->snapshot_lsn;
	else
		round->manifest_lsn = rc_text_to_lsn(rc_query_first(
			rc_remote_query(round->connection, "SELECT repcoord.await_rules()", 0)));
	rc_round_catch_up_hook(round, NULL);
	manifest = fetch_manifest(round);

	rc_transaction_begin();
	waiting_since = rc_text_to_lsn(
		rc_query_value("SELECT repcoord.refresh_subscription($1::uuid, $2::jsonb, applied => $3::pg_lsn, kept => $4::pg_lsn)",
					   subscription->id_text, manifest, rc_lsn_to_text(round->position), rc_lsn_to_text(round->confirmed_lsn)));
	if (waiting_since != InvalidXLogRecPtr)
		round->manifest_lsn = Min(round->manifest_lsn, waiting_since);
	rc_tables_check_behind(subscription, round->confirmed_lsn, round->position);
	round->tables = rc_tables_load(subscription);
	rc_transaction_commit();
}
