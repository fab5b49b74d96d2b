/*-------------------------------------------------------------------------
 *
 * uuid.c
 *	  UUIDs that rise with time.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"

#define UNIX_TO_POSTGRES_USECS ((int64) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * USECS_PER_DAY)

/* A UUID of version 7 has 12 bits after its milliseconds, which we fill with their fraction. */
#define FRACTION_BITS 12

PG_FUNCTION_INFO_V1(repcoord_uuidv7);

/* A UUID of version 7, as in RFC 9562. The time part rises with each call, even if the clock does not. */
Datum
repcoord_uuidv7(PG_FUNCTION_ARGS)
{
	static uint64 previous;
	uint64 usecs = GetCurrentTimestamp() + UNIX_TO_POSTGRES_USECS;
	uint64 ticks = (usecs / 1000 << FRACTION_BITS) + (usecs % 1000 << FRACTION_BITS) / 1000;
	pg_uuid_t *uuid = DatumGetUUIDP(DirectFunctionCall1(gen_random_uuid, (Datum) 0));

	previous = ticks = Max(ticks, previous + 1);

	/* A random UUID has the right variant already. */
	for (int i = 0; i < 6; i++)
		uuid->data[i] = (unsigned char) (ticks >> (FRACTION_BITS + 8 * (5 - i)));
	uuid->data[6] = (unsigned char) (0x70 | ((ticks >> 8) & 0x0F));
	uuid->data[7] = (unsigned char) ticks;
	PG_RETURN_UUID_P(uuid);
}
