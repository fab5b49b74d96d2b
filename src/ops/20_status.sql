-- The views that say how things stand.
--
-- pg_monitor may read these, so each is a view of a security definer.

-- How long the oldest commit that is still to come has waited, as far as can be told.  An old view of the source has no clock.
CREATE FUNCTION repcoord.stream_lag(s repcoord.local_streams, source jsonb) RETURNS interval LANGUAGE plpgsql AS $$
DECLARE
	now timestamptz := coalesce((source->>'clock')::timestamptz, clock_timestamp());
	last_commit timestamptz := source->>'last_commit';
	waiting timestamptz := source #>> '{standby,since}';
	oldest timestamptz := CASE
		WHEN s.applied_lsn >= (source->>'wal_end')::pg_lsn AND source ? 'clock' OR last_commit < s.applied_time THEN now
		WHEN waiting IS NOT NULL THEN greatest(s.applied_time, waiting)
		WHEN s.caught_up THEN coalesce(last_commit, now)
		ELSE s.applied_time END;
BEGIN
	RETURN now - CASE WHEN oldest > now THEN now ELSE oldest END;
END
$$;

-- A worker is not told of commits that bring it nothing.  Once it has all that it was given, it is as far as the dispatcher.
CREATE FUNCTION repcoord.as_dispatched(INOUT s repcoord.local_streams, place jsonb) LANGUAGE plpgsql AS $$
BEGIN
	IF s.state NOT IN ('copying', 'stopped') AND s.applied_lsn >= (place->>'quiet_lsn')::pg_lsn THEN
		s.applied_lsn := greatest(s.applied_lsn, (place->>'dispatched_lsn')::pg_lsn);
		s.applied_time := greatest(s.applied_time, (place->>'dispatched_time')::timestamptz);
		s.caught_up := false;
	ELSIF place->>'pid' IS NOT NULL OR s.state <> 'stopped' AND place->>'applied_time' IS NOT NULL THEN
		s.applied_time := greatest(s.applied_time, (place->>'applied_time')::timestamptz);
		s.caught_up := false;
	END IF;
END
$$;

