/*-------------------------------------------------------------------------
 *
 * row.h
 *	  Turning the rows of one relation into a mirrored table's cells.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_ROW_H
#define RC_MIRROR_ROW_H

#include "executor/tuptable.h"

#include "mirror/table.h"

typedef struct RcRowMapper
{
	RcMirrorTable *table;
	const RcShape *shape;
	AttrNumber *attnums; /* the relation's own, for each column; 0 for none */
	RcConverter *converters;
} RcRowMapper;

extern RcRowMapper *rc_mapper_create(RcMirrorTable *table, TupleDesc desc, const Bitmapset *published);
extern void rc_mapper_key(RcRowMapper *mapper, const TupleTableSlot *row, RcCell *cells);
extern void rc_mapper_row(RcRowMapper *mapper, const TupleTableSlot *row, const Bitmapset *skipped,
						  XLogRecPtr lsn, RcCell *cells);
extern void rc_mapper_store_rejects(RcMirror *mirror);

#endif /* RC_MIRROR_ROW_H */
