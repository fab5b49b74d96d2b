/*-------------------------------------------------------------------------
 *
 * open.h
 *	  Opening a target for the columns that its source sends, and closing it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_OPEN_H
#define RC_APPLY_OPEN_H

#include "apply/target.h"

extern RcTarget *rc_feed_target(RcWriter *writer, RcFeed *feed);
extern void rc_writer_close_targets(RcWriter *writer);
extern void rc_writer_abandon_targets(RcWriter *writer);

#endif /* RC_APPLY_OPEN_H */
