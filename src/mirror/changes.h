/*-------------------------------------------------------------------------
 *
 * changes.h
 *	  The output format that puts decoded changes into a mirror's change logs.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_CHANGES_H
#define RC_MIRROR_CHANGES_H

#include "mirror/follow.h"
#include "publish/format.h"

typedef struct RcMirrorFormat
{
	RcFormat format;
	RcMirror *mirror;
	const LogicalDecodingContext *decoding;
	RcDecoded txn;
	TimestampTz commit_time; /* its author's */
	TimestampTz local_time;
	bool survey_needed;

	/* Since the last batch. */
	bool took_changes;
	List *invisible; /* committed transactions that a new snapshot would not see yet */
} RcMirrorFormat;

extern RcMirrorFormat *rc_mirror_format(RcMirror *mirror);

#endif /* RC_MIRROR_CHANGES_H */
