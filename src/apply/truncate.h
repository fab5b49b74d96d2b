/*-------------------------------------------------------------------------
 *
 * truncate.h
 *	  Applying a TRUNCATE.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_TRUNCATE_H
#define RC_APPLY_TRUNCATE_H

#include "apply/writer.h"

extern void rc_truncate_by_delete(RcWriter *writer, const RcSubscribedTable *table, const char *condition);
extern void rc_truncate_tables(RcWriter *writer, List *tables);

#endif /* RC_APPLY_TRUNCATE_H */
