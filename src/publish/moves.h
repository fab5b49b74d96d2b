/*-------------------------------------------------------------------------
 *
 * moves.h
 *	  Sending a row's move between two partitions as the update that it was.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_PUBLISH_MOVES_H
#define RC_PUBLISH_MOVES_H

#include "publish/decoder.h"

extern bool rc_moves_depart(RcDecoder *plugin, Relation rel, const RcSource *source,
							ReorderBufferChange *decoded);
extern HeapTuple rc_moves_arrive(RcDecoder *plugin, Relation rel, const RcSource *source);
extern void rc_moves_give_up(RcDecoder *plugin);

#endif /* RC_PUBLISH_MOVES_H */
