/*-------------------------------------------------------------------------
 *
 * load.h
 *	  Writing a copy of one table.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SUBSCRIBE_COPY_LOAD_H
#define RC_SUBSCRIBE_COPY_LOAD_H

#include "apply/writer.h"

typedef struct RcLoad RcLoad;

typedef struct RcLoadProgress
{
	int64 rows;
	double scanned; /* from 0 to 1 */
} RcLoadProgress;

extern bool rc_load_suits_bulk(const RcSubscribedTable *table);
extern RcLoad *rc_load_begin(RcWriter *writer, RcSubscribedTable *table, bool staged, TimestampTz cut);
extern RcLoadProgress rc_load_frame(RcLoad *load, const char *frame, int length);
extern bool rc_load_end_pass(RcLoad *load);

#endif /* RC_SUBSCRIBE_COPY_LOAD_H */
