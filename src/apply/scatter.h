/*-------------------------------------------------------------------------
 *
 * scatter.h
 *	  Postponing the index entries of new rows whose keys are scattered.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_SCATTER_H
#define RC_APPLY_SCATTER_H

#include "apply/leaf.h"

extern bool rc_scatter_take_batch(RcLeaf *leaf);
extern void rc_scatter_finish(RcLeaf *leaf);

#endif /* RC_APPLY_SCATTER_H */
