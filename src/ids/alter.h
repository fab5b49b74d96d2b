/*-------------------------------------------------------------------------
 *
 * alter.h
 *	  Our own way past the guard on managed sequences.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_IDS_ALTER_H
#define RC_IDS_ALTER_H

/* Is the ALTER SEQUENCE at hand ours? */
extern bool rc_sequence_altering;

#endif /* RC_IDS_ALTER_H */
