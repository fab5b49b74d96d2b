/*-------------------------------------------------------------------------
 *
 * setval.h
 *	  Sending calls of setval() through the guard.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_IDS_SETVAL_H
#define RC_IDS_SETVAL_H

#include "nodes/parsenodes.h"

extern void rc_setval_redirect(Query *query);
extern bool rc_setval_may_be_called_by(Oid function);

#endif /* RC_IDS_SETVAL_H */
