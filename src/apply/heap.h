/*-------------------------------------------------------------------------
 *
 * heap.h
 *	  Writing rows to a leaf's heap and indexes, singly or in batches.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_HEAP_H
#define RC_APPLY_HEAP_H

#include "apply/leaf.h"

extern void rc_heap_enter(RcLeaf *leaf);

/* Each write is prepared first. A BEFORE trigger may cancel it there. */
extern bool rc_heap_prepare_insert(RcLeaf *leaf, TupleTableSlot *row);
extern void rc_heap_insert(RcLeaf *leaf, TupleTableSlot *row, Size bytes);

extern void rc_heap_put_back(RcLeaf *leaf, TupleTableSlot *row);

/* These act on leaf->found. */
extern bool rc_heap_lock(RcLeaf *leaf);
extern bool rc_heap_prepare_update(RcLeaf *leaf, TupleTableSlot *row);
extern bool rc_heap_update(RcLeaf *leaf, TupleTableSlot *row);
extern bool rc_heap_prepare_delete(RcLeaf *leaf);
extern bool rc_heap_delete(RcLeaf *leaf);

extern void rc_heap_flush(RcWriter *writer);
extern void rc_heap_flush_target(RcTarget *target);
extern void rc_heap_release_batch(RcLeaf *leaf);

#endif /* RC_APPLY_HEAP_H */
