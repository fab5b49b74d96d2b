/*-------------------------------------------------------------------------
 *
 * journal.h
 *	  The dispatcher's output format: a journal of entries that have yet to be stored.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_OUTBOX_JOURNAL_H
#define RC_OUTBOX_JOURNAL_H

#include "outbox/roster.h"
#include "outbox/row.h"
#include "publish/format.h"

typedef struct RcJournal RcJournal;

/* What the dispatcher reads of a journal, and resets. */
typedef struct RcJournalNews
{
	Size bytes;			   /* of the entries since the last rc_journal_clear() */
	bool is_marked;		   /* for all workers */
	List *marked;		   /* RcMembers for which a mark was meant */
	TimestampTz passed_at; /* the latest commit's time */
} RcJournalNews;

typedef enum RcJournalPart
{
	RC_JOURNAL_NEW, /* what has come since that was last read */
	RC_JOURNAL_ALL,
} RcJournalPart;

extern RcJournal *rc_journal_create(const RcRoster *roster, RcJournalNews *news);
extern RcFormat *rc_journal_format(RcJournal *journal);
extern bool rc_journal_next(RcJournal *journal, RcJournalPart part, int32 *lane, RcOutboxEntry *entry);
extern void rc_journal_clear(RcJournal *journal);

#endif /* RC_OUTBOX_JOURNAL_H */