-- The least by which a source's clock must differ from ours, by the outcome of asking for its slot_state().
CREATE FUNCTION repcoord.clock_skew(outcome jsonb) RETURNS interval STABLE LANGUAGE sql AS $$
	SELECT greatest((outcome #>> '{value,clock}')::timestamptz - (outcome->>'answered_at')::timestamptz,
		(outcome->>'asked_at')::timestamptz - (outcome #>> '{value,clock}')::timestamptz)
$$;

-- A stream with its source's view.  That of a stream from a worker also has the worker's "problems".
CREATE TYPE repcoord.seen_stream AS (s repcoord.local_streams, source jsonb, dsn text, skew interval, problems jsonb);

-- Both streams of each of those workers.  Unless the reports are fresh, what the hub sees for itself goes before them.
CREATE FUNCTION repcoord.reported_streams(reports repcoord.worker_report[], is_fresh boolean) RETURNS SETOF repcoord.seen_stream
LANGUAGE plpgsql AS $$
DECLARE
	hub repcoord.local_node := (SELECT l FROM repcoord.local_node l);
	hub_dsn text := (SELECT dsn FROM repcoord.connection WHERE id = hub.uuid);
	ids uuid[] := ARRAY(SELECT subscription FROM unnest(reports));
	x record;
	source jsonb;
	hub_source jsonb;
	s repcoord.local_streams;
	is_gone boolean;
BEGIN
	FOR x IN SELECT r.*, w, l, c.dsn FROM unnest(reports) r JOIN repcoord.worker w USING (subscription)
			JOIN repcoord.local_streams l ON l.id = r.subscription LEFT JOIN repcoord.connection c USING (id)
			WHERE l.id = ANY (ids) ORDER BY w.name LOOP
		source := x.answers #>> '{source,value}';
		hub_source := repcoord.slot_state(repcoord.slot_name((x.w).worker_subscription));
		s := jsonb_populate_record(NULL::repcoord.local_streams, repcoord.worker_stream(x.w, hub, x.answers->'stream'));
		is_gone := x.answers ? 'source' AND source IS NULL;

		IF NOT is_fresh THEN
			is_gone := CASE WHEN (x.l).state = 'retrying' AND (x.l).reason LIKE '[08%' THEN true ELSE is_gone AND (x.l).state <> 'streaming' END;
			source := CASE WHEN NOT is_gone THEN source - 'clock' - 'last_commit' || jsonb_build_object('obstacle', x.answers->'obstacles'->(x.l).subscription) END;
			hub_source := hub_source || jsonb_build_object('obstacle', coalesce(x.answers->'obstacles'->>s.subscription,
				CASE WHEN x.taken_at IS NULL THEN 'the worker has yet to report' END));
			s := repcoord.as_fed(s, hub_source->'place', CASE WHEN is_gone THEN (x.l).reason END);
		END IF;

		RETURN NEXT (x.l, source, CASE WHEN hub.is_active THEN x.dsn END, repcoord.clock_skew(x.answers->'source'), CASE
			WHEN (x.w).pushed_version = 0 THEN NULL
			WHEN is_gone THEN repcoord.worker_problem('error', 'worker_unreachable', (x.w).name, 'the worker does not answer')
			WHEN NOT is_fresh AND (x.taken_at > clock_timestamp() - 5 * current_setting('repcoord.report_interval')::interval
					AND NOT repcoord.is_contradicted(x.answers, (x.l).state, (x.l).reason, hub_source #>> '{place,pid}' IS NOT NULL)) IS NOT TRUE
				THEN repcoord.worker_problem('warning', 'report_pending', (x.w).name, 'the hub has no current report of the worker') || coalesce(x.problems, '[]')
			ELSE x.problems END);
		RETURN NEXT (repcoord.as_dispatched(s, hub_source->'place'), hub_source, hub_dsn, NULL::interval, NULL::jsonb);
	END LOOP;
END
$$;

CREATE FUNCTION repcoord.worker_problem(severity text, check_name text, worker text, problem text) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_build_array(jsonb_build_object('severity', severity, 'check_name', check_name, 'object', worker, 'problem', problem, 'fix',
		CASE check_name WHEN 'report_pending' THEN 'It is being asked. Call repcoord.health() again soon, or after repcoord.wait_for_sync().'
			ELSE 'Start the worker, or call repcoord.set_dsn() if it has moved.' END))
$$;

-- A worker's stream as it was reported a while ago, brought up to date with its feed.
CREATE FUNCTION repcoord.as_fed(INOUT s repcoord.local_streams, place jsonb, failure text) LANGUAGE plpgsql AS $$
BEGIN
	s.applied_lsn := greatest(s.applied_lsn, (place->>'applied_lsn')::pg_lsn);
	IF place->>'pid' IS NULL AND (s.state = 'streaming' OR failure IS NOT NULL) THEN
		s.state := CASE WHEN failure IS NULL THEN 'starting' ELSE 'retrying' END;
		s.reason := coalesce(failure, 'the worker is not connected');
		s.caught_up := false;
	ELSIF place->>'pid' IS NOT NULL AND s.state <> 'copying' AND s.applied_lsn >= (place->>'quiet_lsn')::pg_lsn THEN
		s.state := 'streaming';
		s.reason := NULL;
	END IF;
END
$$;

-- Every stream that this node answers for.
CREATE FUNCTION repcoord.streams() RETURNS SETOF repcoord.seen_stream LANGUAGE plpgsql AS $$
DECLARE
	is_active boolean := (SELECT is_active FROM repcoord.local_node);
	workers uuid[] := ARRAY(SELECT subscription FROM repcoord.worker);
	others uuid[] := ARRAY(SELECT id FROM repcoord.subscription EXCEPT SELECT unnest(workers));
BEGIN
	RETURN QUERY SELECT repcoord.as_dispatched(l, outcomes #> '{source,value,place}'), (outcomes #>> '{source,value}')::jsonb, CASE WHEN is_active THEN c.dsn END,
		repcoord.clock_skew(outcomes->'source'), NULL::jsonb
	FROM repcoord.local_streams l LEFT JOIN repcoord.connection c USING (id) LEFT JOIN repcoord.ask_each(ARRAY(
		SELECT repcoord.source_question(x) FROM repcoord.subscription x WHERE is_active AND id = ANY (others)), 2000) a ON a.subscription = l.id
	WHERE l.id = ANY (others) ORDER BY l.subscription;

	IF workers = '{}' THEN
		RETURN;
	ELSIF NOT is_active THEN
		RETURN QUERY SELECT * FROM repcoord.reported_streams(ARRAY(SELECT (id, NULL, '{}', NULL)::repcoord.worker_report FROM unnest(workers) id), true);
	ELSIF NOT repcoord.keeps_reports() THEN
		RETURN QUERY SELECT * FROM repcoord.reported_streams(ARRAY(SELECT repcoord.ask_workers(workers)), true);
	ELSE
		PERFORM repcoord.watch_fleet(EXISTS (SELECT FROM repcoord.report_schedule() WHERE due_at <= clock_timestamp()));
		RETURN QUERY SELECT * FROM repcoord.reported_streams(ARRAY(
			SELECT (subscription, taken_at, coalesce(answers, '{}'), problems)::repcoord.worker_report
			FROM repcoord.worker LEFT JOIN repcoord.worker_report USING (subscription)), false);
	END IF;
END
$$;

CREATE TYPE repcoord.stream_row AS (subscription text, source text, target text, state text, reason text,
	lag_bytes bigint, lag interval, applied_lsn pg_lsn, retained_wal bigint, parked bigint, last_error text,
	failover_ready boolean, failover_reason text);

CREATE FUNCTION repcoord.standby_setting(standby jsonb) RETURNS text IMMUTABLE LANGUAGE sql AS $$
	SELECT CASE WHEN standby ? 'is_synchronous' THEN 'synchronous_standby_names' ELSE 'synchronized_standby_slots' END
$$;

CREATE FUNCTION repcoord.describe_standby(standby jsonb) RETURNS text STABLE LANGUAGE sql AS $$
	SELECT concat(format('waiting for standby %s"%s" in %s, which %s', CASE WHEN NOT standby ? 'is_synchronous' THEN 'slot ' END, standby->>'name',
		repcoord.standby_setting(standby), standby->>'problem'), ' since ' || date_trunc('second', (standby->>'since')::timestamptz))
	WHERE standby->>'name' IS NOT NULL
$$;

-- An obstacle to failover is a "reason" only where the DSN shows that failover is meant.
CREATE FUNCTION repcoord.stream_row(s repcoord.local_streams, source jsonb, dsn text) RETURNS repcoord.stream_row
LANGUAGE plpgsql AS $$
DECLARE
	obstacle text := CASE WHEN source ? 'obstacle' THEN source->>'obstacle' ELSE repcoord.failover_obstacle(dsn, s.source, source, s.applied_lsn) END;
	wal_end pg_lsn := source->>'wal_end';
	held boolean := s.state IN ('starting', 'copying', 'streaming') AND source->>'standby' IS NOT NULL;
BEGIN
	RETURN (s.subscription, s.source, s.target, CASE WHEN held THEN 'retrying' ELSE s.state END,
		repcoord.redact(CASE WHEN held THEN repcoord.describe_standby(source->'standby') ELSE coalesce(s.reason,
			CASE WHEN s.state = 'streaming' AND repcoord.host_count(dsn) > 1 THEN 'not ready for failover: ' || obstacle END) END),
		greatest(wal_end - s.applied_lsn, 0 * (wal_end - s.applied_lsn))::bigint, repcoord.stream_lag(s, source),
		s.applied_lsn, (wal_end - (source #>> '{slot,restart_lsn}')::pg_lsn)::bigint, s.parked,
		repcoord.redact(s.last_error), obstacle IS NULL, obstacle)::repcoord.stream_row;
END
$$;

-- Silent hosts are then waited for once, all together.
CREATE FUNCTION repcoord.survey_peers() RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.survey(ARRAY(SELECT DISTINCT dsn FROM repcoord.connection, repcoord.local_node l, repcoord.keeps_reports() is_large
		WHERE l.is_active AND (id IN (SELECT id FROM repcoord.subscription WHERE NOT (in_fleet AND is_large)) OR id = l.uuid AND l.role = 'hub' AND NOT is_large)))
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
