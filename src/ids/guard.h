/*-------------------------------------------------------------------------
 *
 * guard.h
 *	  Refusing whatever would have a managed sequence issue an id again.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_IDS_GUARD_H
#define RC_IDS_GUARD_H

#include "nodes/nodes.h"

extern void rc_ids_check_statement(const Node *statement);
extern void rc_ids_check_truncate(Oid relid);
extern void rc_ids_check_call(Oid function);

#endif /* RC_IDS_GUARD_H */
