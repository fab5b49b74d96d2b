/*-------------------------------------------------------------------------
 *
 * message.c
 *	  Our logical messages.
 *
 * Other plugins pass a message on as text, so ours are hex digits.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog.h"
#include "replication/message.h"
#include "utils/builtins.h"

#include "base/compat.h"
#include "catalog/message.h"

static XLogRecPtr
write_message(const void *bytes, Size size, bool transactional)
{
	char digits[2 * sizeof(RcProvenance)];

	Assert(size <= sizeof(RcProvenance));
	return rc_log_message(RC_MESSAGE_PREFIX, digits, hex_encode(bytes, size, digits), transactional);
}

/* Any role can write a message, and one that is not ours must raise no error. */
static bool
read_message(const char *message, Size length, void *bytes, Size size)
{
	if (length != 2 * size)
		return false;
	for (Size i = 0; i < length; i++)
	{
		if (!isxdigit((unsigned char) message[i]))
			return false;
	}
	return hex_decode(message, length, bytes) == size;
}

/* Say, as a transaction's first act, whose changes it writes. */
void
rc_provenance_write(const RcProvenance *provenance)
{
	(void) write_message(provenance, sizeof(RcProvenance), true);
}

/* Returns false if the message is not such a one. The WAL of release 1.0 has the bare bytes. */
bool
rc_provenance_read(const char *message, Size size, RcProvenance *provenance)
{
	if (size != sizeof(RcProvenance))
		return read_message(message, size, provenance, sizeof(RcProvenance));
	memcpy(provenance, message, size);
	return true;
}

/* Write a record, and return its end: a flushed position after every commit so far. With a node, only that one need hear of it. */
XLogRecPtr
rc_mark_write(const pg_uuid_t *node)
{
	XLogRecPtr lsn = write_message(node != NULL ? node : &(pg_uuid_t){{0}}, node != NULL ? UUID_LEN : 0, false);

	XLogFlush(lsn);
	return lsn;
}

/* Returns false if the mark is for all nodes. */
bool
rc_mark_read(const char *message, Size size, pg_uuid_t *node)
{
	return read_message(message, size, node, UUID_LEN);
}
