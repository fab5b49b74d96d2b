/*-------------------------------------------------------------------------
 *
 * source.h
 *	  A table as its rows are sent: filtered, projected and encoded.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_PUBLISH_SOURCE_H
#define RC_PUBLISH_SOURCE_H

#include "publish/projection.h"
#include "wire/message.h"

typedef struct RcSource
{
	RcProjection *projection;
	RcTable table;
	StringInfoData description; /* the table's protocol message */
	FmgrInfo *output;			/* for each of the table's columns */
	Bitmapset *identity;		/* the columns that the replica identity logs */
	bool served;				/* whether those are enough */

	bool has_versions;		/* so its changes are announced in notes */
	bool inherits_versions; /* from a table that it is a partition of */
	ExprState *filters[RC_OPERATIONS];
	ExprState *copy_filter;
	ExprContext *econtext;
	Oid route_type;		 /* under the domain, if the projection has a route column */
	bool route_is_exact; /* a name equals no value but itself */
	TupleTableSlot *old_slot;
	TupleTableSlot *new_slot;
} RcSource;

/* A change after the filter has had its say. */
typedef struct RcSourceChange
{
	RcMessageType type;		 /* an insert, update or delete, or RC_MSG_GAP */
	TupleTableSlot *old_row; /* NULL if its identity is that of the new row */
	TupleTableSlot *new_row;
	char *gap_reason;
	const RcRowState *state;
	bool leaves;	   /* a delete of a row that is still here */
	bool only_stamped; /* the other columns stay here */
} RcSourceChange;

extern RcSource *rc_source_build(Relation rel, List *rules, const RcRecipient *recipient);
extern bool rc_source_decide(RcSource *source, Relation rel, RcOperation operation,
							 HeapTuple old_tuple, HeapTuple new_tuple, RcSourceChange *change);
extern bool rc_source_decide_noted(RcSource *source, Relation rel, HeapTuple old_tuple, HeapTuple new_tuple,
								   RcSourceChange *change);
extern bool rc_source_decide_edit(RcSource *source, Relation rel, HeapTuple old_tuple, HeapTuple new_tuple,
								  const RcRowState *state, RcSourceChange *change);
extern bool rc_source_shows_bounds(const RcSource *source, Relation rel);
extern RcVerdict rc_source_test(RcSource *source, ExprState *filter, TupleTableSlot *row,
								char **reason);
extern bool rc_source_is_unchanged(const TupleTableSlot *row, int attnum);
extern RcValue *rc_source_encode(RcSource *source, const TupleTableSlot *row, bool key_only,
								 bool decoding);
extern void rc_source_write(RcFrameWriter *writer, RcSource *source, const RcSourceChange *change);

#endif /* RC_PUBLISH_SOURCE_H */
