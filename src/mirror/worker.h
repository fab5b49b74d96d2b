/*-------------------------------------------------------------------------
 *
 * worker.h
 *	  The parts of the mirror worker.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_WORKER_H
#define RC_MIRROR_WORKER_H

#include "publish/format.h"

#include "mirror/registry.h"
#include "mirror/survey.h"

/* mirror.c */
extern void rc_mirror_report(RcStreamState state, const char *reason);

/* mirror_changes.c */
typedef struct RcMirrorFormat
{
	RcFormat format;
	RcMirror *mirror;
	RcDecoded txn;
	TimestampTz commit_time;
	bool survey_needed;

	/* Since the last batch. */
	bool took_changes;
	List *invisible; /* committed transactions that a new snapshot would not see yet */
} RcMirrorFormat;

extern RcMirrorFormat *rc_mirror_format(RcMirror *mirror);

/* mirror_slot.c */
extern XLogRecPtr rc_mirror_mark(void);
extern void rc_mirror_open_slot(RcMirror *mirror);
extern bool rc_mirror_capture(RcMirror *mirror, XLogRecPtr wanted);

/* mirror_copy.c */
extern bool rc_mirror_copy(RcMirrorTable *table);

#endif /* RC_MIRROR_WORKER_H */
