/*-------------------------------------------------------------------------
 *
 * local.h
 *	  Decoding a slot in a background worker, with no walsender.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_PUBLISH_LOCAL_H
#define RC_PUBLISH_LOCAL_H

#include "publish/format.h"

extern void rc_local_slot_make(const char *name);
extern LogicalDecodingContext *rc_local_decoding_begin(XLogRecPtr start, List *sets, RcFormat *format);
extern void rc_local_decode_record(LogicalDecodingContext *ctx);

#endif /* RC_PUBLISH_LOCAL_H */
