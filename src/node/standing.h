/*-------------------------------------------------------------------------
 *
 * standing.h
 *	  Whether this database is the node that its tables describe.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_NODE_STANDING_H
#define RC_NODE_STANDING_H

#include "datatype/timestamp.h"

typedef enum RcStanding
{
	RC_STANDING_ABSENT,		 /* the extension is not installed */
	RC_STANDING_STANDBY,	 /* the server is in recovery */
	RC_STANDING_SOUND,		 /* it is the node, or none */
	RC_STANDING_FROZEN,		 /* likewise, and is being drained for an upgrade */
	RC_STANDING_UPGRADING,	 /* it is drained */
	RC_STANDING_MISMATCHED,	 /* it would be sound, but its tables are not this library's */
	RC_STANDING_UNCONFIRMED, /* the server was promoted, rewound or copied */
	RC_STANDING_RESTORED,	 /* its tables came from a dump, a template or an unprepared upgrade */
} RcStanding;

extern RcStanding rc_standing(void);
extern void rc_standing_forget(void);
extern const char *rc_standing_name(RcStanding which);
extern TimestampTz rc_restored_at(void);
extern void rc_require_not_upgrading(void);

static inline bool
rc_standing_is_doubtful(RcStanding standing)
{
	return standing == RC_STANDING_UNCONFIRMED || standing == RC_STANDING_RESTORED;
}

#endif /* RC_NODE_STANDING_H */
