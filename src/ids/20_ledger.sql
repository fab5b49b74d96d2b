-- The ledger of ID ranges, which the hub keeps, or a node that has no hub.
--
-- A node's range is its sequence's own bounds, so running out is an error and never
-- a duplicate.  No id that has been in a range is in another.

CREATE FUNCTION repcoord.type_limit(type oid) RETURNS bigint IMMUTABLE LANGUAGE sql AS $$
	SELECT CASE type WHEN 'int2'::regtype THEN 32767 WHEN 'int4'::regtype THEN 2147483647
		ELSE 9223372036854775807 END
$$;

-- The columns of integer or numeric type that a sequence feeds.
CREATE FUNCTION repcoord.fed_columns(seq regclass)
RETURNS TABLE (relid regclass, name name, max_value bigint) STABLE LANGUAGE sql AS $$
	SELECT a.attrelid, a.attname, repcoord.type_limit(type)
	FROM repcoord.column_sequences s
	JOIN pg_attribute a ON (a.attrelid, a.attnum) = (s.relid, s.attnum)
	JOIN pg_class c ON c.oid = a.attrelid AND c.relkind IN ('r', 'p'),
	LATERAL (SELECT (repcoord.wire_type(a.atttypid, -1))[1]::oid) t (type)
	WHERE s.seq = fed_columns.seq AND type::regtype IN ('int2', 'int4', 'int8', 'numeric')
		AND NOT EXISTS (SELECT FROM repcoord.column_sequences p JOIN pg_inherits i ON i.inhparent = p.relid
						WHERE p.seq = s.seq AND i.inhrelid = s.relid)
$$;

-- The highest id between the bounds that the sequence's columns hold.
CREATE FUNCTION repcoord.highest_stored(seq regclass, low numeric, high numeric) RETURNS bigint
LANGUAGE sql SET row_security = off AS $$
	SELECT max(repcoord.query_as(
		format('SELECT ceil(max(%1$I)::numeric) FROM %2$s WHERE %1$I BETWEEN %3$s AND %4$s', name, relid, low, high),
		repcoord.reader(relid))::bigint)
	FROM repcoord.fed_columns(seq)
$$;

-- The first of start, start + step, ... that is above "floor".
CREATE FUNCTION repcoord.first_above(start numeric, step numeric, floor numeric) RETURNS numeric
IMMUTABLE LANGUAGE sql AS $$
	SELECT CASE WHEN floor >= start THEN start + (div(floor - start, step) + 1) * step ELSE start END
$$;

-- It rises when the sequence and its columns get a wider type.
CREATE FUNCTION repcoord.last_id(m repcoord.managed_sequence) RETURNS bigint STABLE LANGUAGE sql AS $$
	SELECT least(m.max_id, repcoord.type_limit(seqtypid), (SELECT min(max_value) FROM repcoord.fed_columns(m.seq)))
	FROM pg_sequence WHERE seqrelid = m.seq
$$;

-- How many ids to give.  Unless the size is fixed, a range takes a small part of what is
-- left, so that a small id space still serves many nodes.
CREATE FUNCTION repcoord.range_length(m repcoord.managed_sequence, available numeric, wanted numeric)
RETURNS numeric STABLE LANGUAGE sql AS $$
	SELECT least(available, coalesce(m.range_size, greatest(100, least(div(available, 32),
		greatest(wanted, seqcache * 1000.0, CASE WHEN repcoord.last_id(m) > 2147483647 THEN 1e9 ELSE 1e6 END)))))
	FROM pg_sequence WHERE seqrelid = m.seq
$$;

-- Enter a range above all others.  It has at least "needed" ids, or exactly that many
-- integers if it is allocated.  "wanted" is what the node's rate of use suggests.
CREATE FUNCTION repcoord.grant_range(seq regclass, node text, state text,
	needed bigint = NULL, wanted numeric = NULL, floor bigint = NULL)
RETURNS repcoord.id_range LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	m repcoord.managed_sequence;
	low numeric;
	high numeric;
	last bigint;
	available numeric;
	granted repcoord.id_range;
BEGIN
	SELECT * INTO m FROM repcoord.managed_sequence x WHERE x.seq = seq AND x.method = 'range' FOR UPDATE;
	IF NOT FOUND THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = format('sequence %s is not managed by ranges', seq), HINT = 'Call repcoord.manage_sequence().';
	END IF;

	-- ALTER SEQUENCE ... AS would lift a bound that is its type's own limit.
	last := least(repcoord.last_id(m), (SELECT repcoord.type_limit(seqtypid) - 1 FROM pg_sequence WHERE seqrelid = seq));
	low := repcoord.first_above(m.next_id, m.step, floor);
	available := floor((last - low) / m.step) + 1;
	IF state = 'allocated' THEN
		high := low + needed - 1;
	ELSE
		high := low + m.step * round(greatest(repcoord.range_length(m, available, wanted), needed,
			least(available, coalesce(needed, 0) * 1.25), 2)) - 1;
	END IF;
	IF (CASE WHEN state = 'allocated' THEN high ELSE high - m.step + 1 END) > last THEN
		RAISE sequence_generator_limit_exceeded USING
			MESSAGE = format('the ids of sequence %s are used up: %s are left to give out', seq, greatest(available, 0)),
			HINT = CASE WHEN last <= 2147483647 AND last IS DISTINCT FROM m.max_id
				THEN 'Change the sequence and its columns to bigint, on every node.'
				ELSE 'Ask for fewer, or use a new sequence with more room.' END;
	END IF;

	-- Some clients take each value for a block of "step" ids that ends at it.
	UPDATE repcoord.managed_sequence x
	SET next_id = repcoord.first_above(low, m.step, high + CASE WHEN state = 'allocated' THEN m.step - 1 ELSE 0 END)
	WHERE x.seq = seq;
	INSERT INTO repcoord.id_range VALUES (seq, node, low, least(high, last), state)
	RETURNING * INTO granted;
	RETURN granted;
