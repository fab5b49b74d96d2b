/*-------------------------------------------------------------------------
 *
 * random.c
 *	  Random names for runs, tables and snapshots.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "mirror/random.h"

/* Return so many strongly random bytes, as hexadecimal text. */
char *
rc_random_hex(int bytes)
{
	char *random = palloc(bytes);
	char *hex = palloc0(2 * bytes + 1);

	if (!pg_strong_random(random, bytes))
		ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR), errmsg("could not generate random values"));
	hex_encode(random, bytes, hex);
	return hex;
}
