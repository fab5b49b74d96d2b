/*-------------------------------------------------------------------------
 *
 * grouping.h
 *	  When source transactions may share a local commit.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_APPLY_GROUPING_H
#define RC_APPLY_GROUPING_H

/* What the open local transaction holds. */
typedef struct RcGroupSize
{
	int64 rows;
	int64 rewrites; /* updates and deletes among the rows */
	int transactions;
} RcGroupSize;

/*
 * Must the group commit now? It stays short, because it holds row locks and delays visibility.
 * Updates have the lower limit: versions that an open transaction made cannot be pruned, so
 * each further update of a hot row walks a longer chain.
 */
static inline bool
rc_group_is_full(const RcGroupSize *size)
{
	return size->rows >= 10000 || size->rewrites >= 600 || size->transactions >= 2000;
}

#endif /* RC_APPLY_GROUPING_H */
