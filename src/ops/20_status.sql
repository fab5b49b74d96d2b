-- The views that say how things stand.
--
-- pg_monitor may read these, so each is a view of a security definer.

-- On a worker, for its hub.
CREATE FUNCTION repcoord.report_stream(subscription uuid) RETURNS jsonb SECURITY DEFINER LANGUAGE sql AS $$
	SELECT to_jsonb(s) || jsonb_build_object('reason', repcoord.redact(reason), 'last_error', repcoord.redact(last_error))
	FROM repcoord.local_streams s WHERE id = $1
$$;

-- A worker's stream from its hub, as a row of local_streams, for the hub to show.
-- "known_error" spares a second wait for a worker that has just failed to answer.
CREATE FUNCTION repcoord.worker_stream(worker text, known_error text = NULL) RETURNS jsonb LANGUAGE sql AS $$
	SELECT coalesce(answer.value::jsonb, jsonb_build_object(
		'subscription', l.name || '_to_' || w.name, 'source', l.name, 'target', w.name,
		'slot_name', repcoord.slot_name(w.worker_subscription), 'last_error', answer.error,
		'state', CASE WHEN NOT l.is_active THEN 'stopped' WHEN is_pending THEN 'starting'
			WHEN answer.error IS NULL THEN 'stopped' ELSE 'retrying' END,
		'reason', CASE WHEN NOT l.is_active THEN (repcoord.hindrance()).problem
			WHEN is_pending THEN 'setting up the worker'
			ELSE coalesce(answer.error, 'the worker has left the fleet: remove it on the hub') END))
	FROM repcoord.worker w
	CROSS JOIN repcoord.local_node l
	LEFT JOIN repcoord.connection c ON c.id = w.subscription
	CROSS JOIN LATERAL (SELECT w.pushed_version < greatest(w.rejoin_version, 1)) p (is_pending)
	CROSS JOIN repcoord.try_remote(CASE WHEN l.is_active AND NOT is_pending AND known_error IS NULL THEN c.dsn END, w.name,
		format('SELECT repcoord.report_stream(%L)', w.worker_subscription)) asked
	CROSS JOIN LATERAL (SELECT asked.value, coalesce(known_error, asked.error)) answer (value, error)
	WHERE w.name = worker
$$;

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

