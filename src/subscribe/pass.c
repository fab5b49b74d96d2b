/*-------------------------------------------------------------------------
 *
 * pass.c
 *	  Checking, on the pool's own connection, that what an apply worker has proven still holds.
 *
 * It does if the same node answers, in the same standing and the same run of its server, and neither
 * the slot nor the end of the WAL contradicts our position. Anything else is for source.c to judge.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "base/query.h"
#include "subscribe/pass.h"
#include "subscribe/replication.h"

/* Of "source", an answer of repcoord.describe_source(). A digest of its text is the same on every major and machine. */
#define DIGEST_OF_SOURCE \
	"('x' || left(md5(concat_ws(' ', source->'uuid', source->'edition', source->'standing', source->'system', source->'protocol', " \
	"source->'seal', source->'run')), 15))::bit(60)::bigint"

/* The columns of rc_pass_question(). */
enum
{
	ANSWER_DIGEST,
	ANSWER_WAL_END,
	ANSWER_IS_ACTIVE,
	ANSWER_CONFIRMED_LSN,
};

/* The digest of the source that an apply worker has reached. */
uint64
rc_pass_source_digest(const RcRound *round)
{
	uint64 digest;

	rc_transaction_begin();
	digest = pg_strtoint64(rc_query_value("SELECT " DIGEST_OF_SOURCE " FROM CAST($1 AS jsonb) source", round->source));
	rc_transaction_commit();
	return digest;
}

/* The query for the source. */
char *
rc_pass_question(const RcRound *round)
{
	const char *slot = quote_literal_cstr(round->subscription->slot_name);

	return psprintf("SELECT " DIGEST_OF_SOURCE ", source->>'wal_end', active, confirmed_flush_lsn FROM repcoord.describe_source(%s) source "
					"LEFT JOIN pg_replication_slots ON slot_name = %s AND database = current_database() AND wal_status <> 'lost'",
					slot, slot);
}

/* Judge the answer, for a round that has its position. This gives the round that of the slot. */
RcPassVerdict
rc_pass_judge(RcRound *round, const RcStreamPass *pass, List *answer)
{
	char **field = rc_single_row(answer);

	round->confirmed_lsn = rc_text_to_lsn(field[ANSWER_CONFIRMED_LSN]);
	if (field[ANSWER_DIGEST] == NULL || (uint64) pg_strtoint64(field[ANSWER_DIGEST]) != pass->source ||
		round->confirmed_lsn == InvalidXLogRecPtr || round->confirmed_lsn > round->position ||
		rc_text_to_lsn(field[ANSWER_WAL_END]) < round->position)
		return RC_PASS_VOID;
	return rc_text_to_bool(field[ANSWER_IS_ACTIVE]) ? RC_PASS_SLOT_IN_USE : RC_PASS_HOLDS;
}
