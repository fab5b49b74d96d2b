/*-------------------------------------------------------------------------
 *
 * reader.c
 *	  On a worker: reading the hub's outbox, which stands in for a slot.
 *
 * The round's connection is an ordinary one. A WAL sender is needed only for the moment that it takes
 * to get a snapshot. A feed has a connection of its own, whose process has loaded next to nothing.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "base/process.h"
#include "base/query.h"
#include "base/settings.h"
#include "subscribe/reader.h"

#define OPEN_POLL_MS 20

/* The columns of repcoord.inspect_reader(). */
enum
{
	READER_IS_KNOWN,
	READER_LOST,
	READER_IS_GIVEN_UP,
	READER_ACTIVE_PID,
	READER_CONFIRMED_LSN,
	READER_WAL_END,
};

/* Ask the hub for the state of our reader, which need not exist, and for the end of its WAL. */
RcSlotInfo
rc_reader_inspect(const RcRound *round)
{
	char **field = rc_single_row(rc_remote_query(
		round->connection, psprintf("SELECT * FROM repcoord.inspect_reader(%s)", quote_literal_cstr(round->subscription->slot_name)), 0));

	/* The reader is a little older than the snapshot from which it counts. */
	return (RcSlotInfo){
		.exists = rc_text_to_bool(field[READER_IS_KNOWN]),
		.lost = field[READER_LOST],
		.is_given_up = rc_text_to_bool(field[READER_IS_GIVEN_UP]),
		.active_pid = field[READER_ACTIVE_PID] != NULL ? pg_strtoint32(field[READER_ACTIVE_PID]) : 0,
		.confirmed_lsn = Max(rc_text_to_lsn(field[READER_CONFIRMED_LSN]), round->subscription->start_lsn),
		.wal_end = rc_text_to_lsn(field[READER_WAL_END]),
	};
}

/* Have the outbox keep our changes from now on. The hub's first worker waits for the dispatcher's slot. */
void
rc_reader_enroll(const RcRound *round)
{
	char *call = psprintf("SELECT repcoord.open_reader(%s)", quote_literal_cstr(round->subscription->slot_name));

	while (!rc_text_to_bool(rc_query_first(rc_remote_query(round->connection, call, 0))))
		rc_process_sleep(OPEN_POLL_MS);
}

/* Leave the round's connection in a transaction with the snapshot of a passing slot of that name, and return where that began. */
XLogRecPtr
rc_reader_take_snapshot(const RcRound *round, const char *slot)
{
	const char *turn = rc_query_first(rc_remote_query(round->connection, "SELECT repcoord.await_snapshot_turn()", 0));
	RcConnectOptions options = round->connect_options;
	RcConnection *sender;
	XLogRecPtr lsn;
	char *name;

	options.replication = true;
	sender = rc_remote_connect(&options);
	lsn = rc_slot_create(sender, slot, true, RC_SNAPSHOT_EXPORT, &name);
	rc_snapshot_import(round->connection, name);
	rc_remote_query(sender, psprintf("DROP_REPLICATION_SLOT %s", slot), 0);
	rc_remote_close(sender);
	if (turn != NULL)
		rc_remote_query(round->connection, psprintf("SELECT pg_advisory_unlock(hashtext('repcoord snapshot'), %d)", pg_strtoint32(turn)), 0);
	return lsn;
}

/* Connect to a feed of the commits from "start" on. It is a stream or, with a valid "stop", a replay up to there. */
RcConnection *
rc_reader_feed(const RcRound *round, XLogRecPtr start, XLogRecPtr stop)
{
	RcConnection *connection = rc_remote_connect(&round->connect_options);
	const char *run;

	rc_transaction_begin();
	run = rc_query_value("SELECT quote_nullable($1::jsonb->>'run')", round->source);
	rc_transaction_commit();
	rc_remote_start_copy(connection,
						 psprintf("CALL repcoord.feed(%s, %s, '%X/%X', %s, %s)", quote_literal_cstr(round->subscription->slot_name), run,
								  LSN_FORMAT_ARGS(start), stop != InvalidXLogRecPtr ? quote_literal_cstr(rc_lsn_to_text(stop)) : "NULL",
								  rc_compression ? "true" : "false"));
	return connection;
}
