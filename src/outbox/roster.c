/*-------------------------------------------------------------------------
 *
 * roster.c
 *	  The workers for which the dispatcher decodes.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "base/query.h"
#include "outbox/roster.h"

static int
compare_ids(const void *a, const void *b)
{
	int32 left = ((const RcMember *) a)->recipient.id;
	int32 right = ((const RcMember *) b)->recipient.id;

	return (left > right) - (left < right);
}

static int
compare_names(const void *a, const void *b)
{
	return strcmp((*(RcMember *const *) a)->recipient.name, (*(RcMember *const *) b)->recipient.name);
}

static void
read_members(RcRoster *roster)
{
	List *rows = rc_query_records("SELECT name, uuid, node_id, r.slot_name, kept_lsn FROM repcoord.outbox_reader r JOIN repcoord.node USING (node_id) "
								  "WHERE lost IS NULL AND role = 'worker' ORDER BY node_id");

	roster->count = list_length(rows);
	roster->members = palloc(sizeof(RcMember) * roster->count);
	roster->by_name = palloc(sizeof(RcMember *) * roster->count);
	for (int i = 0; i < roster->count; i++)
	{
		const RcRecord *row = list_nth(rows, i);

		roster->members[i] = (RcMember){
			.recipient = {rc_field(row, "name"), true, pg_strtoint32(rc_field(row, "node_id"))},
			.uuid = rc_text_to_uuid(rc_field(row, "uuid")),
			.slot_name = rc_field(row, "slot_name"),
			.acknowledged = rc_text_to_lsn(rc_field(row, "kept_lsn")),
		};
		roster->by_name[i] = &roster->members[i];
		roster->recipients = lappend(roster->recipients, &roster->members[i].recipient);
	}
	qsort(roster->by_name, roster->count, sizeof(RcMember *), compare_names);
}

/*
 * Read the readers anew, in the caller's transaction, and give each a place. One that is lost or gone loses
 * its place here, which ends its feed before anything is left out.
 */
void
rc_roster_load(RcRoster *roster, RcTail *tail)
{
	RcRoster old = *roster;
	MemoryContext caller;

	*roster = (RcRoster){AllocSetContextCreate(TopMemoryContext, "repcoord roster", ALLOCSET_SMALL_SIZES)};
	caller = MemoryContextSwitchTo(roster->context);
	read_members(roster);
	MemoryContextSwitchTo(caller);

	LWLockAcquire(rc_tail_lock, LW_EXCLUSIVE);
	for (int i = 0; i < old.count; i++)
	{
		RcMember *member = rc_roster_find(roster, &old.members[i].recipient);

		if (member != NULL && strcmp(member->slot_name, old.members[i].slot_name) == 0)
			member->place = old.members[i].place;
		else
		{
			rc_tail_wake(old.members[i].place);
			*old.members[i].place = (RcPlace){0};
		}
	}
	for (int i = 0; i < roster->count; i++)
	{
		RcMember *member = &roster->members[i];

		if (member->place == NULL)
		{
			if ((member->place = rc_tail_find_place(tail, 0)) == NULL)
				ereport(ERROR,
						errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
						errmsg("this hub has more workers than repcoord.max_subscriptions"),
						errhint("Raise it, and restart the server."));
			*member->place = (RcPlace){member->recipient.id, {tail->stored_lsn, tail->stored_lsn}};
		}
		member->place->acknowledged = Max(member->place->acknowledged, member->acknowledged);
	}
	LWLockRelease(rc_tail_lock);
	if (old.context != NULL)
		MemoryContextDelete(old.context);
}

/* The member that has a worker's id or, if that is not given, its name; or NULL. */
RcMember *
rc_roster_find(const RcRoster *roster, const RcRecipient *worker)
{
	const RcMember key = {*worker};
	const RcMember *pointer = &key;
	RcMember **found;

	if (worker->has_id)
		return bsearch(&key, roster->members, roster->count, sizeof(RcMember), compare_ids);
	found = bsearch(&pointer, roster->by_name, roster->count, sizeof(RcMember *), compare_names);
	return found != NULL ? *found : NULL;
}

/* The member that has that UUID, or NULL. */
RcMember *
rc_roster_find_uuid(const RcRoster *roster, const pg_uuid_t *uuid)
{
	for (int i = 0; i < roster->count; i++)
	{
		if (rc_uuid_equal(&roster->members[i].uuid, uuid))
			return &roster->members[i];
	}
	return NULL;
}

/* Take note of what the members have acknowledged. Returns whether any has got further. */
bool
rc_roster_read_acknowledged(RcRoster *roster)
{
	bool has_moved = false;

	roster->acknowledged = PG_UINT64_MAX;
	LWLockAcquire(rc_tail_lock, LW_SHARED);
	for (int i = 0; i < roster->count; i++)
	{
		RcMember *member = &roster->members[i];

		has_moved |= member->acknowledged != member->place->acknowledged;
		member->acknowledged = member->place->acknowledged;
		roster->acknowledged = Min(roster->acknowledged, member->acknowledged);
	}
	LWLockRelease(rc_tail_lock);
	return has_moved;
}
