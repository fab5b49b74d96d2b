/*-------------------------------------------------------------------------
 *
 * change.c
 *	  Applying one insert, update or delete to an open target.
 *
 * A table takes its changes in one of three ways: by version (shared.c), by column (collected.c),
 * or as they come (plain.c).  Those that were made for another way go to late.c.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"

#include "apply/change.h"
#include "apply/collected.h"
#include "apply/late.h"
#include "apply/plain.h"
#include "apply/shared.h"

/* An update's row leaves out a large key column that has not changed. */
static void
complete_from_key(const RcTarget *target, RcRow *row, const RcRow *key)
{
	for (int i = 0; i < target->table->ncolumns; i++)
	{
		if (row->given[i] || !target->table->columns[i].is_key || target->columns[i].attnum == 0)
			continue;
		if (!key->given[i])
			rc_wire_damaged("An update has no key.");
		row->values[i] = key->values[i];
		row->nulls[i] = key->nulls[i];
		row->given[i] = true;
	}
}

/* A worker's columns may have been renamed since. They have kept their places. */
static const RcRowState *
rename_state(const RcTarget *target, const RcRowState *sent)
{
	const RcTable *described = target->remote->table;
	StringInfoData bytes;

	if (sent == NULL || likely(target->table == described))
		return sent;
	initStringInfo(&bytes);
	rc_put_state(&bytes, sent, described->columns, described->ncolumns);
	return rc_get_state(&(RcReader){bytes.data, bytes.data + bytes.len}, target->table->columns, target->table->ncolumns);
}

static RcOutcome
try_change(RcArrival change)
{
	const RcTarget *target = change.target;

	if (unlikely(target->is_late))
		return rc_late_try(&change);
	if (likely(target->tracked == NULL))
		return target->subscribed->edits_only ? RC_NOT_WRITTEN : rc_plain_try(&change);
	return rc_target_has_versions(target) ? rc_shared_try(&change) : rc_collected_try(&change);
}

/*
 * Decode a change, find its row and write it, starting over whenever another session gets in
 * between. What it met is left in the writer's attempt.
 */
void
rc_change_apply(RcTarget *target, const RcChange *sent)
{
	RcAttempt *attempt = &target->writer->attempt;
	RcArrival change = {target, attempt, sent->type, target->row, .state = rename_state(target, sent->state)};

	Assert(attempt->change == sent);
	Assert((sent->row == NULL) == (sent->type == RC_MSG_DELETE));

	if (sent->key != NULL)
	{
		rc_target_decode(target, sent->key, target->key);
		change.key = target->key;
		change.old = target->table->whole_rows ? target->key : NULL;
	}
	if (sent->row != NULL)
	{
		rc_target_decode(target, sent->row, target->row);
		change.row = target->row;
	}
	if (sent->type == RC_MSG_UPDATE)
		complete_from_key(target, target->row, change.key);

	while (try_change(change) == RC_AGAIN)
	{
		CHECK_FOR_INTERRUPTS();
		rc_writer_new_snapshot();

		/* Unless rows have been removed for it, what the change met may be gone. */
		if (!attempt->forced)
			*attempt = (RcAttempt){.change = sent, .version = attempt->version, .touched = attempt->touched, .declined = attempt->declined};
		attempt->old_leaf = attempt->new_leaf = NULL;
		attempt->counts = NULL;
		attempt->moving = false;
	}
}
