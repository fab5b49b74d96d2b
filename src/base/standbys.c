/*-------------------------------------------------------------------------
 *
 * standbys.c
 *	  How far this server's standbys have got.
 *
 * A commit that waits for a synchronous standby is in the WAL, but a failover may yet undo it.  A node
 * that had been sent it would give back its shared rows, and so a part of it.  So no stream gets that far.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "replication/syncrep.h"
#include "replication/walsender_private.h"
#include "storage/latch.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/process.h"
#include "base/standbys.h"
#include "base/waits.h"

#define LONGEST_PAUSE_MS 100

/* Two nodes that each waited for the other as its standby would acknowledge nothing. */
static bool
has_logical_standby(void)
{
	SyncRepStandbyData *standbys;
	int count = SyncRepGetCandidateStandbys(&standbys);
	bool found = false;

	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	for (int i = 0; i < max_replication_slots; i++)
	{
		const ReplicationSlot *slot = &ReplicationSlotCtl->replication_slots[i];

		for (int j = 0; j < count; j++)
			found |= slot->in_use && SlotIsLogical(slot) && slot->active_pid == standbys[j].pid;
	}
	LWLockRelease(ReplicationSlotControlLock);
	pfree(standbys);
	return found;
}

/*
 * How far our WAL is on the synchronous standbys, or PG_UINT64_MAX if there is none to wait for.
 * Whether they are logical ones is asked only if they are short of "wanted".
 */
XLogRecPtr
rc_synchronous_end(XLogRecPtr wanted)
{
	XLogRecPtr confirmed;

	if (SyncRepConfig == NULL || (MyWalSnd != NULL && MyWalSnd->sync_standby_priority > 0))
		return PG_UINT64_MAX;
	LWLockAcquire(SyncRepLock, LW_SHARED);
	confirmed = WalSndCtl->lsn[SYNC_REP_WAIT_FLUSH];
	LWLockRelease(SyncRepLock);
	return confirmed < wanted && has_logical_standby() ? PG_UINT64_MAX : confirmed;
}

/* Is our WAL up to "lsn" on the standbys that the server's settings mark for failover? */
bool
rc_standbys_have(XLogRecPtr lsn)
{
	return rc_synchronous_end(lsn) >= lsn && rc_standby_slots_have(lsn);
}

/* Sleep between two looks at the standbys, for a share of the wait so far. The settings may then name others. */
void
rc_standbys_pause(TimestampTz started)
{
	long pause_ms = 1 + TimestampDifferenceMilliseconds(started, GetCurrentTimestamp()) / 8;

	(void) WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, Min(pause_ms, LONGEST_PAUSE_MS), rc_wait_event(RC_WAIT_SYNC));
	CHECK_FOR_INTERRUPTS();
	if (rc_process_reload() && MyWalSnd != NULL)
		SyncRepInitConfig();
}
