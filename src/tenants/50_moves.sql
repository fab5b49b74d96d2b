-- A move takes some tenants from one node to another.  Each step is a transaction on the hub, which any process may run.
--
--   prepare     once the target can take them, route their changes there too
--   open        wait for the hub's writers that have the old route
--   copy        send their rows: see tenants/rows.c
--   catch_up    wait until both workers are abreast, and the source's writers are brief
--   fence       the source refuses their writes.  Take its last ones, and place them on the target; or else lift the fence
--   hand_over   from the hub, which refuses no writes: give its open writers a moment
--   confirm     wait until the target serves them
--   done
--
-- Up to the fence it can be "undone".  The target is told to serve in the commit that places them there, or
-- later, so it has had all that came before, and the source has been refusing since.

CREATE FUNCTION repcoord.send_tenant_rows(job uuid, tbl regclass, tenants text[], rows text, node_id int) RETURNS bigint
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_send_tenant_rows';

-- How long a fence may stand before it is lifted.  The hand-over comes on top.
CREATE FUNCTION repcoord.fence_limit() RETURNS interval IMMUTABLE LANGUAGE sql AS $$ SELECT interval '650 ms' $$;

CREATE FUNCTION repcoord.in_phase(m repcoord.tenant_move, phase text) RETURNS repcoord.tenant_move LANGUAGE plpgsql AS $$
BEGIN
	m.phase := phase;
	m.phase_at := NULL;
	m.delay := NULL;
	RETURN m;
END
$$;

CREATE FUNCTION repcoord.start_move(call uuid, tenants text[], source int, target int, may_lose boolean, deadline timestamptz) RETURNS void LANGUAGE sql AS $$
	DELETE FROM repcoord.tenant_move WHERE id IN (SELECT id FROM repcoord.tenant_move WHERE phase IN ('done', 'undone') AND driven_at < now() - interval '1 hour'
		FOR UPDATE SKIP LOCKED);
	SELECT FROM repcoord.worker WHERE name = repcoord.fleet_node(target) FOR KEY SHARE;
	WITH started AS (
		INSERT INTO repcoord.tenant_move (id, call, source, target, may_lose, deadline, phase, driver, driven_at)
		VALUES (gen_random_uuid(), call, source, target, may_lose, deadline, 'prepare', pg_backend_pid(), clock_timestamp()) RETURNING id)
	UPDATE repcoord.placement SET move = id FROM started WHERE tenant = ANY (tenants) AND node_id = source AND move IS NULL;
$$;

CREATE FUNCTION repcoord.describe_move(m repcoord.tenant_move) RETURNS text STABLE LANGUAGE sql AS $$
	SELECT format('%s from node "%s" to node "%s"', CASE WHEN count(*) > 1 THEN count(*) || ' tenants' ELSE format('tenant "%s"', min(tenant)) END,
		repcoord.fleet_node(m.source), repcoord.fleet_node(m.target))
	FROM repcoord.placement WHERE move = m.id
$$;

CREATE FUNCTION repcoord.undo_move(m repcoord.tenant_move, tenants text[], reason text) RETURNS repcoord.tenant_move LANGUAGE plpgsql AS $$
BEGIN
	m.delay := format('could not move %s: %s', repcoord.describe_move(m), reason);
	PERFORM repcoord.give_order(m.source, tenants, 'serving') WHERE m.phase = 'fence';
	UPDATE repcoord.placement SET next_node_id = NULL, move = NULL WHERE move = m.id;
	PERFORM repcoord.dismiss_tenants(m.target, tenants) WHERE m.phase <> 'prepare';
	m.phase := 'undone';
	RETURN m;
END
$$;

-- A parked change is an acknowledged write that the tenant would leave behind.
CREATE FUNCTION repcoord.parked_obstacle(answer jsonb, node_id int) RETURNS text STABLE LANGUAGE sql AS $$
	SELECT format('conflict %s on node "%s" is a parked change of it. Settle that with repcoord.resolve_conflict()', id, repcoord.fleet_node(node))
	FROM (VALUES (answer->>'parked_here', 0), (answer->>'parked', node_id)) found (id, node) WHERE id IS NOT NULL LIMIT 1
$$;

CREATE FUNCTION repcoord.all_are(answer jsonb, state text) RETURNS boolean IMMUTABLE LANGUAGE sql AS $$
	SELECT answer ? 'states' AND NOT EXISTS (SELECT FROM jsonb_each_text(answer->'states') WHERE value <> state)
$$;

