/*-------------------------------------------------------------------------
 *
 * entry.h
 *	  The entries of repcoord.row_version: one for each key that has been written lately.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_CONFLICT_ENTRY_H
#define RC_CONFLICT_ENTRY_H

#include "conflict/tracked.h"

typedef struct RcEntry
{
	pg_uuid_t key;
	RcRowState state;
	bool deleted;
	CommandId command;	/* in which its transaction wrote the row */
	Datum key_values;	/* 0 in an entry of release 1.0 */
	Datum former_key;	/* of a collected row whose key has changed, or 0 */
	const char *tenant; /* of a colocated row that is deleted */

	/* As it was read. */
	bool exists;
	bool is_assumed; /* not to exist, with no look */
	bool is_ours;	 /* this transaction has written it */
	TransactionId xmin;
	ItemPointerData tid;
} RcEntry;

extern RcEntry rc_entry_read(RcTracked *tracked, TupleTableSlot *row);
extern RcEntry rc_entry_assume(RcTracked *tracked, TupleTableSlot *row);
extern bool rc_entry_write(RcTracked *tracked, RcEntry *entry, TupleTableSlot *row);
extern void rc_entry_remove(RcTracked *tracked, RcEntry *entry);
extern void rc_entries_begin(RcTracked *tracked);
extern bool rc_entries_next(RcTracked *tracked, RcEntry *entry);
extern void rc_entries_close(RcTracked *tracked);
extern TimestampTz rc_commit_time(TransactionId xid, RepOriginId *origin);
extern TimestampTz rc_time_at_commit(TimestampTz floor, TransactionId xid);
extern TransactionId rc_row_xmin(TupleTableSlot *row);
extern bool rc_row_was_updated(TupleTableSlot *row);

#endif /* RC_CONFLICT_ENTRY_H */
