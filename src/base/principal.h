/*-------------------------------------------------------------------------
 *
 * principal.h
 *	  The role on whose behalf repcoord works.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_BASE_PRINCIPAL_H
#define RC_BASE_PRINCIPAL_H

#define RC_ADMIN_ROLE "repcoord_admin"

extern Oid rc_principal(void);
extern Oid rc_principal_set(Oid role);
extern bool rc_principal_is_lesser(void);
extern void rc_principal_require_role(Oid role);

extern Oid rc_session_caller(void);
extern bool rc_role_is_admin(Oid role);
extern const char *rc_owner_problem(Oid role);

#endif /* RC_BASE_PRINCIPAL_H */
