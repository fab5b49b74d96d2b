/*-------------------------------------------------------------------------
 *
 * visibility.h
 *	  When a changed rule can be read.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_PUBLISH_VISIBILITY_H
#define RC_PUBLISH_VISIBILITY_H

#include "nodes/nodes.h"

extern void rc_visibility_before_statement(const Node *statement);

#endif /* RC_PUBLISH_VISIBILITY_H */
