/*-------------------------------------------------------------------------
 *
 * hooks.h
 *	  The hooks through which repcoord sees DDL.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MAIN_HOOKS_H
#define RC_MAIN_HOOKS_H

extern void rc_ddl_hook_init(void);

#endif /* RC_MAIN_HOOKS_H */
