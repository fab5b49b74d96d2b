/*-------------------------------------------------------------------------
 *
 * state.h
 *	  What travels beside a row that several nodes hold: its version, totals and stamps.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_WIRE_STATE_H
#define RC_WIRE_STATE_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "utils/uuid.h"

#include "wire/value.h"

/* When and where a row was written or deleted. Time 0 is older than any change. */
typedef struct RcVersion
{
	TimestampTz time;
	pg_uuid_t author;
	int64 step; /* orders the writes of one transaction */
} RcVersion;

/* A running sum, and how many changes it has had. */
typedef struct RcSum
{
	int64 changes;
	const char *value; /* a numeric's text */
} RcSum;

/* What one writer has added to a counter, and how much of that a delete has seen. */
typedef struct RcTotal
{
	const char *column;
	uint64 writer;
	TimestampTz since;
	RcSum added;
	RcSum removed;
} RcTotal;

/* The latest edit of a column of a collected row. */
typedef struct RcStamp
{
	const char *column;
	TimestampTz time;
	TimestampTz after; /* its author had the other holder's edits up to then */
	bool is_own;	   /* of the node that stores it */
} RcStamp;

typedef struct RcRowState
{
	/* For a collected row, the time is that of its birth. */
	RcVersion version;
	bool at_commit; /* the time is only a floor, and the transaction's commit time counts */

	/* In a copy: when the source made its entry for the row, or 0 if it has none. */
	TimestampTz stored_at;

	/* Of a shared row. */
	List *totals;
	List *former_totals; /* those of the key that an update has given up */
	bool is_moving;		 /* no change: the row comes with its tenant, and yields to all that has come before */

	/* Of a collected row. */
	List *stamps;
	uint64 birth_xid;  /* stands in for a time that the server has discarded */
	bool may_be_older; /* a rewrite or a restore wrote it at that time, or the hub did before it collected the table */
	bool was_updated;  /* or an update of which there is no entry */
	bool is_backfill;  /* the change is one that the hub has made to the rows that it had */
} RcRowState;

/* What a copy's source says of a table that it tracks. */
typedef struct RcHorizon
{
	TimestampTz settled_at; /* it has purged the entries that it made before */
	TimestampTz seen;		/* it has had the subscriber's entries from before, or 0 */

} RcHorizon;

extern TimestampTz rc_get_time(RcReader *in);
extern RcStamp *rc_stamp_find(List *stamps, const char *column);
extern List *rc_stamps_put(List *stamps, RcStamp stamp);

/* Columns go by their place in a list. What concerns any other column is left out. */
extern void rc_put_details(StringInfo out, const RcRowState *state, const RcColumn *columns, int ncolumns);
extern void rc_get_details(RcReader *in, RcRowState *state, const RcColumn *columns, int ncolumns);
extern void rc_put_state(StringInfo out, const RcRowState *state, const RcColumn *columns, int ncolumns);
extern RcRowState *rc_get_state(RcReader *in, const RcColumn *columns, int ncolumns);

#endif /* RC_WIRE_STATE_H */
