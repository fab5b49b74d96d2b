/*-------------------------------------------------------------------------
 *
 * identity.h
 *	  Checking a table's rules, and giving it the replica identity that they need.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_PUBLISH_IDENTITY_H
#define RC_PUBLISH_IDENTITY_H

typedef enum RcIdentityMode
{
	RC_IDENTITY_DECLARE, /* a rule is new: check everything, raise if it allows */
	RC_IDENTITY_KEEP_UP, /* the table has grown: raise if the rules allow */
	RC_IDENTITY_REFUSE,	 /* the identity was lowered: never raise */
} RcIdentityMode;

extern void rc_identity_ensure(Oid relid, RcIdentityMode mode);
extern bool rc_identity_is_changing(void);

#endif /* RC_PUBLISH_IDENTITY_H */
