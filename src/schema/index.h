/*-------------------------------------------------------------------------
 *
 * index.h
 *	  Building an index concurrently, as its source did.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SCHEMA_INDEX_H
#define RC_SCHEMA_INDEX_H

#include "catalog/subscription.h"

extern void rc_index_build(const RcSubscription *subscription, const char *step);

#endif /* RC_SCHEMA_INDEX_H */
