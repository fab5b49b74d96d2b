/*-------------------------------------------------------------------------
 *
 * rewrite.h
 *	  Writing all of a table's files again, from those files.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_REWRITE_H
#define RC_MIRROR_REWRITE_H

#include "mirror/job.h"
#include "mirror/table.h"

extern RcJob *rc_rewrite_begin(RcMirrorTable *table);

#endif /* RC_MIRROR_REWRITE_H */
