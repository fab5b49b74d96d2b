/*-------------------------------------------------------------------------
 *
 * random.h
 *	  Random names for runs, tables and snapshots.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MIRROR_RANDOM_H
#define RC_MIRROR_RANDOM_H

extern char *rc_random_hex(int bytes);

#endif /* RC_MIRROR_RANDOM_H */
