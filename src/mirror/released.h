/*-------------------------------------------------------------------------
 *
 * released.h
 *	  Bringing the tables that release 1.0 wrote up to date.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_RELEASED_H
#define RC_MIRROR_RELEASED_H

#include "mirror/mirror.h"

extern bool rc_released_tables_renew(RcMirror *mirror);

#endif /* RC_MIRROR_RELEASED_H */
