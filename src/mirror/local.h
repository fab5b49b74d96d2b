/*-------------------------------------------------------------------------
 *
 * local.h
 *	  A local folder as a store.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_LOCAL_H
#define RC_MIRROR_LOCAL_H

#include "mirror/store.h"

extern void rc_folder_store_init(RcStore *store);

#endif /* RC_MIRROR_LOCAL_H */
