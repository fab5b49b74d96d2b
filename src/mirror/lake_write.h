/*-------------------------------------------------------------------------
 *
 * lake_write.h
 *	  Making an Iceberg table's next snapshots.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_LAKE_WRITE_H
#define RC_MIRROR_LAKE_WRITE_H

#include "mirror/lake.h"

extern void rc_lake_add(RcLake *lake, List *entries);
extern void rc_lake_remove(RcLake *lake, RcDataFile *file);
extern void rc_lake_replace_deletes(RcLake *lake, RcDataFile *file, RcManifestEntry *deletes);
extern void rc_lake_set_schema(RcLake *lake, const RcField *fields, int nfields, int last_field_id);
extern void rc_lake_set_oldest(RcLake *lake, int64 order);
extern void rc_lake_supersede(RcLake *lake, const RcLakeRef *old);
extern void rc_lake_snapshot(RcLake *lake, bool same_rows);
extern void rc_lake_finish(RcLake *lake);
extern void rc_lake_store(RcLake *lake);

#endif /* RC_MIRROR_LAKE_WRITE_H */
