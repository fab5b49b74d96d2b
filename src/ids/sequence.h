/*-------------------------------------------------------------------------
 *
 * sequence.h
 *	  Reading where a sequence stands.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_IDS_SEQUENCE_H
#define RC_IDS_SEQUENCE_H

extern bool rc_sequence_last_value(Oid seq, int64 *value);

#endif /* RC_IDS_SEQUENCE_H */
