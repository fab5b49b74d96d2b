-- What only a stream's source and its standbys can tell.

-- The standby that a failover slot's sender waits for, and since when, if that will not pass at once.
CREATE FUNCTION repcoord.awaited_standby(OUT name text, OUT problem text, OUT since timestamptz) LANGUAGE sql AS $$
	SELECT name, CASE WHEN s.slot_name IS NULL OR s.slot_type <> 'physical' THEN 'does not exist'
			WHEN s.wal_status = 'lost' THEN 'has been invalidated'
			WHEN NOT s.active THEN 'has had no standby connected' ELSE 'has had no word from its standby' END,
		CASE WHEN s.active THEN r.reply_time ELSE coalesce((to_jsonb(s)->>'inactive_since')::timestamptz, pg_conf_load_time()) END
	FROM regexp_split_to_table(current_setting('synchronized_standby_slots', true), ',') listed, lower(btrim(listed, ' "')) name
	LEFT JOIN pg_replication_slots s ON s.slot_name = name
	LEFT JOIN pg_stat_replication r ON r.pid = s.active_pid
	WHERE name <> '' AND NOT pg_is_in_recovery() AND (s.active IS NOT TRUE OR s.slot_type <> 'physical'
		OR s.restart_lsn < repcoord.wal_end() AND r.reply_time < clock_timestamp() - interval '15s')
	LIMIT 1
$$;

-- The same for any sender.  It goes by the last of as many standbys as the setting asks for.
CREATE FUNCTION repcoord.awaited_synchronous_standby() RETURNS jsonb LANGUAGE sql AS $$
	SELECT jsonb_build_object('name', names, 'is_synchronous', true, 'since', reply_time,
		'problem', CASE WHEN pid IS NULL THEN 'is not connected' ELSE 'has been silent' END)
	FROM current_setting('synchronous_standby_names') names LEFT JOIN LATERAL (
		SELECT pid, flush_lsn, reply_time FROM pg_stat_replication WHERE sync_state IN ('sync', 'quorum') ORDER BY flush_lsn DESC
		OFFSET coalesce(substring(lower(names) FROM '^\s*(?:first|any)?\s*(\d+)\s*\(')::int, 1) - 1 LIMIT 1) last ON true
	WHERE NOT pg_is_in_recovery() AND (pid IS NULL OR flush_lsn < repcoord.wal_end() AND reply_time < clock_timestamp() - interval '15s')
$$;

-- What only a stream's source, or a standby of it, knows.  A worker's slot is the dispatcher's, for as long as the
-- outbox keeps its changes.
CREATE FUNCTION repcoord.slot_state(slot text) RETURNS jsonb SECURITY DEFINER LANGUAGE plpgsql AS $$
DECLARE
	reader repcoord.outbox_reader := (SELECT r FROM repcoord.outbox_reader r WHERE slot_name = slot AND lost IS NULL);
	found_slot jsonb := (SELECT to_jsonb(s) FROM pg_replication_slots s WHERE slot_name = CASE WHEN reader.node_id IS NULL THEN slot ELSE repcoord.outbox_slot() END);
BEGIN
	PERFORM repcoord.require_peer() WHERE NOT pg_has_role(session_user, 'pg_monitor', 'MEMBER');
	RETURN jsonb_build_object('wal_end', greatest(repcoord.wal_end(), CASE WHEN pg_is_in_recovery() THEN pg_last_wal_receive_lsn() END),
		'clock', repcoord.clock(), 'last_commit', (pg_last_committed_xact()).timestamp, 'slot', found_slot,
		'standby', coalesce(
			CASE WHEN (found_slot->'failover')::boolean AND current_setting('synchronized_standby_slots', true) <> ''
				THEN (SELECT to_jsonb(a) FROM repcoord.awaited_standby() a WHERE a.name IS NOT NULL) END,
			CASE WHEN current_setting('synchronous_standby_names') <> '' AND (reader.node_id IS NOT NULL
					OR EXISTS (SELECT FROM pg_stat_replication WHERE pid = (found_slot->>'active_pid')::int AND sync_priority = 0))
				THEN repcoord.awaited_synchronous_standby() END),
		'place', to_jsonb(repcoord.reader_place(reader.node_id)));
END
$$;

-- Why the stream would not go on if a standby in its source's DSN were promoted now, or null.
CREATE FUNCTION repcoord.failover_obstacle(dsn text, source text, state jsonb, applied pg_lsn) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
	standby jsonb;
	obstacle text := CASE
		WHEN state IS NULL THEN 'the source does not answer'
		WHEN state->>'slot' IS NULL OR state #>> '{slot,wal_status}' = 'lost' THEN 'the source has no valid slot'
		WHEN NOT state->'slot' ? 'failover' THEN 'slots survive a failover only from PostgreSQL 17 on'
		WHEN NOT (state #> '{slot,failover}')::boolean THEN 'the slot is not a failover slot: set repcoord.failover_slots on the '
			|| CASE WHEN state->>'place' IS NULL THEN 'target' ELSE 'hub' END
		WHEN repcoord.host_count(dsn) < 2 THEN 'the DSN names no standby: list one with repcoord.set_dsn()' END;
	answers int := 0;
BEGIN
	FOR host IN 1..CASE WHEN obstacle IS NULL THEN repcoord.host_count(dsn) ELSE 0 END LOOP
		standby := (repcoord.try_remote(dsn, source,
			format('SELECT repcoord.slot_state(%L)', state #>> '{slot,slot_name}'), host)).value;
		CONTINUE WHEN standby IS NULL;
		answers := answers + 1;
		obstacle := coalesce(obstacle, format('the standby that is host %s of the DSN ', host) || CASE
			WHEN standby->>'slot' IS NULL
				THEN 'lacks the slot: set sync_replication_slots, hot_standby_feedback, primary_slot_name and a dbname in primary_conninfo there'
			WHEN NOT (standby #> '{slot,synced}')::boolean THEN 'has a slot of its own by that name: drop it there'
			WHEN (standby #> '{slot,temporary}')::boolean
				THEN 'has only a temporary copy of the slot, until the slot has passed the standby''s oldest WAL'
			WHEN standby #>> '{slot,invalidation_reason}' IS NOT NULL THEN 'has an invalidated copy of the slot'
			WHEN (standby->>'wal_end')::pg_lsn < applied
				THEN 'is behind the target: name its slot in synchronized_standby_slots' END);
	END LOOP;
	RETURN coalesce(obstacle, CASE WHEN answers = 0 THEN 'no standby in the DSN answers' END);
END
$$;
