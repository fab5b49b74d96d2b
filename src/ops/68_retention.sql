-- Slots that are about to fill the disk, or to be invalidated.

-- "free" is the space that is left for WAL.  The server keeps max_wal_size of it with or without a slot.
CREATE FUNCTION repcoord.endangered_slots(free bigint) RETURNS TABLE (slot text, severity text, problem text, fix text) LANGUAGE sql AS $$
	SELECT slot_name::text, danger.* FROM pg_replication_slots s, LATERAL (
		SELECT repcoord.wal_end() - restart_lsn, pg_size_bytes(current_setting('max_slot_wal_keep_size')),
			(SELECT nullif(setting, '0')::int * interval '1 s' FROM pg_settings WHERE name = 'idle_replication_slot_timeout'),
			(to_jsonb(s)->>'inactive_since')::timestamptz) o (retained, keep, patience, idle_since), LATERAL (
		SELECT severity, problem, fix FROM (VALUES
			(1, wal_status = 'lost', 'error', 'the slot has been invalidated' || CASE to_jsonb(s)->>'invalidation_reason'
					WHEN 'idle_timeout' THEN ', as it was idle for idle_replication_slot_timeout' ELSE '' END,
				CASE WHEN slot_name IN (TABLE repcoord.held_by_mirrors) THEN 'Call repcoord.rejoin_mirrors().'
					ELSE 'Call repcoord.rejoin() on its subscriber, or drop the slot.' END),
			(2, retained > greatest(free / 4, pg_size_bytes(current_setting('max_wal_size'))) AND keep NOT BETWEEN 0 AND retained + free / 2,
				CASE WHEN retained > free THEN 'error' ELSE 'warning' END,
				format('the slot retains %s of WAL, and its disk has %s free', pg_size_pretty(retained), pg_size_pretty(free)),
				'Get its stream or mirror going, or end that. To have the slot given up before the disk is full, set max_slot_wal_keep_size.'),
			(3, wal_status = 'unreserved' OR keep >= 0 AND retained > 0.75 * keep, CASE WHEN safe_wal_size > 0 THEN 'warning' ELSE 'error' END,
				format('the slot retains %s of WAL, and max_slot_wal_keep_size is %s', pg_size_pretty(retained), current_setting('max_slot_wal_keep_size')),
				'Get its stream or mirror going, or raise max_slot_wal_keep_size.'),
			(4, NOT active AND clock_timestamp() > idle_since + patience / 2, 'warning',
				format('the slot is idle, and idle_replication_slot_timeout invalidates it from %s on', date_trunc('second', idle_since + patience)),
				'Get its stream or mirror going, or raise idle_replication_slot_timeout.'),
			(5, retained > pg_size_bytes(current_setting('repcoord.max_retained_wal')), 'warning',
				format('the slot retains %s of WAL', pg_size_pretty(retained)),
				'Get its stream or mirror going, or end that. If the disk has room, raise repcoord.max_retained_wal.')) dangers (rank, applies, severity, problem, fix)
		WHERE applies ORDER BY severity, rank LIMIT 1) danger
	WHERE database = current_database() AND plugin = 'repcoord' AND NOT temporary
$$;