END
$$;

CREATE FUNCTION repcoord.grant_stripe(m repcoord.managed_sequence, node repcoord.node) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
	holder text := (SELECT s.node FROM repcoord.id_stripe s WHERE s.seq = m.seq AND s.stripe = grant_stripe.node.node_id);
BEGIN
	IF node.node_id >= m.max_nodes THEN
		RAISE program_limit_exceeded USING
			MESSAGE = format('node "%s" with node_id %s is beyond max_nodes (%s) of striped sequence %s',
				node.name, node.node_id, m.max_nodes, m.seq),
			HINT = format('The hub has stripe 0, and workers can have the node ids 1 to %s.', m.max_nodes - 1);
	ELSIF holder IS NOT NULL THEN
		RAISE duplicate_object USING
			MESSAGE = format('stripe %s of sequence %s has been used by node "%s"', node.node_id, m.seq, holder),
			HINT = 'Give the worker a node_id that no worker has had.';
	END IF;
	INSERT INTO repcoord.id_stripe VALUES (m.seq, node.node_id, node.name);
END
$$;

-- What a node starts with.  "floor" is the highest id that it has used before.
CREATE FUNCTION repcoord.grant_first_ids(m repcoord.managed_sequence, node repcoord.node, floor bigint = NULL)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF m.method = 'stripe' THEN
		PERFORM repcoord.grant_stripe(m, node);
		RETURN;
	END IF;

	PERFORM repcoord.grant_range(m.seq, node.name, 'current', floor => floor);
	BEGIN
		PERFORM repcoord.grant_range(m.seq, node.name, 'spare');
	EXCEPTION WHEN sequence_generator_limit_exceeded THEN
		RAISE WARNING 'node "%" has no spare range: %', node.name, SQLERRM;
	END;
END
$$;

-- What a node must know of a sequence, and of its own share.
CREATE FUNCTION repcoord.id_share(m repcoord.managed_sequence, node text) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_build_object('hub_seq', m.seq::oid::bigint, 'method', m.method, 'step', m.step,
		'max_nodes', m.max_nodes, 'next_id', m.next_id, 'last_id', repcoord.last_id(m),
		'stripe', (SELECT max(stripe) FROM repcoord.id_stripe s JOIN repcoord.node n ON n.node_id = s.stripe
				   WHERE s.seq = m.seq AND s.node = id_share.node AND n.name = s.node),
		'ranges', (SELECT jsonb_agg(jsonb_build_array(low, high) ORDER BY low) FROM repcoord.id_range r
				   WHERE r.seq = m.seq AND r.node = id_share.node AND state IN ('current', 'spare')))
$$;

-- A worker's request.  It says which range it is in, and what else it held is given up:
-- a range that was granted but never arrived cannot be told from one that was used.
CREATE FUNCTION repcoord.serve_ids(node uuid, seq oid, state text, current_low bigint, needed bigint, wanted numeric)
RETURNS jsonb SECURITY DEFINER LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	name text;
BEGIN
	PERFORM repcoord.require_peer(), repcoord.require_node();
	SELECT n.name INTO name FROM repcoord.node n WHERE n.uuid = node AND (n.is_local OR n.role = 'worker');
	IF NOT FOUND OR state NOT IN ('spare', 'allocated') OR needed < 1 THEN
		RAISE insufficient_privilege USING MESSAGE = 'only a node of this fleet can be given ids',
			HINT = 'Add the node with repcoord.add_worker().';
	END IF;

	PERFORM FROM repcoord.managed_sequence m WHERE m.seq = seq FOR UPDATE;
	UPDATE repcoord.id_range r SET state = CASE WHEN r.low = current_low THEN 'current' ELSE 'spent' END
	WHERE state = 'spare' AND r.seq = seq AND r.node = name AND r.state IN ('current', 'spare');
	RETURN to_jsonb(repcoord.grant_range(seq, name, state, needed, wanted)) - 'seq';
END
$$;

CREATE FUNCTION repcoord.owner_in_ledger(seq oid, id bigint) RETURNS text STABLE LANGUAGE sql AS $$
	SELECT node FROM repcoord.id_range r WHERE r.seq = owner_in_ledger.seq AND id BETWEEN low AND high
	UNION ALL
	SELECT s.node FROM repcoord.managed_sequence m JOIN repcoord.id_stripe s USING (seq)
	WHERE m.seq = owner_in_ledger.seq AND id >= m.next_id AND (id - m.next_id) % (m.step * m.max_nodes) = s.stripe * m.step
$$;

CREATE FUNCTION repcoord.serve_id_owner(seq oid, id bigint) RETURNS text SECURITY DEFINER LANGUAGE sql AS $$
	SELECT repcoord.require_peer();
	SELECT repcoord.owner_in_ledger(seq, id);
$$;
