/*-------------------------------------------------------------------------
 *
 * standbys.h
 *	  How far this server's standbys have got.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_BASE_STANDBYS_H
#define RC_BASE_STANDBYS_H

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"

extern XLogRecPtr rc_synchronous_end(XLogRecPtr wanted);
extern bool rc_standbys_have(XLogRecPtr lsn);
extern void rc_standbys_pause(TimestampTz started);

#endif /* RC_BASE_STANDBYS_H */
