/*-------------------------------------------------------------------------
 *
 * domain.h
 *	  Checking replicated values against their columns' domains.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_DOMAIN_H
#define RC_APPLY_DOMAIN_H

#include "nodes/execnodes.h"

#include "catalog/subscription.h"

typedef struct RcDomain RcDomain;

extern RcDomain *rc_domain_open(Oid type, Oid table, const RcSubscription *subscription, EState *estate);
extern void rc_domain_check(RcDomain *domain, Datum value, bool isnull);

#endif /* RC_APPLY_DOMAIN_H */
