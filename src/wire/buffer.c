/*-------------------------------------------------------------------------
 *
 * buffer.c
 *	  The protocol's primitives: integers, byte strings and names.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "wire/buffer.h"

/* Raise the error for bytes that break the protocol. "what" is its detail. */
void
rc_wire_damaged(const char *what)
{
	ereport(ERROR,
			errcode(ERRCODE_PROTOCOL_VIOLATION),
			errmsg("damaged data from the source"),
			errdetail_internal("%s", what));
}

/* Append a length, and then that many bytes. */
void
rc_put_bytes(StringInfo out, const char *data, int length)
{
	rc_put_uint(out, length);
	appendBinaryStringInfoNT(out, data, length);
}

/* Append a C string as bytes, without its terminator. */
void
rc_put_name(StringInfo out, const char *name)
{
	rc_put_bytes(out, name, (int) strlen(name));
}

/* Read a name, and convert it from "encoding" to ours. That needs a transaction. */
char *
rc_get_name(RcReader *in, int encoding)
{
	int length;
	const char *data = rc_get_bytes(in, &length);
	char *converted = pg_any_to_server(data, length, encoding);

	return converted == data ? pnstrdup(data, length) : converted;
}
