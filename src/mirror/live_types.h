/*-------------------------------------------------------------------------
 *
 * live_types.h
 *	  Keeping live views out of the way of a migration that drops a type or a collation.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_LIVE_TYPES_H
#define RC_MIRROR_LIVE_TYPES_H

#include "nodes/nodes.h"

extern void rc_live_before_statement(const Node *statement);

#endif /* RC_MIRROR_LIVE_TYPES_H */
