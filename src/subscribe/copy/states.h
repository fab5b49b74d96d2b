/*-------------------------------------------------------------------------
 *
 * states.h
 *	  What a copy's source sends beside the rows of a tracked table.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SUBSCRIBE_COPY_STATES_H
#define RC_SUBSCRIBE_COPY_STATES_H

#include "conflict/edit.h"
#include "publish/options.h"
#include "publish/source.h"

typedef struct RcStateScan RcStateScan;

extern RcStateScan *rc_states_begin(Relation rel, RcSource *source, const RcOutputOptions *options, Snapshot snapshot,
									RcFrameWriter *writer);
extern bool rc_states_write_delete(RcStateScan *scan);
extern bool rc_states_want_rows(const RcStateScan *scan);
extern void rc_states_enter_leaf(RcStateScan *scan, Relation leaf);
extern void rc_states_write_row(RcStateScan *scan, RcSource *source, TupleTableSlot *row);
extern void rc_states_end(RcStateScan *scan);

#endif /* RC_SUBSCRIBE_COPY_STATES_H */
