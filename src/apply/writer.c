/*-------------------------------------------------------------------------
 *
 * writer.c
 *	  What every write of a source's rows goes by: its modes, its role and its snapshot.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "apply/writer.h"
#include "base/errors.h"
#include "base/settings.h"
#include "base/waits.h"

RcWriter *
rc_writer_create(const RcSubscription *subscription, RepOriginId origin)
{
	RcWriter *writer = palloc0(sizeof(RcWriter));

	writer->subscription = subscription;
	writer->origin = origin;
	writer->context =
		AllocSetContextCreate(CurrentMemoryContext, "repcoord transaction", ALLOCSET_DEFAULT_SIZES);
	writer->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "repcoord change", ALLOCSET_DEFAULT_SIZES);
	return writer;
}

/* A write here that follows a peer's change must get a later time than it has. */
void
rc_writer_await_clock(TimestampTz time)
{
	TimestampTz now;

	while ((now = GetCurrentTimestamp()) <= time)
	{
		if (TimestampDifferenceExceeds(now, time, rc_max_clock_skew))
			ereport(ERROR,
					errcode(RC_ERRCODE_HOLD),
					errmsg("a change is dated %s, further ahead of this server's clock than "
						   "repcoord.max_clock_skew allows",
						   timestamptz_to_str(time)),
					errhint("Set the clocks right. The stream goes on when that time is near."));
		(void) WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 Min(TimestampDifferenceMilliseconds(now, time), 100), rc_wait_event(RC_WAIT_CLOCK));
		CHECK_FOR_INTERRUPTS();
	}
}

/* What depends on a transaction's place in the stream has to wait until it has one. */
void
rc_writer_require_commit(const RcWriter *writer, const char *reason)
{
	if (unlikely(writer->tentative))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE), errmsg("it %s", reason));
}

/* Let the next change see what has been written so far. */
void
rc_writer_next_command(void)
{
	CommandCounterIncrement();
	UpdateActiveSnapshotCommandId();
}

/* Let it also see what others have committed. */
void
rc_writer_new_snapshot(void)
{
	PopActiveSnapshot();
	PushActiveSnapshot(GetTransactionSnapshot());
}

/* Defaults, constraints, indexes and triggers run as their table's owner. */
void
rc_writer_switch_role(RcWriter *writer, Relation rel)
{
	Oid owner = rel->rd_rel->relowner;

	rc_writer_drop_role(writer);
	rc_subscription_check_owner(writer->subscription);
	if (!rc_can_set_role(writer->subscription->owner, owner))
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("the subscription's owner cannot act as \"%s\", who owns table \"%s\"",
					   GetUserNameFromId(owner, false), RelationGetRelationName(rel)),
				errhint("Grant that role to the subscription's owner."));

	rc_role_enter(owner, &writer->role_scope);
	writer->role = owner;
}

void
rc_writer_drop_role(RcWriter *writer)
{
	if (OidIsValid(writer->role))
		rc_role_leave(&writer->role_scope);
	writer->role = InvalidOid;
}
