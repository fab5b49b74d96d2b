/*-------------------------------------------------------------------------
 *
 * spool.c
 *	  Records in a temporary file, which outlasts transactions.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/buffile.h"

#include "mirror/spool.h"

struct RcSpool
{
	BufFile *file;
	int64 size;
	RcBlob record;
};

/* Open an empty temporary file, with its buffers in that memory context. */
RcSpool *
rc_spool_create(MemoryContext context)
{
	MemoryContext caller = MemoryContextSwitchTo(context);
	RcSpool *spool = palloc0(sizeof(RcSpool));

	spool->file = BufFileCreateTemp(true);
	spool->record.arena = rc_current_arena();
	MemoryContextSwitchTo(caller);
	return spool;
}

static void
seek(RcSpool *spool, int64 offset)
{
	if (BufFileSeek(spool->file, 0, offset, SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not seek in a temporary file"));
}

static void
read_exactly(RcSpool *spool, void *into, size_t length)
{
	if (BufFileRead(spool->file, into, length) != length)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not read from a temporary file"));
}

/* Append a record, and return its offset. */
int64
rc_spool_write(RcSpool *spool, RcSpan record)
{
	int64 offset = spool->size;

	seek(spool, offset);
	BufFileWrite(spool->file, &record.length, sizeof(record.length));
	BufFileWrite(spool->file, unconstify(uint8 *, record.data), record.length);
	spool->size += (int64) (sizeof(record.length) + record.length);
	return offset;
}

/*
 * Read the record at the offset and move that on, or return false at the end. The record
 * lasts until the next read.
 */
bool
rc_spool_read(RcSpool *spool, int64 *offset, RcSpan *record)
{
	size_t length;

	Assert(*offset >= 0 && *offset <= spool->size);

	if (*offset == spool->size)
		return false;
	seek(spool, *offset);
	read_exactly(spool, &length, sizeof(length));
	spool->record.length = 0;
	read_exactly(spool, rc_blob_extend(&spool->record, length), length);
	*offset += (int64) (sizeof(length) + length);
	*record = rc_blob_span(&spool->record);
	rc_file_being_read = "a temporary file";
	return true;
}

/* Delete the file, and free the spool. */
void
rc_spool_close(RcSpool *spool)
{
	BufFileClose(spool->file);
	rc_blob_release(&spool->record);
	pfree(spool);
}

/* Move one spool's records to the end of another, and close it. */
void
rc_spool_drain(RcSpool *spool, RcSpool *into)
{
	int64 offset = 0;
	RcSpan record;

	while (rc_spool_read(spool, &offset, &record))
		(void) rc_spool_write(into, record);
	rc_spool_close(spool);
}
