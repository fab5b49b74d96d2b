/*-------------------------------------------------------------------------
 *
 * pack.h
 *	  Sorting a journal's entries into rows, by lane.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_OUTBOX_PACK_H
#define RC_OUTBOX_PACK_H

#include "outbox/journal.h"

/* What one pass has found for a lane. */
typedef struct RcPackedLane
{
	int32 lane;
	RcMember *member;	 /* NULL for RC_LANE_ALL */
	XLogRecPtr given;	 /* the end of its last commit */
	XLogRecPtr packed;	 /* and of the last one in a row, or invalid */
	XLogRecPtr last_lsn; /* with "last_ordinal", the place of the open row's last entry */
	int64 last_ordinal;
	Size size;			  /* of the rows before that one */
	StringInfoData bytes; /* of the open row */
	RcOutboxRow row;
} RcPackedLane;

typedef void (*RcRowSink)(void *arg, const RcPackedLane *lane);

extern List *rc_pack_journal(RcJournal *journal, RcJournalPart part, const RcRoster *roster, RcRowSink sink, void *arg);

#endif /* RC_OUTBOX_PACK_H */
