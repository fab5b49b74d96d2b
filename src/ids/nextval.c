/*-------------------------------------------------------------------------
 *
 * nextval.c
 *	  What the planner calls in place of nextval(), currval() and lastval().
 *
 * The session that draws an id from the last tenth of a range opens a loan, and all turn to
 * that: see loan.c.  So the sequence keeps some ids for a draw that is under way, and for one
 * that does not come through here.  Its bounds are still the range's, so that one may get an
 * error, and never another node's id.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_sequence.h"
#include "commands/sequence.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/process.h"
#include "base/query.h"
#include "base/session.h"
#include "catalog/access.h"
#include "ids/loan.h"
#include "ids/nextval.h"
#include "ids/sequence.h"
#include "node/standing.h"

/* The first columns of repcoord.managed_sequence. */
enum
{
	MANAGED_SEQ,
	MANAGED_METHOD,
};

/* Longer than the coordinator waits for its hub. */
#define PATIENCE_MS 3000

/* What this session knows of a sequence. */
typedef struct Draws
{
	Oid seq;
	uint32 changes; /* of the loans, when it was last looked at */
	int64 margin;	/* where the last tenth of its range begins */
	int64 high;
	bool has_range;
	bool borrows;
	bool was_lent; /* the last id that it gave us, which the server knows nothing of */
	int64 lent_id;
} Draws;

static HTAB *known;
static Draws *latest; /* that we have drawn from */

PG_FUNCTION_INFO_V1(repcoord_nextval);
PG_FUNCTION_INFO_V1(repcoord_next_identity);
PG_FUNCTION_INFO_V1(repcoord_currval);
PG_FUNCTION_INFO_V1(repcoord_lastval);

static Draws *
find_draws(Oid seq)
{
	Draws *draws;
	bool found;

	if (known == NULL)
		known = hash_create("repcoord draws", 16, &(HASHCTL){.keysize = sizeof(Oid), .entrysize = sizeof(Draws)}, HASH_ELEM | HASH_BLOBS);
	draws = hash_search(known, &seq, HASH_ENTER, &found);
	if (!found)
		*draws = (Draws){seq, .margin = PG_INT64_MAX};
	return draws;
}

static bool
has_range(Oid seq)
{
	RcTableScan scan = rc_access_begin("managed_sequence", NULL, 1, (Datum[]){ObjectIdGetDatum(seq)});
	bool found = rc_access_next(&scan) && strcmp(TextDatumGetCString(rc_access_get(&scan, MANAGED_METHOD, NULL)), "range") == 0;

	rc_access_end(&scan);
	return found;
}

static bool
read_range(Draws *draws)
{
	HeapTuple tuple = SearchSysCache1(SEQRELID, ObjectIdGetDatum(draws->seq));
	Form_pg_sequence form;
	int64 last;

	if (!HeapTupleIsValid(tuple))
		return false;
	form = (Form_pg_sequence) GETSTRUCT(tuple);
	draws->high = form->seqmax;
	draws->margin = form->seqmax - (int64) Max(((uint64) form->seqmax - (uint64) form->seqmin) / 10, (uint64) form->seqincrement - 1);
	ReleaseSysCache(tuple);
	return rc_sequence_last_value(draws->seq, &last) && last >= draws->margin;
}

/* A transaction that has altered the sequence is alone with it, and the coordinator may not even see it. */
static void
look_again(Draws *draws)
{
	RcRoleScope scope;

	LockRelationOid(draws->seq, RowExclusiveLock);
	draws->changes = pg_atomic_read_u32(rc_loan_changes);
	draws->margin = PG_INT64_MAX;
	draws->borrows = false;
	draws->has_range = rc_standing() == RC_STANDING_SOUND && has_range(draws->seq);
	if (!draws->has_range)
		return;

	rc_role_enter(BOOTSTRAP_SUPERUSERID, &scope);
	draws->borrows = read_range(draws);
	if (draws->borrows && rc_holds_lock(draws->seq, ShareRowExclusiveLock))
	{
		(void) rc_session_fix_settings();
		rc_query_rows("SELECT repcoord.roll_over_alone($1::oid)", rc_oid_to_text(draws->seq));
		draws->borrows = read_range(draws);
	}
	rc_role_leave(&scope);
	if (draws->borrows)
		rc_loan_open(draws->seq, draws->high);
}

