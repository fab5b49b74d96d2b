/*-------------------------------------------------------------------------
 *
 * extension.h
 *	  Statements that drop or update the extension itself.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_OPS_EXTENSION_H
#define RC_OPS_EXTENSION_H

#include "nodes/nodes.h"

extern bool rc_statement_drops_extension(const Node *statement);
extern void rc_extension_before_drop(void);

extern bool rc_statement_updates_extension(const Node *statement);
extern bool rc_extension_before_update(void);
extern void rc_extension_after_update(bool matched);

#endif /* RC_OPS_EXTENSION_H */
