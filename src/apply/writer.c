/*-------------------------------------------------------------------------
 *
 * writer.c
 *	  What every write of a source's rows goes by: its modes, its role and its snapshot.
 *
 * The stream and the copy both write through a writer.  It has three states.
 *
 * Its RcXactKind is fixed when it is made, and limits the other two:
 *
 * 	kind        process               modes           copies
 * 	ORIGIN      apply worker, pool    all             all but STAGE
 * 	NO_ORIGIN   copy worker, loader   all             all
 * 	TENTATIVE   parallel worker       FAST            none
 * 	BY_HAND     a user's session      SUBXACT         none
 *
 * Its RcWriteMode changes only while no target is open.  In a stream, an error ends the worker,
 * and the next one takes the slower mode up to the commit that failed (see applier.c):
 *
 * 	FAST    --> CAREFUL   a unique violation
 * 	FAST    --> SUBXACT   any other error that a row is to blame for
 * 	CAREFUL --> SUBXACT   any error that a row is to blame for
 * 	either  --> FAST      past that commit, once 3 s have gone by with no collision
 *
 * A copy is FAST at its first try, then CAREFUL, and SUBXACT if it may park a row that has failed it.
 * A replay is CAREFUL, and then SUBXACT.
 *
 * Its RcCopyKind is chosen once, since a writer serves one copy (see subscribe/copy/load.c):
 *
 * 	NONE --+--> STAGE           a range of a table that several loaders share
 * 	       +--> BULK            a first try at a large table that nothing else writes
 * 	       +--> ADD --> LEVEL   a table that is reconciled, once it proves to have a key
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "apply/writer.h"
#include "base/errors.h"
#include "base/settings.h"

static int longest_wait_ms;
static int short_wait_ms = -1; /* the lock timeout, while that is one of giving way */
static bool has_timed_out;

/* Make a writer for a subscription's rows, in the current memory context. */
RcWriter *
rc_writer_create(const RcSubscription *subscription, RepOriginId origin, RcXactKind xact_kind)
{
	RcWriter *writer = palloc0(sizeof(RcWriter));

	writer->subscription = subscription;
	writer->origin = origin;
	writer->xact_kind = xact_kind;
	writer->mode = xact_kind == RC_XACT_BY_HAND ? RC_WRITE_SUBXACT : RC_WRITE_FAST;
	writer->copy_kind = RC_COPY_NONE;
	writer->context =
		AllocSetContextCreate(CurrentMemoryContext, "repcoord transaction", ALLOCSET_DEFAULT_SIZES);
	writer->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "repcoord change", ALLOCSET_DEFAULT_SIZES);
	writer->postponed_context = AllocSetContextCreate(CurrentMemoryContext, "repcoord index entries", ALLOCSET_DEFAULT_SIZES);
	return writer;
}

/* Choose how the changes that follow deal with conflicts. */
void
rc_writer_set_mode(RcWriter *writer, RcWriteMode mode)
{
	Assert(writer->targets == NIL);
	Assert(writer->xact_kind != RC_XACT_BY_HAND);
	Assert(mode == RC_WRITE_FAST || writer->xact_kind != RC_XACT_TENTATIVE);

	Assert(!rc_writer_is_copying(writer));

	writer->mode = mode;
}

/* Make this the writer of a copy, or have its copy level the table. */
void
rc_writer_set_copy_kind(RcWriter *writer, RcCopyKind kind)
{
	Assert(writer->xact_kind == RC_XACT_ORIGIN || writer->xact_kind == RC_XACT_NO_ORIGIN);
	Assert(kind != RC_COPY_NONE);
	Assert(writer->copy_kind == (kind == RC_COPY_LEVEL ? RC_COPY_ADD : RC_COPY_NONE));
	Assert(kind != RC_COPY_STAGE || writer->xact_kind == RC_XACT_NO_ORIGIN);
	Assert(kind != RC_COPY_BULK || writer->mode == RC_WRITE_FAST);

	writer->copy_kind = kind;
}

/* Hold the stream at a change whose time is too far ahead: its rows would beat every write that others make until then. */
void
rc_writer_check_clock(TimestampTz time)
{
	static TimestampTz now;

	if (likely(time <= now))
		return;
	now = GetCurrentTimestamp();
	if (TimestampDifferenceExceeds(now, time, rc_max_clock_skew))
		ereport(ERROR,
				errcode(RC_ERRCODE_HOLD),
				errmsg("a change is dated %s, further ahead of this server's clock than repcoord.max_clock_skew allows",
					   timestamptz_to_str(time)),
				errhint("Set the clocks right. The stream goes on when that time is near."));
}

/*
 * Choose whether to give up a wait for a lock before the server looks for a deadlock. We do while
 * we hold locks that the source did not hold together, or not in this order, since an application
 * must not fail for that. This sets the variable, as a table owner's role would take a setting back.
 */
void
rc_writer_give_way(bool at_once)
{
	LockTimeout = at_once ? Max(DeadlockTimeout / 4, 1) : rc_lock_timeout;
	if (longest_wait_ms > 0 && (LockTimeout == 0 || LockTimeout > longest_wait_ms))
		LockTimeout = longest_wait_ms;
	short_wait_ms = LockTimeout != rc_lock_timeout ? LockTimeout : -1;
}

static void
note_timeout(void *arg)
{
	has_timed_out |= geterrcode() == ERRCODE_LOCK_NOT_AVAILABLE && LockTimeout == short_wait_ms;
}

/*
 * A trigger can catch the error that ends such a short wait, and go on without its write. So
 * have each one noted as it is raised. Call this once, outside of any PG_TRY.
 */
void
rc_writer_watch_timeouts(void)
{
	static ErrorContextCallback watcher = {.callback = note_timeout};

	watcher.previous = error_context_stack;
	error_context_stack = &watcher;
}

/* Has a short wait timed out since the last call? */
bool
rc_writer_take_timeout(void)
{
	bool was_noted = has_timed_out;

	has_timed_out = false;
	return was_noted;
}

/* Have this process wait no longer than that for any lock, as it has other streams to serve. */
void
rc_writer_limit_waits(int timeout_ms)
{
	longest_wait_ms = timeout_ms;
	rc_writer_give_way(false);
}

/*
 * Give up a tentative transaction, for that reason. What depends on a transaction's place in
 * the stream has to wait until it has one.
 */
void
rc_writer_require_commit(const RcWriter *writer, const char *reason)
{
	if (unlikely(writer->xact_kind == RC_XACT_TENTATIVE))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE), errmsg("it %s", reason));
}

/* Let the next change see what has been written so far. */
void
rc_writer_next_command(void)
{
	CommandCounterIncrement();
	UpdateActiveSnapshotCommandId();
}

/* Replace the active snapshot, so that what others have committed can be seen. */
void
rc_writer_new_snapshot(void)
{
	PopActiveSnapshot();
	PushActiveSnapshot(GetTransactionSnapshot());
}

/*
 * Take on the role of a table's owner, if the subscription's owner may. Defaults, constraints,
 * indexes and triggers run as that role.
 */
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
	rc_role_search(RelationGetNamespace(rel));
	writer->role = owner;
	writer->schema = RelationGetNamespace(rel);
}

/* Go back to our own role, if we act as a table's owner. */
void
rc_writer_drop_role(RcWriter *writer)
{
	if (OidIsValid(writer->role))
		rc_role_leave(&writer->role_scope);
	writer->role = InvalidOid;
}