/* Returns false if the id is to come from the sequence after all. */
static bool
borrow(Draws *draws)
{
	TimestampTz began = 0;

	while (draws->borrows && !rc_standing_is_doubtful(rc_standing()))
	{
		RcLoanOutcome outcome = rc_loan_take(draws->seq, &draws->lent_id);

		if (outcome == RC_LOAN_TAKEN || outcome == RC_LOAN_DRY)
			return outcome == RC_LOAN_TAKEN;
		began = began != 0 ? began : GetCurrentTimestamp();
		if (outcome == RC_LOAN_CLOSED)
			look_again(draws);
		else if (TimestampDifferenceExceeds(began, GetCurrentTimestamp(), PATIENCE_MS))
			rc_loan_supply(draws->seq, draws->high, 0, 0, 0);
		else
			rc_process_sleep(1);
	}
	return false;
}

static void
explain_exhaustion(void *arg)
{
	if (geterrcode() != ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED || !((const Draws *) arg)->has_range)
		return;
	errdetail("This node has used up its ID ranges, and could get no other.");
	errhint("Let it reach its hub. If the hub has no ids left, change the sequence and its columns to bigint. repcoord.health() says which.");
}

static bool
may(Oid seq, AclMode mode)
{
	return pg_class_aclcheck(seq, GetUserId(), mode) == ACLCHECK_OK;
}

/* Whatever is to be refused goes to the server's own function. */
static int64
draw(Oid seq, bool check_permissions)
{
	Draws *draws = likely(latest != NULL && latest->seq == seq) ? latest : find_draws(seq);
	ErrorContextCallback callback = {error_context_stack, explain_exhaustion, draws};
	int64 id;

	if (unlikely(rc_loan_changes == NULL || XactReadOnly))
		*draws = (Draws){seq, .margin = PG_INT64_MAX, .was_lent = draws->was_lent, .lent_id = draws->lent_id};
	else if (unlikely(draws->borrows || draws->changes != pg_atomic_read_u32(rc_loan_changes)) && !IsInParallelMode() &&
			 (!check_permissions || may(seq, ACL_USAGE | ACL_UPDATE)))
	{
		if (draws->changes != pg_atomic_read_u32(rc_loan_changes))
			look_again(draws);
		if (borrow(draws))
		{
			draws->was_lent = true;
			latest = draws;
			return draws->lent_id;
		}
	}

	error_context_stack = &callback;
	id = nextval_internal(seq, check_permissions);
	error_context_stack = callback.previous;
	draws->was_lent = false;
	latest = draws;
	if (unlikely(id >= draws->margin) && draws->has_range && !draws->borrows)
		look_again(draws);
	return id;
}

/* As nextval(). */
Datum
repcoord_nextval(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(draw(PG_GETARG_OID(0), true));
}

/* The same for an identity column, which needs no privilege. SQL cannot call this. */
Datum
repcoord_next_identity(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(draw(PG_GETARG_OID(0), false));
}

/* As currval(). */
Datum
repcoord_currval(PG_FUNCTION_ARGS)
{
	const Draws *draws = find_draws(PG_GETARG_OID(0));

	if (draws->was_lent && may(draws->seq, ACL_SELECT | ACL_USAGE))
		PG_RETURN_INT64(draws->lent_id);
	if (!SearchSysCacheExists1(RELOID, PG_GETARG_DATUM(0)))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE), errmsg("sequence with OID %u does not exist", draws->seq));
	return currval_oid(fcinfo);
}

/* As lastval(). */
Datum
repcoord_lastval(PG_FUNCTION_ARGS)
{
	if (latest != NULL && latest->was_lent)
		return DirectFunctionCall1(repcoord_currval, ObjectIdGetDatum(latest->seq));
	return lastval(fcinfo);
}

/* Leave a sequence's current value to the server again, or with InvalidOid, that of each. */
void
rc_nextval_forget(Oid seq)
{
	HASH_SEQ_STATUS scan;
	Draws *draws;

	if (known == NULL)
		return;
	hash_seq_init(&scan, known);
	while ((draws = hash_seq_search(&scan)) != NULL)
		draws->was_lent &= OidIsValid(seq) && draws->seq != seq;
}