CREATE FUNCTION repcoord.prepare_move(m repcoord.tenant_move, tenants text[]) RETURNS repcoord.tenant_move LANGUAGE plpgsql AS $$
BEGIN
	IF m.target = 0 THEN
		RETURN repcoord.in_phase(m, 'catch_up');
	END IF;
	m.delay := coalesce(format('on node "%s", which had it before, ', repcoord.fleet_node(m.target)) || (repcoord.tend_leftovers(m.target, tenants)->>'delay'),
		(SELECT repcoord.describe_stream(to_jsonb(s)) FROM repcoord.worker w JOIN repcoord.local_streams s ON s.id = w.subscription
		 WHERE w.name = repcoord.fleet_node(m.target) AND state <> 'streaming'));
	IF m.delay IS NOT NULL THEN
		RETURN m;
	END IF;
	UPDATE repcoord.placement SET next_node_id = m.target WHERE move = m.id;
	PERFORM repcoord.give_order(m.target, tenants, 'arriving');
	RETURN repcoord.in_phase(m, 'open');
END
$$;

CREATE FUNCTION repcoord.open_move(m repcoord.tenant_move, tenants text[]) RETURNS repcoord.tenant_move LANGUAGE plpgsql AS $$
BEGIN
	m.delay := (SELECT format('%s on the hub is writing tenant "%s"', writer, tenant) FROM repcoord.open_writers(tenants, m.phase_at) LIMIT 1);
	m.tables := repcoord.tables_of_tenants();
	RETURN CASE WHEN m.delay IS NULL THEN repcoord.in_phase(m, 'copy') ELSE m END;
END
$$;

-- The copy stays a little ahead of the target, and makes way for another move's fence.
CREATE FUNCTION repcoord.copy_for_move(m repcoord.tenant_move, tenants text[]) RETURNS repcoord.tenant_move LANGUAGE plpgsql AS $$
DECLARE
	before bigint := m.rows_copied;
	sent bigint;
BEGIN
	m.delay := coalesce(
		(SELECT 'another move is about to end' FROM repcoord.tenant_move WHERE phase IN ('catch_up', 'fence', 'hand_over', 'confirm')
			AND coalesce(phase_at, driven_at) > clock_timestamp() - interval '3 s' AND m.target IN (source, target) LIMIT 1),
		(SELECT format('node "%s" is taking the rows', repcoord.fleet_node(m.target)) FROM repcoord.reader_place(m.target) p
		 WHERE m.target <> 0 AND before > 0 AND (p.pid IS NOT NULL AND repcoord.wal_end() - CASE WHEN applied_lsn >= quiet_lsn THEN dispatched_lsn ELSE applied_lsn END
			< 32 * 1024 * 1024) IS NOT TRUE));
	WHILE m.delay IS NULL AND cardinality(m.tables) > 0 AND m.rows_copied < before + 5000 LOOP
		sent := repcoord.send_tenant_rows(m.id, m.tables[1], tenants, repcoord.rows_of(m.tables[1], tenants), m.target);
		IF sent >= 0 THEN
			m.rows_copied := m.rows_copied + sent;
		ELSE
			m.tables := m.tables[2:];
		END IF;
	END LOOP;
	RETURN CASE WHEN cardinality(m.tables) = 0 THEN repcoord.in_phase(m, 'catch_up') ELSE m END;
END
$$;

-- "clock" is the source's, at a time by which we have had all that it has written of them; or null.
CREATE FUNCTION repcoord.flip_move(m repcoord.tenant_move, tenants text[], clock timestamptz) RETURNS repcoord.tenant_move LANGUAGE plpgsql AS $$
BEGIN
	UPDATE repcoord.placement SET node_id = m.target, next_node_id = NULL, ordered_at = greatest(ordered_at, clock),
		drained = coalesce((SELECT coalesce(drained, '{}') || jsonb_build_object(uuid, clock) FROM repcoord.node WHERE node_id = m.source AND clock IS NOT NULL), drained)
	WHERE move = m.id;
	UPDATE repcoord.worker SET is_drained = false WHERE name = repcoord.fleet_node(m.target) AND is_drained;
	PERFORM repcoord.dismiss_tenants(m.source, tenants), repcoord.announce_tenants(tenants, m.target);
	PERFORM repcoord.give_order(m.target, tenants, 'serving') WHERE m.source <> 0;
	RETURN repcoord.in_phase(m, CASE m.source WHEN 0 THEN 'hand_over' ELSE 'confirm' END);
END
$$;

