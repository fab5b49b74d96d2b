/*-------------------------------------------------------------------------
 *
 * supervisor.h
 *	  Starting the dispatcher, and waking it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_OUTBOX_SUPERVISOR_H
#define RC_OUTBOX_SUPERVISOR_H

#include "datatype/timestamp.h"

extern TimestampTz rc_dispatcher_keep(bool *has_ended);
extern bool rc_dispatcher_dismiss(bool drops_outbox);
extern void rc_dispatcher_watch_commits(void);

#endif /* RC_OUTBOX_SUPERVISOR_H */
