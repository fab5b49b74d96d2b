/*-------------------------------------------------------------------------
 *
 * lane.h
 *	  A feed's way through one lane of the outbox.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_OUTBOX_LANE_H
#define RC_OUTBOX_LANE_H

#include "outbox/row.h"

typedef struct RcLane
{
	int32 id;
	const char *reader; /* its name */
	XLogRecPtr start;	/* the commits before this are passed over */

	/* Where its rows come from: a copy of some of the tail's, or else the table. */
	StringInfoData copied;
	RcReader rows;
	XLogRecPtr table_end; /* if valid, the table's rows before this */

	MemoryContext context; /* of the row at hand */
	RcOutboxRow row;
	bool has_entry;
	RcOutboxEntry entry; /* the next */
} RcLane;

extern void rc_lane_init(RcLane *lane, int32 id, const char *reader);
extern void rc_lane_begin(RcLane *lane, XLogRecPtr start, XLogRecPtr table_end);
extern void rc_lane_advance(RcLane *lane);
extern int32 rc_reader_node_id(const char *reader, XLogRecPtr *kept_lsn);

#endif /* RC_OUTBOX_LANE_H */
