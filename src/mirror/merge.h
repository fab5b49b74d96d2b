/*-------------------------------------------------------------------------
 *
 * merge.h
 *	  Finding the rows that are left of a target and its unapplied changes.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_MERGE_H
#define RC_MIRROR_MERGE_H

#include "mirror/lake.h"

/* The values of a change log's first column. */
#define RC_OP_NAME_INSERT	"insert"
#define RC_OP_NAME_UPDATE	"update"
#define RC_OP_NAME_DELETE	"delete"
#define RC_OP_NAME_TRUNCATE "truncate"
#define RC_OP_NAME_RELOAD	"reload"

/* A target's row has no operation. */
static inline bool
rc_op_is(const RcCell *op, const char *name)
{
	return !op->null && rc_span_equal(rc_cell_span(op), rc_span_of(name));
}

extern bool rc_merge(const RcMirrorTable *table, List *target, List *log, const RcPruner *pruner);

extern RcFileReader *rc_part_open(const RcStore *store, RcLakePart *part, const RcField *fields, int nfields,
								  const RcPruner *pruner);
extern void rc_part_copy_rows(const RcStore *store, RcLakePart *part, const RcField *fields, int nfields,
							  RcFileWriter *writer);

static inline bool
rc_part_is_dead(const RcLakePart *part, int64 position)
{
	return part->dead != NULL && (part->dead[position / 8] >> position % 8 & 1) != 0;
}

/* Moves to the next row that is not dead. */
static inline bool
rc_part_next(const RcLakePart *part, RcFileReader *reader)
{
	while (rc_reader_next(reader))
	{
		if (!rc_part_is_dead(part, reader->position))
			return true;
	}
	return false;
}

#endif /* RC_MIRROR_MERGE_H */
