/*-------------------------------------------------------------------------
 *
 * feed.h
 *	  A source table's changes on their way in: each is applied, decided or parked.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_FEED_H
#define RC_APPLY_FEED_H

#include "apply/remote_rel.h"
#include "apply/writer.h"

extern void rc_feed_record(RcWriter *writer, RcFeed *feed);
extern void rc_feed_attempt(RcWriter *writer, RcFeed *feed);
extern void rc_feed_park(RcWriter *writer, RcFeed *feed, const RcChange *change, const RcVersion *version,
						 const char *reason);
extern void rc_feed_change(RcWriter *writer, RcFeed *feed, const RcChange *change, const RcVersion *version);

#endif /* RC_APPLY_FEED_H */
