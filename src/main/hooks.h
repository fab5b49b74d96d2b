/*-------------------------------------------------------------------------
 *
 * hooks.h
 *	  Every hook of the server's that repcoord takes.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_MAIN_HOOKS_H
#define RC_MAIN_HOOKS_H

extern void rc_hooks_install(void);

#endif /* RC_MAIN_HOOKS_H */
