/*-------------------------------------------------------------------------
 *
 * scan.h
 *	  A table's present rows, through its rules, as frames.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SUBSCRIBE_COPY_SCAN_H
#define RC_SUBSCRIBE_COPY_SCAN_H

#include "publish/options.h"

typedef struct RcScan RcScan;

extern RcScan *rc_scan_begin(Oid relid, const RcOutputOptions *options);
extern bytea *rc_scan_next_frame(RcScan *scan);
extern void rc_scan_end(RcScan *scan);

#endif /* RC_SUBSCRIBE_COPY_SCAN_H */