-- A worker runs a backfill on the rows that the hub lacked, and sends those.  So none may lie between the fence and the flip.
CREATE FUNCTION repcoord.last_settled_step() RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
	LOCK TABLE repcoord.fleet_step IN SHARE MODE NOWAIT;
	RETURN coalesce(pg_sequence_last_value(pg_get_serial_sequence('repcoord.fleet_step', 'recorded')), 0);
EXCEPTION WHEN lock_not_available THEN
	RETURN NULL;
END
$$;

-- This rehearses the fence, so that one is seldom raised in vain.
CREATE FUNCTION repcoord.catch_up_move(m repcoord.tenant_move, tenants text[]) RETURNS repcoord.tenant_move LANGUAGE plpgsql AS $$
DECLARE
	target jsonb := CASE WHEN m.target <> 0 THEN repcoord.ask_worker(m.target, tenants, false, clock_timestamp() + repcoord.fence_limit() / 2) END;
	source jsonb;
	obstacle text := repcoord.parked_obstacle(target, m.target);
BEGIN
	m.delay := coalesce(target->>'delay', CASE WHEN m.target <> 0 AND NOT repcoord.all_are(target, 'arriving') THEN 'the target has yet to expect it' END);
	IF m.delay IS NULL AND m.source <> 0 THEN
		source := repcoord.ask_worker(m.source, tenants, true, clock_timestamp() + repcoord.fence_limit() * 0.75);
		m.delay := source->>'delay';
	END IF;
	obstacle := coalesce(obstacle, repcoord.parked_obstacle(source - 'parked', m.source));

	IF obstacle IS NOT NULL THEN
		RETURN repcoord.undo_move(m, tenants, obstacle);
	ELSIF m.may_lose AND source ? 'delay' AND ((source->'is_down')::boolean OR m.phase_at < clock_timestamp() - interval '10 s') OR m.delay IS NULL AND m.source = 0 THEN
		RETURN repcoord.flip_move(m, tenants, NULL);
	ELSIF m.delay IS NOT NULL THEN
		m.delay := m.delay || CASE WHEN (source->'is_down')::boolean THEN '. If that worker is lost, say lose_unsent_writes => true' ELSE '' END;
		RETURN m;
	END IF;

	m.last_step := repcoord.last_settled_step();
	IF m.last_step IS NULL THEN
		m.delay := 'a migration is under way';
		RETURN m;
	END IF;
	PERFORM repcoord.give_order(m.source, tenants, 'leaving', m.target);
	m := repcoord.in_phase(m, 'fence');
	m.phase_at := clock_timestamp();
	RETURN m;
END
$$;

CREATE FUNCTION repcoord.fence_move(m repcoord.tenant_move, tenants text[]) RETURNS repcoord.tenant_move LANGUAGE plpgsql AS $$
DECLARE
	deadline timestamptz := m.phase_at + repcoord.fence_limit();
	mark pg_lsn := repcoord.mark_position();
	source jsonb := repcoord.ask_worker(m.source, tenants, true, deadline, mark);
	delay text := coalesce(source->>'delay', CASE WHEN NOT repcoord.all_are(source, 'leaving') THEN 'the source has yet to serve it' END);
BEGIN
	IF source ? 'parked_here' AND delay IS NULL THEN
		RETURN repcoord.undo_move(m, tenants, repcoord.parked_obstacle(source, m.source));
	ELSIF delay IS NULL AND m.target <> 0 THEN
		delay := repcoord.ask_worker(m.target, tenants, false, deadline, mark)->>'delay';
	END IF;
	IF delay IS NULL AND m.last_step = repcoord.last_settled_step() THEN
		RETURN repcoord.flip_move(m, tenants, (source->>'clock')::timestamptz);
	END IF;

	PERFORM repcoord.give_order(m.source, tenants, 'serving');
	m := repcoord.in_phase(m, 'catch_up');
	m.delay := coalesce(delay, 'a migration is under way');
	m.resumes_at := clock_timestamp() + interval '1 s';
	RETURN m;
END
$$;

CREATE FUNCTION repcoord.hand_over_move(m repcoord.tenant_move, tenants text[]) RETURNS repcoord.tenant_move LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.await_writers(tenants, m.phase_at + repcoord.fence_limit() / 2), repcoord.give_order(m.target, tenants, 'serving');
	RETURN repcoord.in_phase(m, 'confirm');
END
$$;

