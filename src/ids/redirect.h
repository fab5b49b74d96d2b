/*-------------------------------------------------------------------------
 *
 * redirect.h
 *	  Sending the calls of sequence functions to ours.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_IDS_REDIRECT_H
#define RC_IDS_REDIRECT_H

#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"

extern void rc_redirect_query(Query *query);
extern PlannedStmt *rc_redirect_copy(PlannedStmt *plan);
extern bool rc_redirect_needs_own_plan(Oid function);

#endif /* RC_IDS_REDIRECT_H */
