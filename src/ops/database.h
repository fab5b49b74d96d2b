/*-------------------------------------------------------------------------
 *
 * database.h
 *	  Statements that concern a whole database.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_OPS_DATABASE_H
#define RC_OPS_DATABASE_H

#include "nodes/nodes.h"

extern Oid rc_database_statement_begin(const Node *statement);

#endif /* RC_OPS_DATABASE_H */
