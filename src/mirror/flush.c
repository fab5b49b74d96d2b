/*-------------------------------------------------------------------------
 *
 * flush.c
 *	  The procedure that waits for a mirror.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "node/procedure.h"

#define MAX_POLL_MS 50

PG_FUNCTION_INFO_V1(repcoord_flush_mirror);

/* Wait until a mirror has what is committed. */
Datum
repcoord_flush_mirror(PG_FUNCTION_ARGS)
{
	rc_procedure_run(fcinfo, MAX_POLL_MS);
	PG_RETURN_VOID();
}
