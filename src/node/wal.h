/*-------------------------------------------------------------------------
 *
 * wal.h
 *	  What a source tells its peers about its WAL.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_NODE_WAL_H
#define RC_NODE_WAL_H

#include "access/xlogdefs.h"

extern void rc_require_peer(void);
extern XLogRecPtr rc_wal_end(void);

#endif /* RC_NODE_WAL_H */
