/*-------------------------------------------------------------------------
 *
 * trust.h
 *	  Running statements that may reach a user's code.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SCHEMA_TRUST_H
#define RC_SCHEMA_TRUST_H

extern char *rc_trust_run(const char *sql, Oid role, Oid schema);
extern void rc_trust_check_call(Oid function);

#endif /* RC_SCHEMA_TRUST_H */
