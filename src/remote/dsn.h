/*-------------------------------------------------------------------------
 *
 * dsn.h
 *	  Reading a DSN.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_REMOTE_DSN_H
#define RC_REMOTE_DSN_H

#include "nodes/pg_list.h"

/* What is NULL is as the DSN has it. */
typedef struct RcHost
{
	const char *name;
	const char *address;
	const char *port;
} RcHost;

extern bool rc_dsn_check(const char *dsn);
extern void rc_dsn_check_confined(const char *dsn);
extern List *rc_dsn_hosts(const char *dsn);

#endif /* RC_REMOTE_DSN_H */
