/*-------------------------------------------------------------------------
 *
 * session.h
 *	  The settings and the role under which replication work runs.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_BASE_SESSION_H
#define RC_BASE_SESSION_H

typedef struct RcSetting
{
	const char *name;
	const char *value;
} RcSetting;

/* Both lists end with a NULL name. */
extern const RcSetting rc_value_settings[];
extern const RcSetting rc_worker_settings[];

/* What rc_role_leave() needs to undo rc_role_enter(). */
typedef struct RcRoleScope
{
	Oid user;
	int security_context;
	int guc_level;
} RcRoleScope;

extern void rc_session_init_worker(Oid dboid);
extern void rc_session_init_replica(Oid dboid);
extern void rc_session_set_lock_timeout(int timeout_ms);
extern int rc_session_fix_settings(void);
extern void rc_session_restore_settings(int guc_level);

extern void rc_role_enter(Oid role, RcRoleScope *scope);
extern void rc_role_search(Oid schema);
extern void rc_role_leave(const RcRoleScope *scope);

#endif /* RC_BASE_SESSION_H */
