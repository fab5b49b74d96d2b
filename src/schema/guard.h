/*-------------------------------------------------------------------------
 *
 * guard.h
 *	  Keeping rules valid through DDL.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SCHEMA_GUARD_H
#define RC_SCHEMA_GUARD_H

#include "catalog/objectaccess.h"
#include "nodes/nodes.h"

extern bool rc_guard_wants(const Node *statement);
extern bool rc_guard_begin(void);
extern void rc_guard_note_statement(const Node *statement, bool is_subcommand);
extern void rc_guard_note_access(ObjectAccessType access, Oid classid, Oid objectid, int subid,
								 void *arg);
extern void rc_guard_check(void);
extern void rc_guard_end(void);

#endif /* RC_SCHEMA_GUARD_H */
