-- Whether a server's limits leave room for the fleet's streams.

CREATE FUNCTION repcoord.origins_setting() RETURNS text STABLE LANGUAGE sql AS $$
	SELECT CASE WHEN current_setting('max_active_replication_origins', true) IS NULL THEN 'max_replication_slots' ELSE 'max_active_replication_origins' END
$$;

-- What lasts and cannot do without: errands, parallel work and the application's sessions come on top.  Whatever the
-- number of its workers, a hub needs a dispatcher and its slot, the pool, an apply worker, and a sender with a slot for a copy.
CREATE FUNCTION repcoord.needed_room() RETURNS TABLE (setting text, needed bigint) LANGUAGE sql AS $$
	WITH own (name) AS (SELECT slot_name FROM repcoord.node WHERE role = 'hub' AND NOT is_local),
	others AS (
		SELECT * FROM pg_replication_slots WHERE NOT temporary AND slot_name::text NOT IN (SELECT name FROM own WHERE name IS NOT NULL
			UNION ALL SELECT local_slot FROM repcoord.cleanup WHERE local_slot IS NOT NULL
			UNION ALL SELECT repcoord.outbox_slot())),
	streams (outgoing, incoming, workers) AS (SELECT (SELECT count(*) FROM own), count(*), (SELECT count(*) FROM repcoord.worker) FROM repcoord.subscription)
	SELECT setting, max(needed) FROM streams, CAST(workers > 0 AS int) hubs, LATERAL (VALUES
		('max_wal_senders', outgoing + hubs + (SELECT count(*) FROM others JOIN pg_stat_get_wal_senders() ON pid = active_pid)),
		('max_replication_slots', outgoing + 2 * hubs + (SELECT count(*) FROM others)),
		(repcoord.origins_setting(), incoming + (SELECT count(*) FROM pg_replication_origin_status
				WHERE external_id NOT IN (SELECT repcoord.origin_name(id) FROM (SELECT id FROM repcoord.subscription UNION ALL SELECT id FROM repcoord.cleanup) ids))),
		('repcoord.max_subscriptions', incoming),
		('max_connections', workers + hubs * (5 + current_setting('superuser_reserved_connections')::int)),
		('max_worker_processes', incoming - workers + 1 + hubs * (2 + least(workers, repcoord.pool_size())) + (SELECT count(*) FROM pg_stat_activity
			WHERE backend_type IN ('repcoord launcher', 'logical replication launcher', 'repcoord mirror')
				OR backend_type ~ '^repcoord (coordinator|apply|dispatcher|pool)$' AND datname <> current_database()))) needs (setting, needed)
	GROUP BY setting
$$;

-- The values that it advises have room for a few more workers, and for what comes on top.
CREATE FUNCTION repcoord.require_room() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	lack record;
BEGIN
	SELECT string_agg(format('%s is %s, and %s are needed', setting, current_setting(setting), needed), '; ' ORDER BY setting) AS limits,
		string_agg(format('%s = %s', setting, needed + 10), E'\n' ORDER BY setting) AS lines
	INTO lack FROM repcoord.needed_room() WHERE needed > current_setting(setting)::int;
	IF lack.limits IS NOT NULL THEN
		RAISE configuration_limit_exceeded USING
			MESSAGE = format('the server of node "%s" has no room for the worker''s streams: %s', (SELECT name FROM repcoord.local_node), lack.limits),
			HINT = E'Put these lines in its postgresql.conf and in those of its standbys, and restart them:\n' || lack.lines;
	END IF;
END
$$;
