/*-------------------------------------------------------------------------
 *
 * log.h
 *	  The log of the DDL step that this process is taking.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_SCHEMA_LOG_H
#define RC_SCHEMA_LOG_H

#include "catalog/subscription.h"

extern void rc_step_begin(const char *step);
extern void rc_step_note_statement(const char *sql);
extern void rc_step_end(const RcSubscription *subscription);
extern void rc_step_log_failure(const RcSubscription *subscription, const char *error);
extern void rc_step_forget(void);
extern bool rc_step_is_running(void);

#endif /* RC_SCHEMA_LOG_H */
