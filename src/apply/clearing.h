/*-------------------------------------------------------------------------
 *
 * clearing.h
 *	  Removing the rows of a source's partition, or of a table that has versions.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_CLEARING_H
#define RC_APPLY_CLEARING_H

#include "apply/remote_rel.h"
#include "apply/writer.h"

extern bool rc_clearing_apply(RcWriter *writer, RcRemoteRel *remote, const RcClearing *clearing, RcVersion version);


#endif /* RC_APPLY_CLEARING_H */
