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
 * each further update of a hot row walks a longer chain. Inserts alone may be more if their index
 * entries are postponed, as each page then gets more of them at a time.
 */
static inline bool
rc_group_is_full(const RcGroupSize *size, bool has_postponed)
{
	int factor = has_postponed && size->rewrites == 0 ? 10 : 1;

	return size->rows >= factor * 10000 || size->rewrites >= 600 || size->transactions >= factor * 2000;
}

#endif /* RC_APPLY_GROUPING_H */
