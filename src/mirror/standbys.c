/*-------------------------------------------------------------------------
 *
 * standbys.c
 *	  Keeping the lake from getting ahead of the server's standbys.
 *
 * A promoted standby goes on from the last commit that it has. So nothing outside our tables
 * may depend on a later one: not the fence, the slot, a removal, or what readers see.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog.h"
#include "utils/timestamp.h"

#include "base/standbys.h"
#include "mirror/report.h"
#include "mirror/standbys.h"

/* A longer wait is reported. */
#define PATIENCE_MS 3000

/* Wait until the standbys that are marked for failover have the WAL up to there. */
void
rc_mirror_await_standbys(XLogRecPtr lsn)
{
	TimestampTz started = GetCurrentTimestamp();

	while (!rc_standbys_have(lsn))
	{
		XLogFlush(lsn);
		if (TimestampDifferenceExceeds(started, GetCurrentTimestamp(), PATIENCE_MS))
			rc_mirror_report(RC_STREAM_RETRYING, "it waits for a standby in synchronized_standby_slots or synchronous_standby_names");
		rc_standbys_pause(started);
	}
}
