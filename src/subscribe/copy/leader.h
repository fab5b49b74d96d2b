/*-------------------------------------------------------------------------
 *
 * leader.h
 *	  A copy's leader: starting its loaders, waiting for them and ending them.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SUBSCRIBE_COPY_LEADER_H
#define RC_SUBSCRIBE_COPY_LEADER_H

#include "subscribe/round.h"

/* What a loader is told, in bgw_extra. */
typedef struct RcLoaderTask
{
	pg_uuid_t subscription;
	XLogRecPtr snapshot_lsn;
	char snapshot_name[NAMEDATALEN];
	Oid table;
	int slot;
	int range;
	int ranges;
	RcRoundProcess process;
} RcLoaderTask;

extern int rc_loaders_running(void);
extern void rc_loaders_await(int at_most);
extern bool rc_loader_start(RcRound *round, const RcSubscribedTable *table, int range, int ranges);
extern void rc_loaders_clear(RcRound *round);

#endif /* RC_SUBSCRIBE_COPY_LEADER_H */
