/*-------------------------------------------------------------------------
 *
 * loan.c
 *	  Ids that are lent from a spare range, while a sequence cannot roll over to it.
 *
 * A rollover waits for every transaction that has used the sequence.  Meanwhile sessions draw
 * from a block of the spare, here in shared memory.  The coordinator has put the block on
 * record first, and the rollover starts above it, so a crash only wastes it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/shmem.h"
#include "storage/spin.h"

#include "base/registry.h"
#include "ids/loan.h"

/* One more takes the place of the oldest, which is opened again if it is still needed. */
#define MAX_LOANS 128

typedef struct Loan
{
	Oid dboid;
	Oid seq;
	int64 high;
	int64 next;
	int64 left;
	int64 step;
	bool is_dry;
} Loan;

typedef struct Loans
{
	pg_atomic_uint32 changes;
	char padding[PG_CACHE_LINE_SIZE]; /* every nextval() reads that */
	slock_t lock;
	int used;
	int oldest;
	Loan loans[MAX_LOANS];
} Loans;

pg_atomic_uint32 *rc_loan_changes;
static Loans *shared;

/* The shared memory that this file needs. */
Size
rc_loans_size(void)
{
	return sizeof(Loans);
}

/* Find or make that memory. */
void
rc_loans_attach(void)
{
	bool found;

	shared = ShmemInitStruct("repcoord loans", sizeof(Loans), &found);
	rc_loan_changes = &shared->changes;
	if (found)
		return;
	memset(shared, 0, sizeof(Loans));
	pg_atomic_init_u32(&shared->changes, 1);
	SpinLockInit(&shared->lock);
}

static Loan *
find(Oid dboid, Oid seq)
{
	for (int i = 0; i < shared->used; i++)
	{
		if (shared->loans[i].seq == seq && shared->loans[i].dboid == dboid)
			return &shared->loans[i];
	}
	return NULL;
}

/* Have every session borrow from now on. The caller's lock keeps the sequence in its range. */
void
rc_loan_open(Oid seq, int64 high)
{
	Loan *loan;
	bool is_new;

	SpinLockAcquire(&shared->lock);
	loan = find(MyDatabaseId, seq);
	is_new = loan == NULL || loan->high != high;
	if (loan == NULL)
		loan = find(InvalidOid, InvalidOid);
	if (loan == NULL && shared->used == MAX_LOANS)
		shared->oldest = (shared->oldest + 1) % MAX_LOANS;
	if (loan == NULL)
		loan = &shared->loans[shared->used < MAX_LOANS ? shared->used++ : shared->oldest];
	if (is_new)
		*loan = (Loan){MyDatabaseId, seq, high};
	SpinLockRelease(&shared->lock);
	if (is_new)
		pg_atomic_fetch_add_u32(&shared->changes, 1);
}

/* Have every session look at the sequence again. The caller's lock keeps them waiting until it commits. */
void
rc_loan_close(Oid seq)
{
	Loan *loan;

	if (shared == NULL)
		return;
	SpinLockAcquire(&shared->lock);
	loan = find(MyDatabaseId, seq);
	if (loan != NULL)
		*loan = (Loan){0};
	SpinLockRelease(&shared->lock);
	pg_atomic_fetch_add_u32(&shared->changes, 1);
}

static void
wake_coordinator(void)
{
	const RcDatabase *database;

	LWLockAcquire(rc_registry_lock, LW_SHARED);
	database = rc_database_find(MyDatabaseId, false);
	if (database != NULL && database->latch != NULL)
		SetLatch(database->latch);
	LWLockRelease(rc_registry_lock);
}

/* Draw an id, if there is one. */
RcLoanOutcome
rc_loan_take(Oid seq, int64 *id)
{
	RcLoanOutcome outcome = RC_LOAN_CLOSED;
	Loan *loan;

	SpinLockAcquire(&shared->lock);
	loan = find(MyDatabaseId, seq);
	if (loan != NULL)
		outcome = loan->left > 0 ? RC_LOAN_TAKEN : loan->is_dry ? RC_LOAN_DRY
																: RC_LOAN_AWAITED;
	if (loan != NULL && loan->left > 0)
	{
		*id = loan->next;
		loan->next += --loan->left > 0 ? loan->step : 0;
	}
	SpinLockRelease(&shared->lock);
	if (outcome == RC_LOAN_AWAITED)
		wake_coordinator();
	return outcome;
}

/* Is there a loan, with no ids? */
bool
rc_loan_is_empty(Oid seq, int64 high)
{
	const Loan *loan;
	bool is_empty;

	SpinLockAcquire(&shared->lock);
	loan = find(MyDatabaseId, seq);
	is_empty = loan != NULL && loan->high == high && loan->left == 0;
	SpinLockRelease(&shared->lock);
	return is_empty;
}

/* Give an empty loan ids or, with a count of 0, say that there are none to be had. */
void
rc_loan_supply(Oid seq, int64 high, int64 first, int64 count, int64 step)
{
	Loan *loan;

	SpinLockAcquire(&shared->lock);
	loan = find(MyDatabaseId, seq);
	if (loan != NULL && loan->high == high && loan->left == 0)
		*loan = (Loan){MyDatabaseId, seq, high, first, count, step, count == 0};
	SpinLockRelease(&shared->lock);
}
