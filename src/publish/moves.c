/*-------------------------------------------------------------------------
 *
 * moves.c
 *	  Sending a row's move between two partitions as the update that it was.
 *
 * The WAL has such a move as a delete and an insert.  Under a rule without deletes, a subscriber
 * would keep both rows, and under one with deletes it would take the row's dependents along.  The
 * delete's record has a flag for a move, which decoding drops, so this reads that record again.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/heapam_xlog.h"
#include "access/htup_details.h"
#include "access/tupconvert.h"
#include "access/xlog.h"
#include "access/xlogreader.h"
#include "access/xlogutils.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "base/compat.h"
#include "publish/moves.h"

static void
free_reader(void *reader)
{
	XLogReaderFree(reader);
}

static void
open_wal(RcDecoder *plugin)
{
	MemoryContextCallback *on_reset = palloc(sizeof(MemoryContextCallback));

	plugin->wal = XLogReaderAllocate(
		wal_segment_size, NULL,
		XL_ROUTINE(.page_read = read_local_xlog_page, .segment_open = wal_segment_open, .segment_close = wal_segment_close), NULL);
	if (plugin->wal == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	*on_reset = (MemoryContextCallback){free_reader, plugin->wal};
	MemoryContextRegisterResetCallback(plugin->context, on_reset);
}

static bool
is_move(RcDecoder *plugin, XLogRecPtr lsn)
{
	MemoryContext caller = MemoryContextSwitchTo(plugin->context);
	char *problem;

	if (plugin->wal == NULL)
		open_wal(plugin);
	XLogBeginRead(plugin->wal, lsn);
	if (XLogReadRecord(plugin->wal, &problem) == NULL)
		elog(ERROR, "could not read the WAL record at %X/%X: %s", LSN_FORMAT_ARGS(lsn), problem != NULL ? problem : "");
	MemoryContextSwitchTo(caller);
	return (((const xl_heap_delete *) XLogRecGetData(plugin->wal))->flags & XLH_DELETE_IS_PARTITION_MOVE) != 0;
}

/* Have the table read again if a row has left and not arrived, as when a trigger has cancelled its insert. */
void
rc_moves_give_up(RcDecoder *plugin)
{
	const RcDeparture *departure = plugin->current->departure;

	if (departure == NULL)
		return;
	plugin->current->departure = NULL;
	rc_decoder_owe(plugin, departure->table_id);
	MemoryContextDelete(departure->context);
}

/* Hold back a decoded delete if it is the first half of a move. Returns whether it is. */
bool
rc_moves_depart(RcDecoder *plugin, Relation rel, const RcSource *source, ReorderBufferChange *decoded)
{
	HeapTuple row = rc_change_tuple(decoded->data.tp.oldtuple);
	MemoryContext caller;
	RcDeparture *departure;

	if (source->table.id == RelationGetRelid(rel) || row == NULL || !is_move(plugin, decoded->lsn))
		return false;
	rc_moves_give_up(plugin);
	caller = MemoryContextSwitchTo(AllocSetContextCreate(plugin->context, "repcoord moving row", ALLOCSET_SMALL_SIZES));
	departure = plugin->current->departure = palloc(sizeof(RcDeparture));
	*departure = (RcDeparture){CurrentMemoryContext, plugin->subxid, source->table.id, CreateTupleDescCopy(RelationGetDescr(rel)),
							   heap_copytuple(row)};
	MemoryContextSwitchTo(caller);
	return true;
}

/* At an insert into "rel": return the old row, in its layout, if that completes a move. */
HeapTuple
rc_moves_arrive(RcDecoder *plugin, Relation rel, const RcSource *source)
{
	const RcDeparture *departure = plugin->current->departure;
	TupleConversionMap *map;

	if (departure->table_id != source->table.id)
		return NULL;
	plugin->current->departure = NULL;
	MemoryContextSetParent(departure->context, CurrentMemoryContext);
	map = convert_tuples_by_name(departure->desc, RelationGetDescr(rel));
	return map != NULL ? execute_attr_map_tuple(departure->row, map) : departure->row;
}
