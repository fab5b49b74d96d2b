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
	RC_IDENTITY_KEEP_UP, /* a statement has changed the table: raise if the rules allow, or else let it be */
	RC_IDENTITY_COMMIT,	 /* its transaction ends: raise if they allow */
} RcIdentityMode;

extern List *rc_identity_ensure(Oid relid, RcIdentityMode mode);
extern void rc_identity_lower(Oid leaf);
extern bool rc_identity_is_changing(void);

#endif /* RC_PUBLISH_IDENTITY_H */
