/*-------------------------------------------------------------------------
 *
 * alter.h
 *	  Our own way past the guard on managed sequences.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_IDS_ALTER_H
#define RC_IDS_ALTER_H

extern bool rc_ids_is_altering(void);

#endif /* RC_IDS_ALTER_H */