-- They are placed, so a target that is away does not keep them from moving on.
CREATE FUNCTION repcoord.confirm_move(m repcoord.tenant_move, tenants text[]) RETURNS repcoord.tenant_move LANGUAGE plpgsql AS $$
DECLARE
	answer jsonb := CASE WHEN m.target <> 0 THEN repcoord.ask_worker(m.target, tenants, false, clock_timestamp() + repcoord.fence_limit()) END;
BEGIN
	m.delay := coalesce(answer->>'delay', CASE WHEN m.target <> 0 AND NOT repcoord.all_are(answer, 'serving') THEN 'the target is copying a table' END);
	IF m.delay IS NULL OR clock_timestamp() > least(m.deadline, m.phase_at + interval '30 s') THEN
		UPDATE repcoord.placement SET move = NULL WHERE move = m.id;
		m.phase := 'done';
	END IF;
	RETURN m;
END
$$;

-- One busy tenant must not hold back those that move with it.
CREATE FUNCTION repcoord.split_move(m repcoord.tenant_move, tenants text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	m.id := gen_random_uuid();
	m.rows_copied := 0;
	INSERT INTO repcoord.tenant_move VALUES (m.*);
	UPDATE repcoord.placement SET move = m.id WHERE tenant = ANY (tenants[:cardinality(tenants) / 2]);
END
$$;

-- Take a step of a move whose row the caller has locked.  Returns whether the next can follow at once.
CREATE FUNCTION repcoord.step_move(m repcoord.tenant_move) RETURNS boolean LANGUAGE plpgsql SET lock_timeout = '200ms' AS $$
DECLARE
	tenants text[] := ARRAY(SELECT tenant FROM repcoord.placement WHERE move = m.id ORDER BY tenant);
	later repcoord.tenant_move;
BEGIN
	m.phase_at := coalesce(m.phase_at, clock_timestamp());
	BEGIN
		IF tenants = '{}' THEN
			later := repcoord.in_phase(m, 'done');
		ELSIF m.phase NOT IN ('fence', 'hand_over', 'confirm') AND clock_timestamp() > m.deadline THEN
			later := repcoord.undo_move(m, tenants, concat('it timed out', ', as ' || m.delay));
		ELSIF clock_timestamp() < m.resumes_at THEN
			later := m;
		ELSE
			later := CASE m.phase WHEN 'prepare' THEN repcoord.prepare_move(m, tenants) WHEN 'open' THEN repcoord.open_move(m, tenants)
				WHEN 'copy' THEN repcoord.copy_for_move(m, tenants) WHEN 'catch_up' THEN repcoord.catch_up_move(m, tenants)
				WHEN 'fence' THEN repcoord.fence_move(m, tenants) WHEN 'hand_over' THEN repcoord.hand_over_move(m, tenants)
				ELSE repcoord.confirm_move(m, tenants) END;
		END IF;
	EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
		later := m;
		later.delay := 'it waits for a lock on the hub';
	END;

	later.driver := pg_backend_pid();
	later.driven_at := clock_timestamp();
	later.delayed_at := CASE WHEN later.delay IS NOT NULL THEN coalesce(m.delayed_at, later.driven_at) END;
	IF later.delay LIKE '% is writing tenant %' AND later.phase <> 'undone' AND cardinality(tenants) > 1 AND later.delayed_at < later.driven_at - interval '1 s' THEN
		later.delayed_at := later.driven_at;
		PERFORM repcoord.split_move(later, tenants);
	END IF;
	UPDATE repcoord.tenant_move SET (phase, phase_at, resumes_at, tables, rows_copied, last_step, delay, delayed_at, driver, driven_at)
		= (later.phase, later.phase_at, later.resumes_at, later.tables, later.rows_copied, later.last_step, later.delay, later.delayed_at, later.driver, later.driven_at)
	WHERE id = m.id;
	RETURN later.delay IS NULL;
END
$$;

-- Take a step of one of a call's moves or, with null, of those that nobody attends to.  A fence comes first.  Returns null if there is none.
CREATE FUNCTION repcoord.step_moves(call uuid) RETURNS boolean LANGUAGE sql AS $$
	SELECT repcoord.step_move(m) FROM (
		SELECT m FROM repcoord.tenant_move m
		WHERE phase NOT IN ('done', 'undone') AND coalesce(m.call = $1, driver = pg_backend_pid()
			OR driven_at < clock_timestamp() - CASE WHEN phase IN ('fence', 'hand_over') THEN interval '250 ms' ELSE '1 s' END)
		ORDER BY phase NOT IN ('fence', 'hand_over'), driven_at LIMIT 1 FOR UPDATE SKIP LOCKED) due
$$;
