/*-------------------------------------------------------------------------
 *
 * pack.c
 *	  Sorting a journal's entries into rows, by lane.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "outbox/pack.h"

/* When the open rows have this much between them, all are ended. */
#define MAX_OPEN_BYTES (8 * 1024 * 1024)

typedef struct Packer
{
	const RcRoster *roster;
	RcPackedLane **by_member; /* and last, RC_LANE_ALL's */
	List *lanes;
	Size open_bytes;
	RcRowSink sink;
	void *arg;
} Packer;

/* NULL for a worker that has left the roster since a streamed transaction's block. */
static RcPackedLane *
find_lane(Packer *packer, int32 id)
{
	RcMember *member = id != RC_LANE_ALL ? rc_roster_find(packer->roster, &(RcRecipient){.has_id = true, .id = id}) : NULL;
	RcPackedLane **lane = &packer->by_member[member != NULL ? member - packer->roster->members : packer->roster->count];

	if (member == NULL && id != RC_LANE_ALL)
		return NULL;
	if (*lane == NULL)
	{
		*lane = palloc(sizeof(RcPackedLane));
		**lane = (RcPackedLane){id, member};
		packer->lanes = lappend(packer->lanes, *lane);
	}
	return *lane;
}

static void
end_row(Packer *packer, RcPackedLane *lane)
{
	if (lane->bytes.data == NULL)
		return;
	packer->sink(packer->arg, lane);
	lane->size += lane->bytes.len;
	packer->open_bytes -= lane->bytes.len;
	pfree(lane->bytes.data);
	list_free(lane->row.descriptions);
	lane->bytes = (StringInfoData){0};
	lane->row = (RcOutboxRow){0};
}

static void
end_rows(Packer *packer)
{
	ListCell *cell;

	foreach(cell, packer->lanes)
		end_row(packer, lfirst(cell));
}

static void
add_entry(Packer *packer, RcPackedLane *lane, const RcOutboxEntry *entry)
{
	int before = lane->bytes.len;

	if (lane->bytes.data == NULL)
		initStringInfo(&lane->bytes);
	rc_outbox_row_put(&lane->row, &lane->bytes, entry);
	lane->packed = entry->end_lsn;
	lane->last_lsn = entry->begin.commit_lsn;
	lane->last_ordinal = entry->ordinal;
	packer->open_bytes += lane->bytes.len - before;
	if (lane->bytes.len >= RC_FRAME_TARGET_SIZE)
		end_row(packer, lane);
	if (packer->open_bytes > MAX_OPEN_BYTES)
		end_rows(packer);
}

/*
 * Hand "sink" the rows for a part of the journal, and return the RcPackedLanes. What the roster has as
 * acknowledged by all of a lane's readers is left out.
 */
List *
rc_pack_journal(RcJournal *journal, RcJournalPart part, const RcRoster *roster, RcRowSink sink, void *arg)
{
	Packer packer = {roster, palloc0(sizeof(RcPackedLane *) * (roster->count + 1)), NIL, 0, sink, arg};
	RcOutboxEntry entry;
	int32 id;

	while (rc_journal_next(journal, part, &id, &entry))
	{
		RcPackedLane *lane = find_lane(&packer, id);

		CHECK_FOR_INTERRUPTS();
		if (lane == NULL)
			continue;
		lane->given = entry.end_lsn;
		if (entry.begin.commit_lsn >= (lane->member != NULL ? lane->member->acknowledged : roster->acknowledged))
			add_entry(&packer, lane, &entry);
	}
	end_rows(&packer);
	return packer.lanes;
}
