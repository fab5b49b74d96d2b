/*-------------------------------------------------------------------------
 *
 * capture.h
 *	  Noting what a statement does that subscribers have to follow.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SCHEMA_CAPTURE_H
#define RC_SCHEMA_CAPTURE_H

#include "catalog/objectaccess.h"
#include "nodes/parsenodes.h"

typedef struct RcCapture RcCapture;

/* These allocate in the current memory context, which must last to the end. */
extern bool rc_is_composite_type(Oid type);
extern RcCapture *rc_capture_create(void);
extern void rc_capture_statement(RcCapture *capture, const Node *statement, bool is_subcommand);
extern void rc_capture_access(RcCapture *capture, ObjectAccessType access, Oid classid, Oid objectid,
							  int subid, void *arg);

extern void rc_capture_resolve(RcCapture *capture);
extern List *rc_capture_tables(const RcCapture *capture);
extern bool rc_capture_reaches_further(const RcCapture *capture);
extern void rc_capture_emit_first(RcCapture *capture);
extern void rc_capture_follow_names(RcCapture *capture, List *altered, List *dropped);
extern void rc_capture_emit(RcCapture *capture, List *altered, List *rewritten);
extern void rc_capture_emit_drops(RcCapture *capture);

#endif /* RC_SCHEMA_CAPTURE_H */
