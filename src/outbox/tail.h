/*-------------------------------------------------------------------------
 *
 * tail.h
 *	  What the dispatcher and the feeds share: the outbox's newest rows, and each reader's place.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_OUTBOX_TAIL_H
#define RC_OUTBOX_TAIL_H

#include "storage/latch.h"
#include "storage/lwlock.h"

#include "wire/message.h"

/* Each feed copies what its lanes have in the tail, so one lane gets only a part of it. */
#define RC_TAIL_SIZE	  (8 * 1024 * 1024)
#define RC_TAIL_LANE_SIZE (1024 * 1024)

/* How far a lane has been written: the ends of the last commits. */
typedef struct RcLaneEnd
{
	XLogRecPtr given;  /* that it has had */
	XLogRecPtr stored; /* that the table may have for it */
	XLogRecPtr marked; /* someone waits for its readers to get here */
	Size in_tail;	   /* the bytes of its rows there */
} RcLaneEnd;

typedef struct RcPlace
{
	int32 node_id; /* 0 if the place is free */
	RcLaneEnd lane;

	/* Written by the feed. */
	pid_t pid;
	Latch *latch;
	XLogRecPtr acknowledged; /* the worker will not ask for a commit before this again */
	XLogRecPtr applied;
	TimestampTz applied_time; /* it has what committed before this */
} RcPlace;

/* In the tail, this precedes each row. */
typedef struct RcTailRow
{
	int32 lane;
	int length;
} RcTailRow;

/* The table has the commits before "stored_lsn", and "rows" those from there to the position. */
typedef struct RcTail
{
	bool is_closed; /* its dispatcher has gone */
	XLogRecPtr stored_lsn;
	RcPosition position;
	RcLaneEnd all;
	int used;
	char rows[RC_TAIL_SIZE];
	int nplaces;
	RcPlace places[FLEXIBLE_ARRAY_MEMBER];
} RcTail;

/* It guards all of that, for every hub of the server. */
extern LWLock *rc_tail_lock;

extern RcTail *rc_tail_create(XLogRecPtr start);
extern void rc_tail_open(void);
extern RcTail *rc_tail_attach(void);
extern RcPlace *rc_tail_find_place(RcTail *tail, int32 node_id);
extern void rc_tail_wake(const RcPlace *place);
extern char *rc_dispatcher_failure(void);

#endif /* RC_OUTBOX_TAIL_H */
