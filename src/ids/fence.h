/*-------------------------------------------------------------------------
 *
 * fence.h
 *	  Keeping a promoted, restored or cloned node from issuing its original's ids.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_IDS_FENCE_H
#define RC_IDS_FENCE_H

extern bool rc_fence_check(void);
extern void rc_fence_note_position(Oid seq, int64 value);
extern void rc_fence_explain(void *arg);

#endif /* RC_IDS_FENCE_H */
