/*-------------------------------------------------------------------------
 *
 * refusal.c
 *	  What the end of a transaction has refused, for the next try at it.
 *
 * Deferred triggers and foreign keys are checked once all of a transaction's rows are written, when
 * it is too late to leave one out.  So the transaction fails, its worker stores what was to blame,
 * and the next worker parks that as it comes.  The subject of a refusal is a change's place in the
 * stream, or a value of a foreign key.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "apply/refusal.h"
#include "base/query.h"

typedef struct Refusal
{
	pg_uuid_t subject;
	const char *error;
} Refusal;

/* The subject that stands for one change. */
pg_uuid_t
rc_refusal_of_change(const RcChangeId *change)
{
	pg_uuid_t subject;

	StaticAssertStmt(sizeof(RcChangeId) == UUID_LEN, "a change's place must fill a subject");
	memcpy(subject.data, change, UUID_LEN);
	return subject;
}

/* Read what earlier workers have stored, into the current memory context. */
void
rc_refusals_load(RcWriter *writer)
{
	HASHCTL control = {.keysize = sizeof(pg_uuid_t), .entrysize = sizeof(Refusal), .hcxt = CurrentMemoryContext};
	ListCell *cell;

	foreach(cell, rc_query_records("SELECT * FROM repcoord.refusal WHERE subscription = $1::uuid", writer->subscription->id_text))
	{
		pg_uuid_t subject = rc_text_to_uuid(rc_field(lfirst(cell), "subject"));

		if (writer->refusals == NULL)
			writer->refusals = hash_create("repcoord refusals", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
		((Refusal *) hash_search(writer->refusals, &subject, HASH_ENTER, NULL))->error = rc_field(lfirst(cell), "error");
	}
}

/* Why that has been refused before, or NULL. */
const char *
rc_refusal_find(const RcWriter *writer, const pg_uuid_t *subject)
{
	const Refusal *refusal = writer->refusals != NULL ? hash_search(writer->refusals, subject, HASH_FIND, NULL) : NULL;

	return refusal != NULL ? refusal->error : NULL;
}

/* Note something that the transaction at hand must do without. The caller goes on to rc_refusals_raise(). */
void
rc_refusal_add(RcWriter *writer, pg_uuid_t subject, const char *error)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(writer));
	Refusal *refusal = palloc(sizeof(Refusal));

	*refusal = (Refusal){subject, pstrdup(error)};
	writer->new_refusals = lappend(writer->new_refusals, refusal);
	MemoryContextSwitchTo(caller);
}

/* Fail the transaction if anything has been refused. */
void
rc_refusals_raise(const RcWriter *writer)
{
	if (writer->new_refusals != NIL)
		ereport(ERROR, errcode(ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION),
				errmsg_internal("%s", ((const Refusal *) linitial(writer->new_refusals))->error));
}

/* Store what has been refused, in a transaction after the one that failed. */
void
rc_refusals_store(const RcWriter *writer)
{
	ListCell *cell;

	foreach(cell, writer->new_refusals)
	{
		const Refusal *refusal = lfirst(cell);

		rc_query_rows("INSERT INTO repcoord.refusal VALUES ($1::uuid, $2::uuid, $3) ON CONFLICT DO NOTHING",
					  writer->subscription->id_text, rc_uuid_to_text(&refusal->subject), refusal->error);
	}
}
