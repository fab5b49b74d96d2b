/*-------------------------------------------------------------------------
 *
 * lake.h
 *	  One Iceberg table: its files, and making its next snapshots.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_LAKE_H
#define RC_MIRROR_LAKE_H

#include "mirror/file.h"
#include "mirror/iceberg/metadata.h"

typedef struct RcLake RcLake;

/* A data file with the rows that are no longer part of the table. */
typedef struct RcLakePart
{
	RcManifestEntry *entry;
	RcManifestEntry *deletes; /* its delete file, or NULL */
	bool deletes_read;
	uint8 *dead; /* a bit for each row, once one is set */
	bool all_dead;
	int64 killed;	   /* rows that the delete file does not have */
	int64 first_index; /* in a change log, how many unapplied changes come before it */
} RcLakePart;

extern void rc_lake_create(RcMirror *mirror, RcLakeRef *ref, const char *subfolder, const char *name);
extern RcLake *rc_lake_open(RcMirror *mirror, RcLakeRef *ref);
extern List *rc_lake_parts(RcLake *lake, int64 after_sequence);
extern int64 rc_lake_rows(RcLake *lake);

extern void rc_lake_add(RcLake *lake, List *entries);
extern void rc_lake_remove(RcLake *lake, RcLakePart *part);
extern void rc_lake_replace_deletes(RcLake *lake, RcLakePart *part, RcManifestEntry *deletes);
extern void rc_lake_set_schema(RcLake *lake, const RcField *fields, int nfields, int last_field_id);
extern void rc_lake_set_oldest(RcLake *lake, int64 time_ms);
extern void rc_lake_supersede(RcLake *lake, const RcLakeRef *old);
extern void rc_lake_snapshot(RcLake *lake, bool same_rows);
extern void rc_lake_finish(RcLake *lake);
extern void rc_lake_store(RcLake *lake);

extern int64 rc_unix_ms(TimestampTz time);

#endif /* RC_MIRROR_LAKE_H */
