/*-------------------------------------------------------------------------
 *
 * follow.h
 *	  Following the rules and definitions of a mirror's tables.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_FOLLOW_H
#define RC_MIRROR_FOLLOW_H

#include "mirror/table.h"

/* The transaction being decoded. */
typedef struct RcDecoded
{
	TransactionId xid;
	XLogRecPtr commit_lsn;
	int64 first_order;
} RcDecoded;

extern void rc_follow_rules(RcMirror *mirror, const RcDecoded *txn);
extern bool rc_follow_takes(const RcMirrorTable *table, const RcDecoded *txn);
extern void rc_follow_shape(RcMirrorTable *table, const RcDecoded *txn, int ncolumns);
extern bool rc_follow_step(RcMirror *mirror, const RcDecoded *txn, const char *text);

#endif /* RC_MIRROR_FOLLOW_H */
