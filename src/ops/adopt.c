/*-------------------------------------------------------------------------
 *
 * adopt.c
 *	  The rounds that take over a core subscription. ops/35_adopt.sql does the work.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "base/process.h"
#include "base/query.h"
#include "ops/adopt.h"

/* Core tells us nothing of its progress. */
#define POLL_MS 200

/* Take a hand-over as far as it can go for now. Returns false if none is under way. */
bool
rc_round_adopt(RcRound *round)
{
	const char *awaited;

	rc_transaction_begin();
	awaited = rc_query_value("SELECT repcoord.advance_adoption($1::uuid)", round->subscription->id_text);
	rc_transaction_commit();

	if (awaited != NULL && awaited[0] != '\0')
	{
		rc_round_report(round, RC_STREAM_STARTING, awaited);
		rc_process_sleep(POLL_MS);
	}
	return awaited != NULL;
}
