/*-------------------------------------------------------------------------
 *
 * settings.h
 *	  The repcoord.* settings.
 *
 *-------------------------------------------------------------------------
 */
#ifndef RC_BASE_SETTINGS_H
#define RC_BASE_SETTINGS_H

#define RC_MAX_POOL_SIZE	64
#define RC_MAX_COPY_WORKERS 16

extern int rc_max_subscriptions;
extern int rc_max_conflict_counters;
extern int rc_max_retry_interval;
extern int rc_connect_timeout;
extern int rc_lock_timeout;
extern int rc_max_parked_rows;
extern int rc_max_clock_skew;
extern int rc_purge_interval;
extern int rc_verify_interval;
extern int rc_max_parallel_apply_workers;
extern int rc_max_copy_workers;
extern int rc_apply_pool_size;
extern int rc_report_interval;
extern int rc_min_copy_range_size;
extern int rc_live_view_max_lag;
extern bool rc_compression;
extern bool rc_decode_bursts;
extern bool rc_failover_slots;
extern bool rc_replicate_ddl;

extern void rc_settings_init(void);

#endif /* RC_BASE_SETTINGS_H */
