-- The calls for IDs.

-- Start managing a sequence, or change it from ranges to stripes.
CREATE FUNCTION repcoord.start_managing(seq regclass, method text = 'range', range_size bigint = NULL,
	max_nodes int = NULL)
RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	s pg_sequence := (SELECT s FROM pg_sequence s WHERE seqrelid = seq);
	m repcoord.managed_sequence;
BEGIN
	PERFORM repcoord.check_sequence(seq), repcoord.lock_sequence(seq);
	INSERT INTO repcoord.managed_sequence (seq, hub_seq, method, step, range_size, max_nodes, next_id, max_id)
	VALUES (seq, seq, method, s.seqincrement, range_size, max_nodes,
		repcoord.first_above(repcoord.next_value(seq), s.seqincrement, repcoord.highest_stored(seq, s.seqmin, s.seqmax)),
		nullif(s.seqmax, repcoord.type_limit(s.seqtypid)))
	ON CONFLICT ON CONSTRAINT managed_sequence_pkey DO UPDATE SET method = method, range_size = NULL, max_nodes = max_nodes
	RETURNING * INTO m;

	-- Stripes start at a multiple of their stride, so that an id's remainder names its node.
	IF method = 'stripe' THEN
		UPDATE repcoord.managed_sequence x SET next_id = ceil(x.next_id / (x.step * max_nodes)) * x.step * max_nodes
		WHERE x.seq = seq RETURNING * INTO m;
		UPDATE repcoord.id_range r SET state = 'spent' WHERE r.seq = seq AND r.state <> 'allocated';
	END IF;

	PERFORM repcoord.grant_first_ids(m, n) FROM repcoord.node n WHERE n.is_local OR n.role = 'worker' ORDER BY n.node_id;
	IF method = 'stripe' THEN
		PERFORM repcoord.enter_stripe(seq, repcoord.id_share(m, name)) FROM repcoord.local_node;
	ELSE
		PERFORM repcoord.enter_range(repcoord.own_range(seq, 'current'));
	END IF;
	PERFORM repcoord.raise_event('ids_granted');
END
$$;

CREATE FUNCTION repcoord.manage_sequence_body(seq regclass, method text = 'range', range_size bigint = NULL,
	max_nodes int = NULL)
RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	node repcoord.local_node := repcoord.begin_configuring();
	old repcoord.managed_sequence := (SELECT m FROM repcoord.managed_sequence m WHERE m.seq = seq);
BEGIN
	PERFORM repcoord.require_fleet(), repcoord.require_not_worker() WHERE node.role <> 'peer';
	PERFORM repcoord.check_sequence(seq), repcoord.require('method', method);
	method := lower(btrim(method));

	IF method NOT IN ('range', 'stripe') THEN
		RAISE invalid_parameter_value USING MESSAGE = format('unknown method "%s"', method),
			HINT = 'Choose "range" or "stripe".';
	ELSIF method = 'range' AND (max_nodes IS NOT NULL OR range_size < 2) THEN
		RAISE invalid_parameter_value USING
			MESSAGE = 'method "range" takes a range_size of at least 2, and no max_nodes',
			HINT = 'Leave range_size out to have it follow the rate of use.';
	ELSIF method = 'stripe' AND (range_size IS NOT NULL OR coalesce(max_nodes, 0) < 1) THEN
		RAISE invalid_parameter_value USING
			MESSAGE = 'method "stripe" takes a positive max_nodes, and no range_size',
			HINT = 'Count the hub, and every worker that there will ever be.';
	ELSIF old.method = 'stripe' AND (method, max_nodes) IS DISTINCT FROM (old.method, old.max_nodes) THEN
		RAISE feature_not_supported USING
			MESSAGE = format('sequence %s is striped for %s nodes, which cannot be changed', seq, old.max_nodes),
			DETAIL = 'There is no telling how far each node has got.',
			HINT = 'Use a new sequence that starts above all of this one''s ids.';
	END IF;

	IF old.method IS DISTINCT FROM method THEN
		PERFORM repcoord.start_managing(seq, method, range_size, max_nodes);
		PERFORM repcoord.raise_event('sequence_declared', node.fleet_version::text);
	ELSE
		UPDATE repcoord.managed_sequence m SET range_size = range_size
		WHERE m.seq = seq AND m.range_size IS DISTINCT FROM range_size;
	END IF;
