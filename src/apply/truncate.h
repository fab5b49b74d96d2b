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

extern void rc_change_delete_all(RcWriter *writer, const RcSubscribedTable *table);
extern void rc_change_truncate(RcWriter *writer, List *tables);

#endif /* RC_APPLY_TRUNCATE_H */
