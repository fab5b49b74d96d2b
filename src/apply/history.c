/*-------------------------------------------------------------------------
 *
 * history.c
 *	  Reading a worker's rows that were written under an older definition.
 *
 * The hub alters its table first, while the workers go on writing. Each row must end up
 * as the worker's own copy of it will, once that has taken the same steps.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"

#include "apply/history.h"
#include "apply/writer.h"
#include "base/query.h"
#include "catalog/access.h"

/* The columns of repcoord.column_history(). */
enum
{
	HISTORY_OLD_NAME,
	HISTORY_NAME,
	HISTORY_CONVERSION,
};

static char **
find_entry(List *history, int field, const char *name)
{
	ListCell *cell;

	foreach(cell, history)
	{
		char **entry = lfirst(cell);

		if (entry[field] != NULL && strcmp(entry[field], name) == 0)
			return entry;
	}
	return NULL;
}

/* Give the target a description with today's names. Returns the history, if there is one. */
List *
rc_history_translate(RcTarget *target)
{
	const RcTable *sent = target->table;
	Oid relid = RelationGetRelid(target->rel);
	RcTable *table;
	List *history;

	if (sent->serial == 0 ||
		!rc_access_exists("fleet_step", 2, (Datum[]){ObjectIdGetDatum(relid), Int64GetDatum(sent->serial + 1)}))
		return NIL;

	rc_writer_drop_role(target->writer);
	history = rc_query_rows("SELECT * FROM repcoord.column_history($1::oid, $2::bigint)", rc_oid_to_text(relid),
							rc_int_to_text(sent->serial));

	table = palloc(sizeof(RcTable));
	*table = *sent;
	table->columns = palloc(sizeof(RcColumn) * table->ncolumns);
	for (int i = 0; i < table->ncolumns; i++)
	{
		RcColumn *column = &table->columns[i];
		char **entry = find_entry(history, HISTORY_OLD_NAME, sent->columns[i].name);

		*column = sent->columns[i];
		if (entry == NULL)
			continue;

		/* A dropped column is passed over as a generated one is that the target lacks. */
		column->name = entry[HISTORY_NAME] != NULL ? entry[HISTORY_NAME] : "";
		column->is_generated |= entry[HISTORY_NAME] == NULL;
		target->has_lost_key |= column->is_key && entry[HISTORY_NAME] == NULL && !table->keyless;
		column->is_key &= entry[HISTORY_NAME] != NULL;
		target->columns[i].conversion = entry[HISTORY_CONVERSION];
	}
	target->table = table;
	return history;
}

/*
 * Return the value that old rows got for a column that was added since, or NULL. Call as the
 * owner.
 */
Node *
rc_history_added_value(List *history, Form_pg_attribute column)
{
	char **entry = find_entry(history, HISTORY_NAME, NameStr(column->attname));
	char *printed;
	Oid input;
	Oid ioparam;

	if (entry == NULL || entry[HISTORY_OLD_NAME] != NULL || entry[HISTORY_CONVERSION] == NULL)
		return NULL;

	printed = rc_query_value(entry[HISTORY_CONVERSION]);
	getTypeInputInfo(column->atttypid, &input, &ioparam);
	return (Node *) makeConst(column->atttypid, column->atttypmod, column->attcollation, column->attlen,
							  OidInputFunctionCall(input, printed, ioparam, column->atttypmod), printed == NULL,
							  column->attbyval);
}

/* Return the name of a dropped column to which the change gives a value, or NULL. */
const char *
rc_history_dropped_value(const RcTarget *target, const RcChange *change)
{
	const RcTable *sent = target->remote->table;
	const RcRowState *state = change->state;

	for (int i = 0; change->row != NULL && (state == NULL || !state->is_backfill) && i < sent->ncolumns; i++)
	{
		if (target->table->columns[i].name[0] == '\0' && !sent->columns[i].is_generated && change->row[i].state == RC_VALUE_PRESENT &&
			(change->type == RC_MSG_INSERT || state == NULL || state->stamps == NIL || rc_stamp_find(state->stamps, sent->columns[i].name) != NULL))
			return sent->columns[i].name;
	}
	return NULL;
}
