/*-------------------------------------------------------------------------
 *
 * loan.h
 *	  Ids that are lent from a spare range, while a sequence cannot roll over to it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_IDS_LOAN_H
#define RC_IDS_LOAN_H

#include "port/atomics.h"

typedef enum RcLoanOutcome
{
	RC_LOAN_TAKEN,
	RC_LOAN_AWAITED, /* the coordinator has been asked for more */
	RC_LOAN_DRY,	 /* it has none */
	RC_LOAN_CLOSED,
} RcLoanOutcome;

/* Rises whenever a loan is opened or closed. */
extern pg_atomic_uint32 *rc_loan_changes;

extern Size rc_loans_size(void);
extern void rc_loans_attach(void);

/* "high" is the end of the range that the loan follows. */
extern void rc_loan_open(Oid seq, int64 high);
extern void rc_loan_close(Oid seq);
extern RcLoanOutcome rc_loan_take(Oid seq, int64 *id);
extern bool rc_loan_is_empty(Oid seq, int64 high);
extern void rc_loan_supply(Oid seq, int64 high, int64 first, int64 count, int64 step);

#endif /* RC_IDS_LOAN_H */
