/*-------------------------------------------------------------------------
 *
 * winner.c
 *	  Who wins a conflict. These are pure functions of their arguments.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "base/query.h"
#include "conflict/winner.h"

/* Compare two versions, as strcmp() does. The order is total, so that every node picks the same winner. */
int
rc_version_compare(const RcVersion *a, const RcVersion *b)
{
	if (a->time != b->time)
		return a->time < b->time ? -1 : 1;
	if (!rc_uuid_equal(&a->author, &b->author))
		return memcmp(a->author.data, b->author.data, UUID_LEN);
	return (a->step > b->step) - (a->step < b->step);
}

/*
 * Is an arriving change later than what is here? A stream delivers an author's changes in the
 * order in which they were made, whatever that author's clock said. A copy may hold an outdated
 * row.
 */
RcOrder
rc_version_order(const RcVersion *remote, const RcVersion *local, bool in_stream)
{
	if (in_stream && memcmp(remote->author.data, local->author.data, UUID_LEN) == 0)
		return RC_REMOTE_LATER;
	return rc_version_compare(remote, local) > 0 ? RC_REMOTE_LATER : RC_REMOTE_EARLIER;
}

static RcAction
default_action(RcConflictKind kind)
{
	return kind == RC_UPDATE_ORIGIN_DIFFERS || kind == RC_DELETE_ORIGIN_DIFFERS ||
				   kind == RC_UPDATE_MISSING || kind == RC_DELETE_MISSING
			   ? RC_ACTION_APPLY
			   : RC_ACTION_PARK;
}

/* Time settles only between two versions of one row. */
static RcAction
action_by_time(RcConflictKind kind, RcOrder order, RcOrder winning)
{
	if (order == RC_UNORDERED || kind == RC_UPDATE_EXISTS || kind == RC_MULTIPLE_UNIQUE_CONFLICTS)
		return RC_ACTION_PARK;

	/* With no row here, only a later delete can stand in the way. */
	if (kind == RC_UPDATE_MISSING || kind == RC_DELETE_MISSING)
		winning = RC_REMOTE_LATER;
	return order == winning ? RC_ACTION_APPLY : RC_ACTION_KEEP;
}

static RcAction
action_of_policy(RcPolicy policy, RcConflictKind kind, RcOrder order)
{
	switch (policy)
	{
		case RC_POLICY_APPLY_REMOTE:
			return RC_ACTION_APPLY;
		case RC_POLICY_KEEP_LOCAL:
			return RC_ACTION_KEEP;
		case RC_POLICY_LAST_UPDATE_WINS:
			return action_by_time(kind, order, RC_REMOTE_LATER);
		case RC_POLICY_FIRST_UPDATE_WINS:
			return action_by_time(kind, order, RC_REMOTE_EARLIER);
		case RC_POLICY_PARK:
			return RC_ACTION_PARK;
		case RC_POLICY_ERROR:
			return RC_ACTION_HOLD;
		case RC_POLICY_CUSTOM:
			return RC_ACTION_RESOLVE;
		case RC_POLICY_DEFAULT:
			break;
	}
	return default_action(kind);
}

/* What a policy does with a conflict. "whole" says that the change carries every value of its row. */
RcAction
rc_decide(RcPolicy policy, RcConflictKind kind, RcOrder order, bool whole)
{
	RcAction action = action_of_policy(policy, kind, order);

	/* What cannot be written is parked, unless the policy says to drop it or to wait. */
	if (kind == RC_APPLY_ERROR && policy != RC_POLICY_KEEP_LOCAL && policy != RC_POLICY_ERROR)
		return RC_ACTION_PARK;
	if (kind == RC_UPDATE_MISSING && !whole && action == RC_ACTION_APPLY)
		return RC_ACTION_PARK;
	return action;
}

/* An action's name, as the conflicts view has it. */
const char *
rc_action_name(RcAction action)
{
	static const char *const names[] = {"apply_remote", "keep_local", "parked", "error", "custom"};

	return names[action];
}
