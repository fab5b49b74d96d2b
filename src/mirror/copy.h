/*-------------------------------------------------------------------------
 *
 * copy.h
 *	  Copying a table into a mirror, so that it meets the stream exactly.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_COPY_H
#define RC_MIRROR_COPY_H

#include "mirror/job.h"
#include "mirror/table.h"

extern RcJob *rc_copy_begin(RcMirrorTable *table);

#endif /* RC_MIRROR_COPY_H */
