/*-------------------------------------------------------------------------
 *
 * key.h
 *	  The key under which a row's entry is filed.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_CONFLICT_KEY_H
#define RC_CONFLICT_KEY_H

#include "executor/tuptable.h"
#include "fmgr.h"
#include "lib/stringinfo.h"
#include "utils/relcache.h"
#include "utils/uuid.h"

typedef struct RcKeyColumn
{
	const char *name;
	Oid type;
	int32 typmod;
	FmgrInfo output;
	FmgrInfo *hash; /* if equal values can have different bytes */
	Oid collation;
	AttrNumber attnum; /* in the layout that was last met */
} RcKeyColumn;

typedef struct RcKeyShape
{
	int ncolumns;
	RcKeyColumn columns[INDEX_MAX_KEYS];
	Oid layout; /* the row type that was last met */
	bool is_packed;
	bool heeds_settings; /* in how its values are printed */
} RcKeyShape;

/* A row may have the layout of the table, or of one of its partitions. */
extern RcKeyShape *rc_key_shape(Relation rel);
extern pg_uuid_t rc_key_digest(RcKeyShape *shape, TupleTableSlot *row, bool by_bytes);
extern Datum rc_key_print(RcKeyShape *shape, TupleTableSlot *row);
extern void rc_key_parse(RcKeyShape *shape, Datum printed, TupleTableSlot *row);
extern void rc_key_extract(RcKeyShape *shape, TupleTableSlot *from, TupleTableSlot *to);
extern pg_uuid_t rc_digest(const StringInfoData *bytes);

#endif /* RC_CONFLICT_KEY_H */
