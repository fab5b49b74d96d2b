/*-------------------------------------------------------------------------
 *
 * server.c
 *	  What tells this server from its copies.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <limits.h>

#include "access/xlog.h"
#include "fmgr.h"
#include "miscadmin.h"

#include "mirror/iceberg/bytes.h"

PG_FUNCTION_INFO_V1(repcoord_timeline);
PG_FUNCTION_INFO_V1(repcoord_directory_hash);

/* Return the timeline that the server writes to, or null on a standby. */
Datum
repcoord_timeline(PG_FUNCTION_ARGS)
{
	if (RecoveryInProgress())
		PG_RETURN_NULL();
	PG_RETURN_INT64(GetWALInsertionTimeLine());
}

/* Return a hash of the data directory's path, which itself is not for every role to see. */
Datum
repcoord_directory_hash(PG_FUNCTION_ARGS)
{
	char path[PATH_MAX];

	PG_RETURN_INT64((int64) rc_span_hash(rc_span_of(realpath(DataDir, path) != NULL ? path : DataDir)));
}
