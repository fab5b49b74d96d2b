/*-------------------------------------------------------------------------
 *
 * rollover.h
 *	  When a node should move on to its spare range. These are pure functions.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_IDS_ROLLOVER_H
#define RC_IDS_ROLLOVER_H

typedef struct RcRangeUse
{
	double size; /* ids in the current range */
	double remaining;
	double spare; /* ids in the spare range, or 0 */
	double rate;  /* ids a second, lately */
} RcRangeUse;

/*
 * The ids that are left for the transactions under way when a rollover begins. They
 * are wasted, so they are few, unless the rate leaves too little time.
 */
static inline double
rc_range_headroom(const RcRangeUse *use)
{
	return Min(Max(0.15 * use->size, 0.15 * use->rate), 0.5 * use->size);
}

/* A rollover never leaves a node with fewer ids in hand, so a reservation holds. */
static inline bool
rc_range_should_roll(const RcRangeUse *use)
{
	return use->remaining <= rc_range_headroom(use) && use->spare > use->remaining;
}

/* Look again before a sudden burst could use up what is left. */
static inline int
rc_range_poll_ms(const RcRangeUse *use)
{
	double burst = Max(4 * use->rate, 20000);
	double margin = use->remaining - rc_range_headroom(use) / 2;

	return (int) Min(Max(1000 * margin / burst, 5), 1000);
}

#endif /* RC_IDS_ROLLOVER_H */
