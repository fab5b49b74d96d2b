-- What a hub learns by asking its workers.
--
-- A few workers are asked whenever someone looks.  With more, that would take too long and cost them too
-- much.  There an errand keeps a report of each, for as long as the fleet is watched: see ops/72_renewal.sql.
-- A report's streams are shown as the hub's own end of them is now.

CREATE FUNCTION repcoord.keeps_reports() RETURNS boolean LANGUAGE sql AS $$
	SELECT count(*) > 8 AND (SELECT is_active FROM repcoord.local_node) FROM repcoord.worker
$$;

CREATE FUNCTION repcoord.watch_fleet(is_urgent boolean) RETURNS void
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_watch_fleet';

CREATE TYPE repcoord.question AS (subscription uuid, topic text, sql text);

-- Ask the sources of those subscriptions side by side.  Each outcome is a row of remote_values().
CREATE FUNCTION repcoord.ask_each(questions repcoord.question[], timeout_ms int) RETURNS TABLE (subscription uuid, outcomes jsonb)
LANGUAGE sql AS $$
	WITH asked AS MATERIALIZED (
		SELECT q.*, dsn, source, row_number() OVER () AS ordinality
		FROM unnest(questions) q JOIN repcoord.subscription s ON s.id = q.subscription JOIN repcoord.connection USING (id) WHERE sql IS NOT NULL)
	SELECT subscription, jsonb_object_agg(topic, jsonb_build_object('value', value::jsonb, 'error', regexp_replace(error, '\s+', ' ', 'g'),
		'asked_at', asked_at, 'answered_at', answered_at))
	FROM asked JOIN repcoord.remote_values(ARRAY(SELECT dsn FROM asked), ARRAY(SELECT format('node "%s"', source) FROM asked),
		ARRAY(SELECT sql FROM asked), timeout_ms) WITH ORDINALITY USING (ordinality)
	GROUP BY subscription
$$;

-- On a worker, for its hub.
CREATE FUNCTION repcoord.report_stream(subscription uuid) RETURNS jsonb SECURITY DEFINER LANGUAGE sql AS $$
	SELECT to_jsonb(s) || jsonb_build_object('reason', repcoord.redact(reason), 'last_error', repcoord.redact(last_error))
	FROM repcoord.local_streams s WHERE id = $1
$$;

CREATE FUNCTION repcoord.is_being_set_up(w repcoord.worker) RETURNS boolean IMMUTABLE LANGUAGE sql AS $$
	SELECT w.pushed_version < greatest(w.rejoin_version, 1)
$$;

CREATE FUNCTION repcoord.source_question(s repcoord.subscription) RETURNS repcoord.question STABLE LANGUAGE sql AS $$
	SELECT s.id, 'source', format('SELECT repcoord.slot_state(%L)', s.slot_name)
$$;

CREATE FUNCTION repcoord.stream_question(w repcoord.worker) RETURNS repcoord.question STABLE LANGUAGE sql AS $$
	SELECT w.subscription, 'stream', CASE WHEN NOT repcoord.is_being_set_up(w) THEN format('SELECT repcoord.report_stream(%L)', w.worker_subscription) END
$$;

-- A worker's stream from its hub, as a row of local_streams, from the outcome of that question.
CREATE FUNCTION repcoord.worker_stream(w repcoord.worker, hub repcoord.local_node, outcome jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
	IF outcome->>'value' IS NOT NULL AND NOT repcoord.is_being_set_up(w) THEN
		RETURN outcome->'value';
	END IF;
	RETURN jsonb_build_object('subscription', hub.name || '_to_' || w.name, 'source', hub.name, 'target', w.name,
		'slot_name', repcoord.slot_name(w.worker_subscription), 'last_error', outcome->>'error',
		'state', CASE WHEN NOT hub.is_active THEN 'stopped' WHEN repcoord.is_being_set_up(w) OR outcome IS NULL THEN 'starting'
			WHEN outcome->>'error' IS NULL THEN 'stopped' ELSE 'retrying' END,
		'reason', CASE WHEN NOT hub.is_active THEN (repcoord.hindrance()).problem
			WHEN repcoord.is_being_set_up(w) THEN 'setting up the worker' WHEN outcome IS NULL THEN 'the worker has yet to report'
			ELSE coalesce(outcome->>'error', 'the worker has left the fleet: remove it on the hub') END);
END
$$;

-- Reports of the workers that these subscriptions come from, as yet without their problems.
CREATE FUNCTION repcoord.ask_workers(subscriptions uuid[]) RETURNS SETOF repcoord.worker_report LANGUAGE sql AS $$
	SELECT subscription, (outcomes #>> '{source,answered_at}')::timestamptz, outcomes, NULL::jsonb FROM repcoord.ask_each(ARRAY(
		SELECT q FROM repcoord.worker w JOIN repcoord.subscription s ON s.id = w.subscription,
			unnest(ARRAY[repcoord.stream_question(w), repcoord.source_question(s)]) q
		WHERE s.id = ANY (subscriptions)), 2000)
$$;

-- Has a worker gone or come back, as far as the hub can see, since its report?
CREATE FUNCTION repcoord.is_contradicted(answers jsonb, own_state text, own_reason text, is_fed boolean) RETURNS boolean IMMUTABLE LANGUAGE sql AS $$
	SELECT coalesce(answers #>> '{stream,value,state}' = 'streaming', false) <> is_fed AND answers #>> '{stream,value,state}' IS DISTINCT FROM 'copying'
		OR CASE WHEN answers #>> '{source,value}' IS NULL THEN own_state = 'streaming' ELSE own_state = 'retrying' AND own_reason LIKE '[08%' END
$$;

-- Each worker, and when a new report is due.  One that shows a passing state, or is contradicted, does not last.
CREATE FUNCTION repcoord.report_schedule() RETURNS TABLE (subscription uuid, taken_at timestamptz, due_at timestamptz) LANGUAGE plpgsql AS $$
BEGIN
	RETURN QUERY SELECT w.subscription, r.taken_at, coalesce(r.taken_at + current_setting('repcoord.report_interval')::interval / CASE
		WHEN repcoord.is_contradicted(answers, s.state, s.reason, p.pid IS NOT NULL) THEN 60
		WHEN coalesce(answers #>> '{stream,value,state}', 'starting') IN ('starting', 'copying') AND answers #>> '{source,value}' IS NOT NULL THEN 12
		ELSE 1 END, '-infinity')
	FROM repcoord.worker w JOIN repcoord.node n USING (name) LEFT JOIN repcoord.worker_report r USING (subscription),
		repcoord.stream_status(w.subscription) s, repcoord.reader_place(n.node_id) p;
END
$$;
