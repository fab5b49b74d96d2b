-- The procedures that move tenants.  Each starts moves, and takes their steps.  See node/procedure.c.
--
-- The state goes from poll to poll as JSON:
--   call, deadline   of its moves
--   reported         when it last gave a notice
--   moved            how many tenants it has started on
--   sources          the workers that they have left

CREATE FUNCTION repcoord.known_tenant(key text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	name text;
BEGIN
	PERFORM repcoord.require('tenant', key);
	name := (SELECT tenant FROM repcoord.placement WHERE tenant = key AND is_live);
	name := coalesce(name, (SELECT tenant FROM repcoord.parse_tenant(key) parsed JOIN repcoord.placement ON tenant = parsed WHERE is_live));
	IF name IS NULL THEN
		RAISE undefined_object USING MESSAGE = format('tenant "%s" does not exist', key),
			HINT = format('Give the key of a row of table %s.', repcoord.tenants_table());
	END IF;
	RETURN name;
END
$$;

CREATE FUNCTION repcoord.known_node(given text) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
	id int := (SELECT node_id FROM repcoord.node WHERE role <> 'peer' AND (name = given OR lower(name) = lower(btrim(given))) ORDER BY name <> given LIMIT 1);
BEGIN
	PERFORM repcoord.require('worker', given);
	IF id IS NULL THEN
		RAISE undefined_object USING MESSAGE = format('worker "%s" does not exist', given),
			HINT = format('The fleet''s nodes are: %s.', (SELECT string_agg(name, ', ' ORDER BY node_id) FROM repcoord.node WHERE role <> 'peer'));
	END IF;
	RETURN id;
END
$$;

CREATE FUNCTION repcoord.begin_moving(state jsonb, timeout interval) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
	IF state IS NOT NULL THEN
		RETURN state - 'at_once';
	END IF;
	PERFORM repcoord.require('timeout', timeout), repcoord.require_node(), repcoord.require_not_worker(), repcoord.require_fleet(),
		repcoord.tenants_table(), repcoord.lock_stream(NULL), repcoord.note_missing_indexes(NULL, 1024 * 1024);
	RETURN jsonb_build_object('call', gen_random_uuid(), 'deadline', clock_timestamp() + timeout, 'reported', clock_timestamp(), 'moved', 0, 'sources', '{}'::jsonb);
END
$$;

CREATE FUNCTION repcoord.report_progress(state jsonb, progress text) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
	IF clock_timestamp() < (state->>'reported')::timestamptz + interval '2 s' THEN
		RETURN state;
	END IF;
	RAISE NOTICE '%', progress;
	RETURN state || jsonb_build_object('reported', clock_timestamp());
END
$$;

-- Returns the state to go on with, or null once the call's moves have ended.
CREATE FUNCTION repcoord.attend_moves(state jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	own uuid := state->>'call';
	is_busy boolean := repcoord.step_moves(own);
	m repcoord.tenant_move;
BEGIN
	SELECT * INTO m FROM repcoord.tenant_move WHERE call = own ORDER BY phase IN ('done', 'undone'), phase <> 'undone', delay IS NULL LIMIT 1;
	IF is_busy IS NOT NULL OR m.phase NOT IN ('done', 'undone') THEN
		RETURN repcoord.report_progress(state, concat('moving ', repcoord.describe_move(m), ': ', m.rows_copied, ' rows sent', '; waiting: ' || m.delay))
			|| CASE WHEN is_busy THEN '{"at_once": true}' ELSE '{}' END::jsonb;
	ELSIF m.phase = 'undone' THEN
		RAISE object_not_in_prerequisite_state USING MESSAGE = m.delay,
			DETAIL = 'It stays where it was, with all of its rows.', HINT = 'Mend the cause, and call again.';
	ELSIF m.delay IS NOT NULL THEN
		RAISE WARNING 'node "%" has the tenant, but has yet to serve it: %', repcoord.fleet_node(m.target), m.delay;
	END IF;
	DELETE FROM repcoord.tenant_move WHERE call = own;
	RETURN NULL;
END
$$;

CREATE FUNCTION repcoord.add_move(state jsonb, tenants text[], source int, target int, may_lose boolean) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
	IF clock_timestamp() > (state->>'deadline')::timestamptz THEN
		RAISE object_not_in_prerequisite_state USING MESSAGE = format('timed out after moving %s tenants', state->'moved'),
			HINT = 'Call again to go on, with a longer timeout. The view repcoord.tenants shows those that are moving.';
	ELSIF tenants = '{}' THEN
		RETURN repcoord.report_progress(state, 'waiting for another move to end');
	END IF;
	PERFORM repcoord.start_move((state->>'call')::uuid, tenants, source, target, may_lose, (state->>'deadline')::timestamptz);
	RETURN state || jsonb_build_object('at_once', true, 'moved', (state->'moved')::int + cardinality(tenants), 'sources', state->'sources' || jsonb_build_object(source, true));
END
$$;

-- The errand sees to a worker that is away, or takes too long.
CREATE FUNCTION repcoord.await_leftovers(state jsonb, among text[]) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	source int;
	outcome jsonb;
BEGIN
	FOR source IN SELECT jsonb_object_keys(state->'sources') LOOP
		outcome := repcoord.tend_leftovers(source, among);
		IF (outcome->'is_down')::boolean OR outcome IS NOT NULL AND clock_timestamp() > (state->>'deadline')::timestamptz THEN
			RAISE WARNING 'node "%" has yet to give up what has moved: %', repcoord.fleet_node(source), outcome->>'delay'
				USING DETAIL = 'It does so once it can. Any writes that it has not sent are parked.';
		ELSIF outcome IS NOT NULL THEN
			RETURN repcoord.report_progress(state, format('waiting for node "%s": %s', repcoord.fleet_node(source), outcome->>'delay'));
		END IF;
		state := state #- ARRAY['sources', source::text];
	END LOOP;
	RETURN NULL;
END
$$;

CREATE FUNCTION repcoord.move_tenant_poll_body(state jsonb, tenant text, worker text, timeout interval, lose_unsent_writes boolean) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
	p repcoord.placement;
	target int;
BEGIN
	state := repcoord.begin_moving(state, timeout);
	IF state ? 'tenant' THEN
		RETURN coalesce(repcoord.attend_moves(state), repcoord.await_leftovers(state, ARRAY[state->>'tenant']));
	END IF;

	PERFORM repcoord.require('lose_unsent_writes', lose_unsent_writes);
	tenant := repcoord.known_tenant(tenant);
	target := repcoord.known_node(worker);
	SELECT * INTO p FROM repcoord.placement x WHERE x.tenant = $2 AND move IS NULL FOR UPDATE SKIP LOCKED;
	IF p.node_id = target THEN
		RAISE NOTICE 'tenant "%" is on node "%" already', tenant, repcoord.fleet_node(target);
		RETURN NULL;
	END IF;
	RETURN repcoord.add_move(state, array_remove(ARRAY[p.tenant], NULL), p.node_id, target, lose_unsent_writes) || jsonb_strip_nulls(jsonb_build_object('tenant', p.tenant));
END
$$;
SELECT repcoord.make_gate('move_tenant_poll');

CREATE PROCEDURE repcoord.move_tenant(tenant text, worker text, timeout interval = '10 min', lose_unsent_writes boolean = false)
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_run_steps';
COMMENT ON ROUTINE repcoord.move_tenant IS 'move all of a tenant''s rows to another node';

-- Some of a node's tenants, to move together.  Those that the target still has rows of come last.
CREATE FUNCTION repcoord.pick_tenants(source int, target int, wanted bigint, live boolean) RETURNS text[] LANGUAGE sql AS $$
	SELECT ARRAY(SELECT tenant FROM (
		SELECT tenant FROM repcoord.placement WHERE node_id = source AND is_live = live AND move IS NULL LIMIT 200 FOR UPDATE SKIP LOCKED) free
		ORDER BY EXISTS (SELECT FROM repcoord.tenant_leftover l WHERE (l.node_id, l.tenant) = (target, free.tenant)), tenant LIMIT least(wanted, 100))
$$;

-- By how many tenants each node is above its share.  The workers that have most keep the odd ones.
CREATE FUNCTION repcoord.tenant_surplus() RETURNS TABLE (node_id int, tenants bigint, surplus bigint, is_open boolean) STABLE LANGUAGE sql AS $$
	WITH nodes AS (
		SELECT n.node_id, coalesce(c.tenants, 0) AS tenants, w.is_drained IS FALSE AS is_open
		FROM repcoord.node n LEFT JOIN repcoord.worker w USING (name) LEFT JOIN repcoord.tenant_counts c USING (node_id) WHERE role <> 'peer')
	SELECT node_id, tenants, tenants - CASE WHEN is_open THEN total / workers + (row_number() OVER (ORDER BY NOT is_open, tenants DESC, node_id) <= total % workers)::int ELSE 0 END, is_open
	FROM nodes, (SELECT sum(tenants)::bigint, count(*) FILTER (WHERE is_open) FROM nodes) sums (total, workers)
$$;

CREATE FUNCTION repcoord.rebalance_poll_body(state jsonb, timeout interval) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	onward jsonb;
	plan record;
BEGIN
	IF state IS NULL THEN
		state := repcoord.begin_moving(state, timeout);
		UPDATE repcoord.worker SET is_drained = false WHERE is_drained;
		IF NOT EXISTS (SELECT FROM repcoord.worker) THEN
			RAISE object_not_in_prerequisite_state USING MESSAGE = 'the fleet has no workers', HINT = 'Call repcoord.add_worker() first.';
		END IF;
	END IF;
	state := repcoord.begin_moving(state, timeout);
	onward := repcoord.attend_moves(state);
	IF onward IS NOT NULL THEN
		RETURN onward;
	END IF;

	WITH nodes AS MATERIALIZED (SELECT * FROM repcoord.tenant_surplus())
	SELECT s.node_id AS source, t.node_id AS target, least(s.surplus, -t.surplus) AS wanted INTO plan
	FROM (SELECT * FROM nodes WHERE surplus > 0 ORDER BY surplus DESC, node_id LIMIT 1) s, (SELECT * FROM nodes WHERE surplus < 0 ORDER BY surplus, node_id LIMIT 1) t;
	IF FOUND AND NOT state ? 'is_level' THEN
		RETURN repcoord.add_move(state, repcoord.pick_tenants(plan.source, plan.target, plan.wanted, true), plan.source, plan.target, false);
	END IF;
	RETURN repcoord.await_leftovers(state || '{"is_level": true}', NULL);
END
$$;
SELECT repcoord.make_gate('rebalance_poll');

CREATE PROCEDURE repcoord.rebalance(timeout interval = '10 min')
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_run_steps';
COMMENT ON ROUTINE repcoord.rebalance IS 'level the number of tenants over the workers';

-- Tenants that have been deleted go last, as they may have left rows.
CREATE FUNCTION repcoord.drain_worker_poll_body(state jsonb, worker text, timeout interval, lose_unsent_writes boolean) RETURNS jsonb LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	is_first boolean := state IS NULL;
	source int;
	onward jsonb;
	plan record;
	live boolean;
BEGIN
	state := repcoord.begin_moving(state, timeout);
	source := repcoord.known_node(worker);
	IF is_first THEN
		PERFORM repcoord.require('lose_unsent_writes', lose_unsent_writes);
		IF source = 0 THEN
			RAISE invalid_parameter_value USING MESSAGE = format('node "%s" is the hub', repcoord.fleet_node(0)), HINT = 'repcoord.rebalance() moves its tenants to the workers.';
		END IF;
		UPDATE repcoord.worker SET is_drained = true WHERE name = repcoord.fleet_node(source);
		RETURN state || '{"at_once": true}';
	END IF;
	onward := repcoord.attend_moves(state);
	IF onward IS NOT NULL THEN
		RETURN onward;
	ELSIF NOT EXISTS (SELECT FROM repcoord.placement WHERE node_id = source OR move IN (SELECT id FROM repcoord.tenant_move m WHERE m.target = source)) THEN
		RETURN repcoord.await_leftovers(state, NULL);
	END IF;

	SELECT s.node_id AS target, CASE WHEN is_open THEN greatest(-surplus, 1) ELSE 100 END AS wanted INTO plan FROM repcoord.tenant_surplus() s
	WHERE s.node_id <> source AND (is_open OR s.node_id = 0)
	ORDER BY NOT is_open, repcoord.fleet_node(s.node_id) IN (SELECT repcoord.on_failing_workers_wanted_in_tenants()), tenants, s.node_id LIMIT 1;
	live := EXISTS (SELECT FROM repcoord.placement WHERE node_id = source AND is_live);
	RETURN repcoord.add_move(state, repcoord.pick_tenants(source, plan.target, CASE WHEN live THEN plan.wanted ELSE 100 END, live), source, plan.target, lose_unsent_writes);
END
$$;
SELECT repcoord.make_gate('drain_worker_poll');

CREATE PROCEDURE repcoord.drain_worker(worker text, timeout interval = '10 min', lose_unsent_writes boolean = false)
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_run_steps';
COMMENT ON ROUTINE repcoord.drain_worker IS 'move all of a worker''s tenants to the others';
