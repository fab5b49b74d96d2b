/*-------------------------------------------------------------------------
 *
 * reject.h
 *	  Keeping track of the values that Iceberg has no form for.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_REJECT_H
#define RC_MIRROR_REJECT_H

#include "mirror/table.h"

typedef struct RcReject
{
	const RcMirrorColumn *column;
	const char *problem;
	const char *row_id; /* the same for each change of that row */
	const char *key;	/* as JSON, or empty */
	const char *value;
	XLogRecPtr lsn;
	bool holds; /* the table, until the value is corrected */
} RcReject;

extern void rc_reject_add(RcMirrorTable *table, const RcReject *reject);
extern void rc_reject_release(RcMirrorTable *table, const char *row_id, const char *new_row_id, List *kept_fields);
extern void rc_reject_release_all(RcMirrorTable *table);
extern void rc_rejects_take_over(RcMirrorTable *table, RcMirrorTable *from);
extern void rc_rejects_store(RcMirrorTable *table);

/* Could a change of one of the table's rows correct a value? A copy may yet find one. */
static inline bool
rc_rejects_may_hold(const RcMirrorTable *table)
{
	return table->held != NIL || table->staged != NULL;
}

#endif /* RC_MIRROR_REJECT_H */
