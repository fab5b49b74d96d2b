/*-------------------------------------------------------------------------
 *
 * procedure.h
 *	  The procedures that wait.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_NODE_PROCEDURE_H
#define RC_NODE_PROCEDURE_H

#include "fmgr.h"

extern void rc_procedure_run(FunctionCallInfo fcinfo, int max_poll_ms);

#endif /* RC_NODE_PROCEDURE_H */
