/*-------------------------------------------------------------------------
 *
 * lookup.h
 *	  Finding a stored row by the source's key.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_LOOKUP_H
#define RC_APPLY_LOOKUP_H

#include "apply/leaf.h"

extern RcLeaf *rc_lookup_find(RcTarget *target, const RcRow *key);
extern bool rc_lookup_in_leaf(RcLeaf *leaf, const RcRow *key);

extern bool rc_lookup_is_exact(RcLeaf *leaf);
extern bool rc_lookup_key_routes(RcTarget *target);
extern void rc_lookup_note_row(RcLeaf *leaf, TupleTableSlot *row);
extern void rc_lookup_note_update(RcLeaf *leaf, TupleTableSlot *row);
extern void rc_lookup_close(RcLeaf *leaf);

/* These look at leaf->found. */
extern bool rc_found_in_scope(RcLeaf *leaf);
extern bool rc_found_has_key(RcLeaf *leaf, const RcRow *row);
extern bool rc_found_equals(RcLeaf *leaf, const RcRow *row);

#endif /* RC_APPLY_LOOKUP_H */
