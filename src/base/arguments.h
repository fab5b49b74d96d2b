/*-------------------------------------------------------------------------
 *
 * arguments.h
 *	  Opening the relations that SQL-callable functions are given.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_BASE_ARGUMENTS_H
#define RC_BASE_ARGUMENTS_H

#include "storage/lockdefs.h"
#include "utils/relcache.h"

extern Relation rc_argument_table(Oid relid, LOCKMODE lock);
extern Relation rc_argument_sequence(Oid relid, LOCKMODE lock);

#endif /* RC_BASE_ARGUMENTS_H */
