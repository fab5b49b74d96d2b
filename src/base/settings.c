/*-------------------------------------------------------------------------
 *
 * settings.c
 *	  The repcoord.* settings.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <limits.h>

#include "utils/guc.h"

#include "base/settings.h"

int rc_max_subscriptions = 1024;
int rc_max_conflict_counters = 4096;
int rc_max_retry_interval = 5000;
int rc_connect_timeout = 10000;
int rc_lock_timeout = 60000;
int rc_max_parked_rows = 100000;
int rc_max_clock_skew = 5000;
int rc_purge_interval = 60000;
int rc_verify_interval = 24 * 60 * 60 * 1000;
int rc_max_parallel_apply_workers = 2;
int rc_max_copy_workers = 4;
int rc_apply_pool_size = 0;
int rc_report_interval = 120000;
int rc_min_copy_range_size = 256 * 1024;
int rc_live_view_max_lag = 60000;
bool rc_compression = true;
bool rc_decode_bursts = true;
bool rc_failover_slots = true;
bool rc_replicate_ddl = true;

/* Read only from SQL. */
static int conflict_retention = 30 * 24 * 60 * 60;
static int max_lag = 60000;
static int max_retained_wal = 10 * 1024;
static int max_outbox_size = 1024 * 1024;

static void
define_int(const char *name, const char *description, int *variable, int min, int max,
		   GucContext context, int flags)
{
	DefineCustomIntVariable(name, description, NULL, variable, *variable, min, max,
							context, flags, NULL, NULL, NULL);
}

/* Define the settings, and reserve their prefix. */
void
rc_settings_init(void)
{
	define_int("repcoord.max_subscriptions",
			   "Sets the most subscriptions in all databases of this server.",
			   &rc_max_subscriptions, 1, 65536, PGC_POSTMASTER, 0);
	define_int("repcoord.max_conflict_counters",
			   "Sets the most conflict counters that name a table.",
			   &rc_max_conflict_counters, 1, 1000000, PGC_POSTMASTER, 0);
	define_int("repcoord.max_retry_interval",
			   "Sets the longest wait before a failed stream or copy is tried again.",
			   &rc_max_retry_interval, 10, INT_MAX / 2, PGC_SIGHUP, GUC_UNIT_MS);
	define_int("repcoord.connect_timeout",
			   "Sets the longest wait for a connection to another node.",
			   &rc_connect_timeout, 100, INT_MAX / 2, PGC_SUSET, GUC_UNIT_MS);
	define_int("repcoord.lock_timeout",
			   "Sets the longest that a stream waits for a lock before it reports and retries.",
			   &rc_lock_timeout, 0, INT_MAX, PGC_SIGHUP, GUC_UNIT_MS);
	define_int("repcoord.max_parked_rows",
			   "Sets the most parked changes that a subscription may have before it stops.",
			   &rc_max_parked_rows, 0, INT_MAX, PGC_SIGHUP, 0);
	define_int("repcoord.max_clock_skew",
			   "Sets how far ahead a peer's clock may be before its stream reports it.",
			   &rc_max_clock_skew, 0, INT_MAX / 2, PGC_SIGHUP, GUC_UNIT_MS);
	define_int("repcoord.conflict_retention", "Sets how long settled conflicts are kept.",
			   &conflict_retention, 0, INT_MAX, PGC_SIGHUP, GUC_UNIT_S);
	define_int("repcoord.max_lag", "Sets the lag above which repcoord.health() reports a stream.",
			   &max_lag, 0, INT_MAX, PGC_USERSET, GUC_UNIT_MS);
	define_int("repcoord.max_retained_wal", "Sets the WAL that a slot may retain before repcoord.health() reports it.",
			   &max_retained_wal, 0, INT_MAX, PGC_USERSET, GUC_UNIT_MB);
	define_int("repcoord.max_outbox_size", "Sets the most that a hub's outbox keeps for a worker that is away.",
			   &max_outbox_size, 64, INT_MAX, PGC_SIGHUP, GUC_UNIT_KB);
	define_int("repcoord.apply_pool_size", "Sets the processes that apply a hub's streams from its workers, or 0 to go by max_worker_processes.",
			   &rc_apply_pool_size, 0, RC_MAX_POOL_SIZE, PGC_SIGHUP, 0);
	define_int("repcoord.report_interval", "Sets how often a large fleet's workers are examined while someone watches it.",
			   &rc_report_interval, 100, INT_MAX / 8, PGC_SIGHUP, GUC_UNIT_MS);
	define_int("repcoord.purge_interval",
			   "Sets the time between purges of old conflicts and row versions.",
			   &rc_purge_interval, 10, INT_MAX / 2, PGC_SIGHUP, GUC_UNIT_MS);
	define_int("repcoord.verify_interval",
			   "Sets the time between comparisons of each table with its source, or 0 for none.",
			   &rc_verify_interval, 0, INT_MAX, PGC_SIGHUP, GUC_UNIT_MS);
	define_int("repcoord.max_parallel_apply_workers",
			   "Sets the most large transactions that a subscription applies before they commit.",
			   &rc_max_parallel_apply_workers, 0, 64, PGC_SIGHUP, 0);
	define_int("repcoord.max_copy_workers", "Sets the most processes that copy for one subscription.",
			   &rc_max_copy_workers, 1, RC_MAX_COPY_WORKERS, PGC_SIGHUP, 0);
	define_int("repcoord.min_copy_range_size", "Sets the least of a table that gets a copy worker of its own.",
			   &rc_min_copy_range_size, 64, INT_MAX, PGC_SIGHUP, GUC_UNIT_KB);
	define_int("repcoord.live_view_max_lag", "Sets how stale a live view may be without a warning, or -1 to read even a stopped mirror's.",
			   &rc_live_view_max_lag, -1, INT_MAX, PGC_USERSET, GUC_UNIT_MS);
	DefineCustomBoolVariable("repcoord.compression",
							 "Asks sources to compress what they send.", NULL,
							 &rc_compression, true, PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable("repcoord.decode_bursts",
							 "Lets a sender that is behind decode many WAL records at a turn.", NULL,
							 &rc_decode_bursts, true, PGC_SIGHUP, 0, NULL, NULL, NULL);

	DefineCustomBoolVariable("repcoord.failover_slots",
							 "Asks sources to have their standbys keep this server's slots.", NULL,
							 &rc_failover_slots, true, PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable("repcoord.replicate_ddl", "Has subscribers follow this session's DDL.", NULL,
							 &rc_replicate_ddl, true, PGC_USERSET, 0, NULL, NULL, NULL);

	MarkGUCPrefixReserved("repcoord");
}
