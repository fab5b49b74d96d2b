/*-------------------------------------------------------------------------
 *
 * table.h
 *	  Copying one table at the snapshot of a round, whole or in ranges.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SUBSCRIBE_COPY_TABLE_H
#define RC_SUBSCRIBE_COPY_TABLE_H

#include "subscribe/round.h"

extern void rc_copy_table(RcRound *round, RcSubscribedTable *table);
extern void rc_copy_range(RcRound *round, RcSubscribedTable *table, int range, int ranges);
extern bool rc_copy_table_in_ranges(RcRound *round, RcSubscribedTable *table, int ranges);

#endif /* RC_SUBSCRIBE_COPY_TABLE_H */
