/*-------------------------------------------------------------------------
 *
 * slot.h
 *	  A mirror's replication slot, and decoding it a batch at a time.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_SLOT_H
#define RC_MIRROR_SLOT_H

#include "mirror/mirror.h"

extern void rc_mirror_open_slot(RcMirror *mirror);
extern bool rc_mirror_capture(RcMirror *mirror, XLogRecPtr wanted);

#endif /* RC_MIRROR_SLOT_H */
