/*-------------------------------------------------------------------------
 *
 * retry.h
 *	  How long to wait after a failure.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_BASE_RETRY_H
#define RC_BASE_RETRY_H

#define RC_FIRST_RETRY_MS 50

/* The wait doubles with each failure in a row, up to the limit. */
static inline int
rc_retry_delay(int failures, int limit_ms)
{
	int64 delay = (int64) RC_FIRST_RETRY_MS << Min(Max(failures - 1, 0), 30);

	return (int) Min(delay, limit_ms);
}

#endif /* RC_BASE_RETRY_H */