-- What only a stream's source, or a standby of it, knows.
CREATE FUNCTION repcoord.slot_state(slot text) RETURNS jsonb SECURITY DEFINER LANGUAGE sql AS $$
	SELECT repcoord.require_peer() WHERE NOT pg_has_role(session_user, 'pg_monitor', 'MEMBER');
	SELECT jsonb_build_object('wal_end', greatest(repcoord.wal_end(), CASE WHEN pg_is_in_recovery() THEN pg_last_wal_receive_lsn() END),
		'clock', repcoord.clock(), 'last_commit', (pg_last_committed_xact()).timestamp,
		'slot', to_jsonb(s), 'standby', (SELECT to_jsonb(a) FROM repcoord.awaited_standby() a
			WHERE a.name IS NOT NULL AND (to_jsonb(s)->'failover')::boolean))
	FROM (SELECT) one LEFT JOIN pg_replication_slots s ON slot_name = slot;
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
		WHEN NOT (state #> '{slot,failover}')::boolean THEN 'the slot is not a failover slot: set repcoord.failover_slots on the target'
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

-- How long the oldest commit that is still to come has waited, as far as can be told.
CREATE FUNCTION repcoord.stream_lag(s repcoord.local_streams, source jsonb) RETURNS interval LANGUAGE sql AS $$
	SELECT greatest(interval '0', coalesce((source->>'clock')::timestamptz, clock_timestamp()) - since)
	FROM (SELECT (source->>'last_commit')::timestamptz, (source #>> '{standby,since}')::timestamptz) o (last_commit, waiting),
	LATERAL (SELECT CASE
		WHEN s.applied_lsn >= (source->>'wal_end')::pg_lsn OR last_commit < s.applied_time THEN 'infinity'
		WHEN waiting IS NOT NULL THEN greatest(s.applied_time, waiting)
		WHEN s.caught_up THEN coalesce(last_commit, 'infinity')
		ELSE s.applied_time END) a (oldest),
	LATERAL (SELECT least(oldest, coalesce((source->>'clock')::timestamptz, clock_timestamp()))) b (since)
	WHERE oldest IS NOT NULL
$$;

-- Every stream that this node answers for, with its source's view.  "skew" is the least by which
-- the source's clock must differ from ours.
CREATE FUNCTION repcoord.streams() RETURNS TABLE (s repcoord.local_streams, source jsonb, dsn text, skew interval)
LANGUAGE plpgsql AS $$
DECLARE
	answer record;
	asked_at timestamptz;
	unreachable jsonb := '{}';
	worker text;
BEGIN
	FOR answer IN SELECT l AS stream, CASE WHEN n.is_active THEN c.dsn END AS dsn
			FROM repcoord.local_streams l LEFT JOIN repcoord.connection c USING (id), repcoord.local_node n ORDER BY l.subscription LOOP
		s := answer.stream;
		dsn := answer.dsn;
		asked_at := clock_timestamp();
		SELECT * INTO answer FROM repcoord.try_remote(CASE WHEN NOT unreachable ? s.source THEN dsn END, s.source,
			format('SELECT repcoord.slot_state(%L)', s.slot_name));
		source := answer.value;
		skew := greatest((source->>'clock')::timestamptz - clock_timestamp(), asked_at - (source->>'clock')::timestamptz);
		IF answer.error LIKE '[08%' THEN
			unreachable := unreachable || jsonb_build_object(s.source, answer.error);
		END IF;
		RETURN NEXT;
	END LOOP;

	skew := NULL;
	SELECT c.dsn INTO dsn FROM repcoord.local_node l JOIN repcoord.connection c ON c.id = l.uuid;
	FOR worker IN SELECT name FROM repcoord.worker ORDER BY name LOOP
		s := jsonb_populate_record(NULL::repcoord.local_streams, repcoord.worker_stream(worker, unreachable->>worker));
		source := repcoord.slot_state(s.slot_name);
		RETURN NEXT;
	END LOOP;
END
$$;

CREATE TYPE repcoord.stream_row AS (subscription text, source text, target text, state text, reason text,
	lag_bytes bigint, lag interval, applied_lsn pg_lsn, retained_wal bigint, parked bigint, last_error text,
	failover_ready boolean, failover_reason text);

CREATE FUNCTION repcoord.describe_standby(standby jsonb) RETURNS text STABLE LANGUAGE sql AS $$
	SELECT format('waiting for standby slot "%s" in synchronized_standby_slots, which %s since %s',
		standby->>'name', standby->>'problem', date_trunc('second', (standby->>'since')::timestamptz))
	WHERE standby->>'name' IS NOT NULL
$$;

-- An obstacle to failover is a "reason" only where the DSN shows that failover is meant.
CREATE FUNCTION repcoord.stream_row(s repcoord.local_streams, source jsonb, dsn text) RETURNS repcoord.stream_row
LANGUAGE sql AS $$
	SELECT s.subscription, s.source, s.target,
		CASE WHEN held THEN 'retrying' ELSE s.state END,
		repcoord.redact(CASE WHEN held THEN repcoord.describe_standby(source->'standby') ELSE coalesce(s.reason,
			CASE WHEN s.state = 'streaming' AND repcoord.host_count(dsn) > 1 THEN 'not ready for failover: ' || obstacle END) END),
		greatest(wal_end - s.applied_lsn, 0 * (wal_end - s.applied_lsn))::bigint, repcoord.stream_lag(s, source),
		s.applied_lsn, (wal_end - (source #>> '{slot,restart_lsn}')::pg_lsn)::bigint, s.parked,
		repcoord.redact(s.last_error), obstacle IS NULL, obstacle
	FROM repcoord.failover_obstacle(dsn, s.source, source, s.applied_lsn) obstacle,
		LATERAL (SELECT (source->>'wal_end')::pg_lsn,
			s.state IN ('starting', 'copying', 'streaming') AND source->>'standby' IS NOT NULL) o (wal_end, held)
$$;

-- Silent hosts are then waited for once, all together.
CREATE FUNCTION repcoord.survey_peers() RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.survey(ARRAY(SELECT DISTINCT dsn FROM repcoord.connection, repcoord.local_node l
		WHERE l.is_active AND (id IN (SELECT id FROM repcoord.subscription) OR id = l.uuid AND l.role = 'hub')))
$$;

CREATE FUNCTION repcoord.stream_rows() RETURNS SETOF repcoord.stream_row SECURITY DEFINER LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.survey_peers();
	RETURN QUERY SELECT r.* FROM repcoord.streams() x, repcoord.stream_row(x.s, x.source, x.dsn) r;
	PERFORM repcoord.survey('{}');
END
$$;

CREATE VIEW repcoord.status AS
	SELECT r.*, (counts->>r.subscription)::bigint AS tenants FROM repcoord.stream_rows() r, repcoord.tenants_by_stream() counts;
COMMENT ON VIEW repcoord.status IS 'the state and lag of each stream';
