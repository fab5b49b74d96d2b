/*-------------------------------------------------------------------------
 *
 * routing.h
 *	  Finding the workers that route_by may send a change to.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_PUBLISH_ROUTING_H
#define RC_PUBLISH_ROUTING_H

#include "publish/decoder.h"

extern List *rc_routing_candidates(RcDecoder *plugin, const RcSource *source, Relation rel, HeapTuple old_row, HeapTuple new_row);
extern bool rc_routing_address(RcDecoder *plugin, RcSource *source, const RcRecipient *worker, RcSparing sparing);

#endif /* RC_PUBLISH_ROUTING_H */
