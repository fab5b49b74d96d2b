/*-------------------------------------------------------------------------
 *
 * pairing.h
 *	  Pairing a source's rows with those that are here, in a table that has no key.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SUBSCRIBE_COPY_PAIRING_H
#define RC_SUBSCRIBE_COPY_PAIRING_H

#include "utils/tuplesort.h"

#include "apply/leaf.h"

typedef struct RcPairing RcPairing;

typedef struct RcUnpaired
{
	int64 here;
	int64 sent;
} RcUnpaired;

extern pg_uuid_t rc_found_address(const RcLeaf *leaf);
extern Tuplesortstate *rc_sort_begin(Oid type);

extern RcPairing *rc_pairing_begin(void);
extern void rc_pairing_add_found(RcPairing *pairing, RcLeaf *leaf);
extern void rc_pairing_add_sent(RcPairing *pairing, RcTarget *target, const RcRow *row, int64 ordinal);
extern RcUnpaired rc_pairing_match(RcPairing *pairing, Tuplesortstate *marks);
extern bool rc_pairing_is_missing(RcPairing *pairing, int64 ordinal);
extern void rc_pairing_end(RcPairing *pairing);

#endif /* RC_SUBSCRIBE_COPY_PAIRING_H */
