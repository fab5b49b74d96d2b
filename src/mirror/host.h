/*-------------------------------------------------------------------------
 *
 * host.h
 *	  The server as the format code's host.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_HOST_H
#define RC_MIRROR_HOST_H

#include "mirror/iceberg/bytes.h"

/* The file that an error about damage names. Whoever calls a reader sets it. */
extern const char *rc_file_being_read;

#define rc_arena_of(context) ((RcArena *) (context))
#define rc_current_arena()	 rc_arena_of(CurrentMemoryContext)

#endif /* RC_MIRROR_HOST_H */