END
$$;
SELECT repcoord.make_gate('manage_sequence');
COMMENT ON ROUTINE repcoord.manage_sequence IS 'give each node its own values of a sequence';

-- How the calls that are open to applications start.
CREATE FUNCTION repcoord.usable_sequence(seq regclass) RETURNS repcoord.managed_sequence LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	m repcoord.managed_sequence := (SELECT x FROM repcoord.managed_sequence x WHERE x.seq = seq);
BEGIN
	PERFORM repcoord.require('seq', seq), repcoord.require_node();
	IF m.seq IS NULL THEN
		RAISE object_not_in_prerequisite_state USING MESSAGE = format('%s is not a managed sequence', seq),
			HINT = 'Call repcoord.manage_sequence() for it, on the hub if there is one.';
	ELSIF NOT has_sequence_privilege(coalesce(nullif(current_setting('role'), 'none'), session_user), seq, 'USAGE, UPDATE') THEN
		RAISE insufficient_privilege USING MESSAGE = format('permission denied for sequence %s', seq),
			HINT = 'This needs the same privilege as nextval().';
	END IF;
	RETURN m;
END
$$;

-- Both calls commit through a connection of their own, which our locks would block.
CREATE FUNCTION repcoord.check_id_request(seq regclass, count bigint, lock_modes text[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
	IF count IS NULL OR count < 1 THEN
		RAISE invalid_parameter_value USING MESSAGE = 'count must be positive', HINT = 'Ask for at least one id.';
	ELSIF EXISTS (SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND relation = seq AND mode = ANY (lock_modes)) THEN
		RAISE active_sql_transaction USING
			MESSAGE = format('this transaction has already used or changed sequence %s', seq),
			HINT = 'Commit, or make this call before anything else touches the sequence.';
	END IF;
END
$$;

CREATE FUNCTION repcoord.allocate_range(seq regclass, count bigint) RETURNS int8range
SECURITY DEFINER LANGUAGE plpgsql AS $$
DECLARE
	m repcoord.managed_sequence := repcoord.usable_sequence(seq);
	granted repcoord.id_range;
BEGIN
	PERFORM repcoord.check_id_request(seq, count, '{ShareRowExclusiveLock,AccessExclusiveLock}');
	IF m.method = 'stripe' THEN
		RAISE feature_not_supported USING
			MESSAGE = format('sequence %s is striped, so no block of its ids is free', seq),
			HINT = 'Call nextval() for each id.';
	END IF;

	granted := repcoord.ask_ledger(m, 'allocated', count);
	INSERT INTO repcoord.id_range SELECT (granted).* FROM repcoord.local_node WHERE role = 'worker';
	RETURN int8range(granted.low, granted.high, '[]');
END
$$;
COMMENT ON ROUTINE repcoord.allocate_range IS 'take a block of ids that no node will issue';

CREATE FUNCTION repcoord.reserve_ids(seq regclass, count bigint) RETURNS void
SECURITY DEFINER LANGUAGE plpgsql AS $$
DECLARE
	m repcoord.managed_sequence := repcoord.usable_sequence(seq);
BEGIN
	PERFORM repcoord.check_id_request(seq, count, '{}');
	IF repcoord.ids_left(seq) >= count THEN
		RETURN;
	ELSIF m.method = 'stripe' THEN
		RAISE sequence_generator_limit_exceeded USING
			MESSAGE = format('this node''s stripe of sequence %s has only %s ids left', seq, repcoord.ids_left(seq)),
			HINT = 'Use a new sequence of type bigint.';
	END IF;

	PERFORM repcoord.check_id_request(seq, count, '{RowExclusiveLock,ShareRowExclusiveLock,AccessExclusiveLock}');
	WHILE NOT repcoord.remote_value((SELECT repcoord.dsn_of(uuid, name) FROM repcoord.local_node), 'this node',
			format('SELECT repcoord.try_reserve(%L, %L)', seq::oid, count))::boolean LOOP
		PERFORM pg_sleep(0.2);
	END LOOP;
END
$$;
COMMENT ON ROUTINE repcoord.reserve_ids IS 'wait until this node''s range holds that many ids';

CREATE FUNCTION repcoord.id_owner(seq regclass, id bigint) RETURNS text
STRICT SECURITY DEFINER LANGUAGE plpgsql AS $$
DECLARE
	m repcoord.managed_sequence := repcoord.usable_sequence(seq);
BEGIN
	RETURN coalesce(repcoord.owner_in_ledger(seq, id), (
		SELECT repcoord.remote_value(repcoord.ledger_dsn(), 'the hub',
			format('SELECT repcoord.serve_id_owner(%L, %L)', m.hub_seq, id))
		FROM repcoord.local_node WHERE role = 'worker'));
END
$$;
COMMENT ON ROUTINE repcoord.id_owner IS 'the node that an id was given to';

-- Where this node stands in each sequence, by the hub's OID: its range's end, and the ids left.
CREATE FUNCTION repcoord.id_positions_body() RETURNS jsonb LANGUAGE sql AS $$
	SELECT coalesce(jsonb_object_agg(m.hub_seq::text, jsonb_build_array(s.seqmax, repcoord.ids_left(m.seq))), '{}')
	FROM repcoord.managed_sequence m JOIN pg_sequence s ON s.seqrelid = m.seq
$$;
SELECT repcoord.make_gate('id_positions');

CREATE FUNCTION repcoord.id_positions_of(node text) RETURNS jsonb LANGUAGE sql AS $$
	SELECT repcoord.id_positions() FROM repcoord.local_node WHERE name = node
	UNION ALL
	SELECT (repcoord.try_remote(c.dsn, w.name, 'SELECT repcoord.id_positions()')).value::jsonb
	FROM repcoord.worker w JOIN repcoord.connection c ON c.id = w.subscription, repcoord.local_node l
	WHERE w.name = node AND l.is_active
$$;

-- The hub hears of a rollover only with the next request, so it asks.  "remaining" is
-- null for the current range of a worker that cannot be reached.
CREATE FUNCTION repcoord.range_rows()
RETURNS TABLE (sequence_name text, node text, low bigint, high bigint, state text, remaining bigint, advice text)
SECURITY DEFINER LANGUAGE sql AS $$
	SELECT repcoord.qualified(r.seq) AS sequence_name, r.node, r.low, r.high, now.state,
		CASE now.state WHEN 'current' THEN (place->>1)::bigint
			WHEN 'spare' THEN (r.high - r.low) / m.step + 1 ELSE 0 END AS remaining,
		CASE now.state WHEN 'current' THEN 'more ids follow by themselves; for a load that must not depend on the hub, '
			'call repcoord.reserve_ids()' END AS advice
	FROM repcoord.id_range r
	JOIN repcoord.managed_sequence m USING (seq)
	JOIN (SELECT node, repcoord.id_positions_of(node) AS positions FROM repcoord.id_range GROUP BY node) asked USING (node),
	LATERAL (SELECT asked.positions->m.hub_seq::text) p (place),
	LATERAL (SELECT CASE WHEN r.state NOT IN ('current', 'spare') THEN r.state
		WHEN r.high = (place->>0)::bigint THEN 'current' WHEN r.high < (place->>0)::bigint THEN 'spent'
		ELSE r.state END) now (state)
$$;

CREATE VIEW repcoord.id_ranges AS SELECT * FROM repcoord.range_rows();
COMMENT ON VIEW repcoord.id_ranges IS 'the ranges of managed sequences';

CREATE FUNCTION repcoord.uuidv7() RETURNS uuid
	PARALLEL RESTRICTED LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_uuidv7';
COMMENT ON ROUTINE repcoord.uuidv7 IS 'a UUID that rises with time';
