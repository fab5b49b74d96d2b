/*-------------------------------------------------------------------------
 *
 * reader.h
 *	  On a worker: reading the hub's outbox, which stands in for a slot.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SUBSCRIBE_READER_H
#define RC_SUBSCRIBE_READER_H

#include "subscribe/replication.h"
#include "subscribe/round.h"

extern RcSlotInfo rc_reader_inspect(const RcRound *round);
extern void rc_reader_enroll(const RcRound *round);
extern XLogRecPtr rc_reader_take_snapshot(const RcRound *round, const char *slot);
extern RcConnection *rc_reader_feed(const RcRound *round, XLogRecPtr start, XLogRecPtr stop);

#endif /* RC_SUBSCRIBE_READER_H */
