/*-------------------------------------------------------------------------
 *
 * lane.c
 *	  A feed's way through one lane of the outbox.
 *
 * Each row of the table is read in a transaction of its own, so that a worker that is slow to take it
 * holds back no vacuum. The caller has connected to SPI, in a procedure that may commit.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/pg_lsn.h"
#include "utils/snapmgr.h"

#include "catalog/access.h"
#include "catalog/installed.h"
#include "outbox/lane.h"
#include "outbox/tail.h"

/* The first columns of repcoord.outbox_reader. */
enum
{
	READER_SLOT_NAME,
	READER_NODE_ID,
	READER_KEPT_LSN,
	READER_LOST,
};

/* The columns of repcoord.outbox. */
enum
{
	OUTBOX_LANE,
	OUTBOX_COMMIT_LSN,
	OUTBOX_ORDINAL,
	OUTBOX_UPTO,
	OUTBOX_FRAME,
};

/* A reader's node id, and from where the outbox has its commits, as of the active snapshot. It must not be lost. */
int32
rc_reader_node_id(const char *reader, XLogRecPtr *kept_lsn)
{
	RcTableScan scan = rc_access_begin("outbox_reader", GetActiveSnapshot(), 1, (Datum[]){CStringGetTextDatum(reader)});
	bool is_sound = false;
	int32 id;

	if (rc_access_next(&scan))
		(void) rc_access_get(&scan, READER_LOST, &is_sound);
	if (!is_sound)
		ereport(ERROR, errcode(ERRCODE_CANNOT_CONNECT_NOW), errmsg("the outbox no longer keeps this worker's changes"));
	id = DatumGetInt32(rc_access_get(&scan, READER_NODE_ID, NULL));
	*kept_lsn = DatumGetLSN(rc_access_get(&scan, READER_KEPT_LSN, NULL));
	rc_access_end(&scan);
	return id;
}

/* Copy the frame of the first row that the keys select, if that is before the lane's end. */
static const bytea *
fetch_frame(const RcLane *lane, int nkeys, ScanKey keys)
{
	RcTableScan scan = {table_open(rc_catalog_relid("outbox"), AccessShareLock)};
	const bytea *frame = NULL;

	ScanKeyInit(&keys[OUTBOX_LANE], OUTBOX_LANE + 1, BTEqualStrategyNumber, F_INT4EQ, Int32GetDatum(lane->id));
	scan.scan = systable_beginscan(scan.table, rc_catalog_relid("outbox_pkey"), true, GetActiveSnapshot(), nkeys, keys);
	if (rc_access_next(&scan) && DatumGetLSN(rc_access_get(&scan, OUTBOX_COMMIT_LSN, NULL)) < lane->table_end)
		frame = DatumGetByteaPCopy(rc_access_get(&scan, OUTBOX_FRAME, NULL));
	rc_access_end(&scan);
	return frame;
}

/* Rows are keyed by their last entries, so the next is the first after the entry that has been read. */
static bool
fetch_row(RcLane *lane)
{
	XLogRecPtr lsn = Max(lane->entry.begin.commit_lsn, lane->start - 1);
	const bytea *frame = NULL;
	ScanKeyData keys[OUTBOX_ORDINAL + 1];
	XLogRecPtr kept_lsn;

	PushActiveSnapshot(GetTransactionSnapshot());
	(void) rc_reader_node_id(lane->reader, &kept_lsn);
	if (kept_lsn > Max(lsn, lane->start))
		ereport(ERROR, errcode(ERRCODE_CANNOT_CONNECT_NOW), errmsg("the outbox has moved on to %X/%X", LSN_FORMAT_ARGS(kept_lsn)));

	ScanKeyInit(&keys[OUTBOX_COMMIT_LSN], OUTBOX_COMMIT_LSN + 1, BTEqualStrategyNumber, F_PG_LSN_EQ, LSNGetDatum(lsn));
	ScanKeyInit(&keys[OUTBOX_ORDINAL], OUTBOX_ORDINAL + 1, BTGreaterStrategyNumber, F_INT8GT, Int64GetDatum(lane->entry.ordinal));
	if (lsn >= lane->start)
		frame = fetch_frame(lane, OUTBOX_ORDINAL + 1, keys);
	ScanKeyInit(&keys[OUTBOX_COMMIT_LSN], OUTBOX_COMMIT_LSN + 1, BTGreaterStrategyNumber, F_PG_LSN_GT, LSNGetDatum(lsn));
	if (frame == NULL)
		frame = fetch_frame(lane, OUTBOX_COMMIT_LSN + 1, keys);
	PopActiveSnapshot();
	SPI_commit();

	if (frame != NULL)
		lane->row.rest = rc_frame_open(VARDATA(frame), (int) VARSIZE(frame) - VARHDRSZ, makeStringInfo());
	return frame != NULL;
}

static bool
take_copied_row(RcLane *lane)
{
	RcTailRow header;

	if (rc_at_end(&lane->rows))
		return false;
	memcpy(&header, rc_get_raw(&lane->rows, sizeof(header)), sizeof(header));
	lane->row.rest.next = rc_get_raw(&lane->rows, header.length);
	lane->row.rest.end = lane->rows.next;
	return true;
}

/* Set up a lane in the current memory context. */
void
rc_lane_init(RcLane *lane, int32 id, const char *reader)
{
	*lane = (RcLane){id, reader};
	initStringInfo(&lane->copied);
	lane->context = AllocSetContextCreate(CurrentMemoryContext, "repcoord lane", ALLOCSET_SMALL_SIZES);
}

/* Go to the first entry from "start" on: in the table up to "table_end" or, if that is invalid, in what has been copied. */
void
rc_lane_begin(RcLane *lane, XLogRecPtr start, XLogRecPtr table_end)
{
	lane->start = start;
	lane->table_end = table_end;
	lane->rows = (RcReader){lane->copied.data, lane->copied.data + lane->copied.len};
	lane->row = (RcOutboxRow){0};
	lane->entry = (RcOutboxEntry){0};
	rc_lane_advance(lane);
}

/* Go to the next entry, if there is one. */
void
rc_lane_advance(RcLane *lane)
{
	MemoryContext caller = MemoryContextSwitchTo(lane->context);

	do
	{
		if (rc_at_end(&lane->row.rest))
		{
			MemoryContextReset(lane->context);
			lane->row = (RcOutboxRow){0};
			lane->has_entry = lane->table_end != InvalidXLogRecPtr ? fetch_row(lane) : take_copied_row(lane);
			if (!lane->has_entry)
				break;
		}
		rc_outbox_row_get(&lane->row, &lane->entry);
	} while (lane->entry.begin.commit_lsn < lane->start);
	MemoryContextSwitchTo(caller);
}
