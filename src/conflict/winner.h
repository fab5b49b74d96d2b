/*-------------------------------------------------------------------------
 *
 * winner.h
 *	  Who wins a conflict. These are pure functions of their arguments.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_CONFLICT_WINNER_H
#define RC_CONFLICT_WINNER_H

#include "datatype/timestamp.h"
#include "utils/uuid.h"

#include "conflict/counters.h"

/* When and where a row was written or deleted. Time 0 is older than any change. */
typedef struct RcVersion
{
	TimestampTz time;
	pg_uuid_t author;
} RcVersion;

typedef enum RcPolicy
{
	RC_POLICY_DEFAULT,
	RC_POLICY_APPLY_REMOTE,
	RC_POLICY_KEEP_LOCAL,
	RC_POLICY_LAST_UPDATE_WINS,
	RC_POLICY_FIRST_UPDATE_WINS,
	RC_POLICY_PARK,
	RC_POLICY_ERROR,
	RC_POLICY_CUSTOM,
} RcPolicy;

typedef enum RcAction
{
	RC_ACTION_APPLY,
	RC_ACTION_KEEP,
	RC_ACTION_PARK,
	RC_ACTION_HOLD,
	RC_ACTION_RESOLVE,
} RcAction;

/* How an arriving change stands to what is here under the same key. */
typedef enum RcOrder
{
	RC_REMOTE_LATER, /* or nothing is known here */
	RC_REMOTE_EARLIER,
	RC_UNORDERED, /* the row in its way has another key */
} RcOrder;

extern int rc_version_compare(const RcVersion *a, const RcVersion *b);
extern RcOrder rc_version_order(const RcVersion *remote, const RcVersion *local, bool in_stream);
extern RcAction rc_decide(RcPolicy policy, RcConflictKind kind, RcOrder order, bool whole);

extern RcPolicy rc_policy_from_name(const char *name);
extern const char *rc_action_name(RcAction action);

#endif /* RC_CONFLICT_WINNER_H */
