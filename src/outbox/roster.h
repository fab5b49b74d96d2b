/*-------------------------------------------------------------------------
 *
 * roster.h
 *	  The workers for which the dispatcher decodes.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_OUTBOX_ROSTER_H
#define RC_OUTBOX_ROSTER_H

#include "outbox/tail.h"
#include "publish/filter.h"

typedef struct RcMember
{
	RcRecipient recipient;
	pg_uuid_t uuid;
	char *slot_name;
	RcPlace *place;
	XLogRecPtr acknowledged; /* as of the last rc_roster_read_acknowledged() */
} RcMember;

typedef struct RcRoster
{
	MemoryContext context;
	int count;
	RcMember *members;	/* by id */
	RcMember **by_name; /* in that order */
	List *recipients;
	XLogRecPtr acknowledged; /* by all */
} RcRoster;

extern void rc_roster_load(RcRoster *roster, RcTail *tail);
extern RcMember *rc_roster_find(const RcRoster *roster, const RcRecipient *worker);
extern RcMember *rc_roster_find_uuid(const RcRoster *roster, const pg_uuid_t *uuid);
extern bool rc_roster_read_acknowledged(RcRoster *roster);

#endif /* RC_OUTBOX_ROSTER_H */
