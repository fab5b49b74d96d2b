-- A node's own ranges: taking them up, rolling over, and fetching more.

-- Altering a sequence waits for its users, and makes sessions drop the ids that they have cached.
CREATE FUNCTION repcoord.lock_sequence(seq regclass) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.alter_sequence(seq, 'NO CYCLE')
$$;

-- The server's own nextval(), which neither borrows nor rolls over.
CREATE FUNCTION repcoord.plain_nextval(regclass) RETURNS bigint STRICT LANGUAGE internal AS 'nextval_oid';

-- Have nextval() fail until the sequence is given more ids.
CREATE FUNCTION repcoord.exhaust_sequence(seq regclass) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.alter_sequence(seq, 'RESTART ' || seqmax), repcoord.plain_nextval(seq) FROM pg_sequence WHERE seqrelid = seq
$$;

CREATE FUNCTION repcoord.own_range(seq regclass, state text) RETURNS repcoord.id_range LANGUAGE sql AS $$
	SELECT r.* FROM repcoord.id_range r JOIN repcoord.node n ON n.name = r.node AND n.is_local
	WHERE r.seq = own_range.seq AND r.state = own_range.state ORDER BY low LIMIT 1
$$;

-- The coordinator reads only managed_sequence, so that has to know the spare's size.
CREATE FUNCTION repcoord.note_spare(seq regclass) RETURNS void LANGUAGE sql AS $$
	UPDATE repcoord.managed_sequence m
	SET spare_ids = (SELECT coalesce(floor((high - repcoord.first_above(low, m.step, m.lent_until)) / m.step) + 1, 0) FROM repcoord.own_range(m.seq, 'spare'))
	WHERE m.seq = note_spare.seq
$$;

-- "floor" is an id that is taken already.  The lock comes last, as inserts wait for it.
CREATE FUNCTION repcoord.enter_range(r repcoord.id_range, floor bigint = NULL) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	old repcoord.id_range := repcoord.own_range(r.seq, 'current');
	m repcoord.managed_sequence;
BEGIN
	UPDATE repcoord.id_range SET state = CASE WHEN low = r.low THEN 'current' ELSE 'spent' END
	WHERE seq = r.seq AND node = r.node AND state IN ('current', 'spare') AND low <= r.low;

	-- The next range should last an hour at the rate at which the last one went.
	UPDATE repcoord.managed_sequence SET entered_at = clock_timestamp(),
		wanted = CASE WHEN entered_at IS NOT NULL THEN (old.high - old.low + 1.0) / step END
			* least(16, 3600 / greatest(extract(epoch FROM clock_timestamp() - entered_at), 1))
	WHERE seq = r.seq RETURNING * INTO m;
	PERFORM repcoord.note_spare(r.seq);
	floor := greatest(floor, m.lent_until);

	PERFORM repcoord.alter_sequence(r.seq, format('INCREMENT %s MINVALUE %s MAXVALUE %s START %s RESTART',
		m.step, r.low, r.high, least(repcoord.first_above(r.low, m.step, floor), r.high)));
	PERFORM repcoord.plain_nextval(r.seq) WHERE repcoord.first_above(r.low, m.step, floor) > r.high;
END
$$;

CREATE FUNCTION repcoord.enter_stripe(seq regclass, share jsonb) RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	step bigint := (share->'step')::bigint * (share->'max_nodes')::int;
	first numeric := (share->'next_id')::numeric + (share->'stripe')::int * (share->'step')::bigint;
BEGIN
	PERFORM repcoord.lock_sequence(seq);
	first := repcoord.first_above(first, step, repcoord.highest_stored(seq, first, (share->'last_id')::bigint));
	UPDATE repcoord.id_range r SET state = 'spent' WHERE r.seq = seq AND r.state IN ('current', 'spare')
		AND r.node = (SELECT name FROM repcoord.local_node);
	PERFORM repcoord.alter_sequence(seq, format('INCREMENT %s MINVALUE %s MAXVALUE %s START %2$s RESTART',
		step, first, share->'last_id'));
END
$$;

-- Put a share from id_share() into effect.  What this node has had before is ignored.
CREATE FUNCTION repcoord.accept_share(seq regclass, share jsonb) RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	old repcoord.managed_sequence := (SELECT m FROM repcoord.managed_sequence m WHERE m.seq = seq);
	taken bigint;
	is_new boolean;
BEGIN
	UPDATE repcoord.accepted_share SET ledger_end = greatest(ledger_end, (share->'next_id')::numeric)
	WHERE hub_seq = (share->>'hub_seq')::oid AND method = share->>'method';
	IF old.method = share->>'method' THEN
		RETURN;
	END IF;

	INSERT INTO repcoord.accepted_share VALUES ((share->>'hub_seq')::oid, share->>'method', (share->'next_id')::numeric)
	ON CONFLICT DO NOTHING;
	is_new := FOUND;
	IF NOT is_new AND share->>'method' = 'stripe' THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = format('this node''s stripe of sequence %s has been used by an earlier sequence', seq),
			DETAIL = 'There is no telling how far that one got.',
			HINT = 'Call repcoord.remove_worker() on the hub, and add the worker again with a new node_id.';
	END IF;

	INSERT INTO repcoord.managed_sequence (seq, hub_seq, method, step, max_nodes)
	VALUES (seq, (share->>'hub_seq')::oid, share->>'method', (share->'step')::bigint, (share->>'max_nodes')::int)
	ON CONFLICT ON CONSTRAINT managed_sequence_pkey DO UPDATE SET method = excluded.method, max_nodes = excluded.max_nodes;
	IF share->>'method' = 'stripe' THEN
		PERFORM repcoord.enter_stripe(seq, share);
		RETURN;
	END IF;

	INSERT INTO repcoord.id_range SELECT seq, l.name, (r->0)::bigint, (r->1)::bigint, 'spare'
	FROM repcoord.local_node l, repcoord.elements(share->'ranges') r;
	PERFORM repcoord.lock_sequence(seq);

	-- Ranges that an earlier sequence had count as used up, so the coordinator fetches others.
	SELECT CASE WHEN is_new THEN repcoord.highest_stored(seq, min(low), max(high)) ELSE max(high) END INTO taken
	FROM repcoord.id_range r WHERE r.seq = seq;
	PERFORM repcoord.enter_range(coalesce(
		(SELECT r FROM repcoord.id_range r WHERE r.seq = seq AND r.low <= taken ORDER BY r.low DESC LIMIT 1),
		repcoord.own_range(seq, 'spare')), taken);
END
$$;

-- The DSN of whoever keeps the ledger.
CREATE FUNCTION repcoord.ledger_dsn() RETURNS text LANGUAGE sql AS $$
	SELECT CASE WHEN role = 'worker' THEN (SELECT repcoord.dsn_of(id, source) FROM repcoord.subscription WHERE in_fleet)
		ELSE repcoord.dsn_of(uuid, name) END
	FROM repcoord.local_node
$$;

-- The grant is on disk when this returns, whatever becomes of our own transaction.
CREATE FUNCTION repcoord.ask_ledger(m repcoord.managed_sequence, state text, needed bigint) RETURNS repcoord.id_range
LANGUAGE sql AS $$
	SELECT m.seq, r.* FROM repcoord.local_node l, jsonb_to_record(repcoord.remote_value(repcoord.ledger_dsn(),
		CASE WHEN l.role = 'worker' THEN 'the hub' ELSE format('node "%s"', l.name) END,
		format('SELECT set_config(''synchronous_commit'', ''local'', false) '
			'WHERE current_setting(''synchronous_commit'') = ''off''; '
			'SELECT repcoord.serve_ids(%L, %L, %L, %L, %L, %L)',
			l.uuid, m.hub_seq, state, (repcoord.own_range(m.seq, 'current')).low, needed, m.wanted),
		CASE WHEN needed IS NULL THEN 2000 ELSE 30000 END)::jsonb) r (node text, low bigint, high bigint, state text)
$$;

-- Get a new spare range, in place of any that we have.
CREATE FUNCTION repcoord.fetch_spare(seq regclass, needed bigint = NULL) RETURNS void
LANGUAGE plpgsql SET lock_timeout = '2s' AS $$
#variable_conflict use_variable
DECLARE
	node repcoord.local_node := repcoord.require_node();
	m repcoord.managed_sequence;
	granted repcoord.id_range;
BEGIN
	SELECT * INTO m FROM repcoord.managed_sequence x WHERE x.seq = seq AND x.method = 'range' FOR UPDATE;
	IF NOT FOUND OR m.spare_ids >= coalesce(needed, 1) THEN
		RETURN;
	END IF;

	UPDATE repcoord.id_range r SET state = 'spent' WHERE r.seq = seq AND r.node = node.name AND r.state = 'spare';
	IF node.role = 'worker' THEN
		granted := repcoord.ask_ledger(m, 'spare', needed);
		INSERT INTO repcoord.id_range VALUES (granted.*);
	ELSE
		PERFORM repcoord.grant_range(seq, node.name, 'spare', needed, m.wanted);
	END IF;
	PERFORM repcoord.note_spare(seq);
END
$$;

-- Move on to the spare range, if the sequence still ends at "high".  Returns false if
-- a transaction that has used the sequence is in the way.
CREATE FUNCTION repcoord.roll_over(seq regclass, high bigint) RETURNS boolean
LANGUAGE plpgsql SET lock_timeout = '50ms' AS $$
#variable_conflict use_variable
DECLARE
	spare repcoord.id_range;
BEGIN
	PERFORM FROM repcoord.managed_sequence m WHERE m.seq = seq FOR UPDATE;
	spare := repcoord.own_range(seq, 'spare');
	IF spare.low IS NOT NULL AND (repcoord.own_range(seq, 'current')).high = high THEN
		PERFORM repcoord.enter_range(spare);
	END IF;
	RETURN true;
EXCEPTION WHEN lock_not_available THEN
	RETURN false;
END
$$;

-- For a transaction that has the sequence to itself.  With no ids to be had, it goes on to the end of its range.
CREATE FUNCTION repcoord.roll_over_alone(seq regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.fetch_spare(seq), repcoord.roll_over(seq, (repcoord.own_range(seq, 'current')).high);
EXCEPTION WHEN connection_exception OR sequence_generator_limit_exceeded THEN
	NULL;
END
$$;

-- The spare's ids up to that one are not to be issued from the sequence.
CREATE FUNCTION repcoord.take_from_spare(seq regclass, id bigint) RETURNS void LANGUAGE sql AS $$
	UPDATE repcoord.managed_sequence m SET lent_until = greatest(lent_until, id) WHERE m.seq = $1;
	UPDATE repcoord.id_range r SET state = 'spent' FROM repcoord.managed_sequence m, repcoord.node n
	WHERE (r.seq, m.seq, r.node, r.state) = ($1, $1, n.name, 'spare') AND n.is_local AND repcoord.first_above(low, step, id) > high;
	SELECT repcoord.note_spare($1);
$$;

-- Returns a block's first id, its count and its step, or null.  What is left of it at the rollover is wasted, so it is small.
CREATE FUNCTION repcoord.lend_ids(seq regclass) RETURNS text LANGUAGE plpgsql SET lock_timeout = '50ms' AS $$
DECLARE
	m repcoord.managed_sequence;
	spare repcoord.id_range;
	first bigint;
	count bigint;
BEGIN
	SELECT * INTO m FROM repcoord.managed_sequence x WHERE x.seq = $1 AND spare_ids > 0 FOR UPDATE;
	spare := repcoord.own_range(m.seq, 'spare');
	IF spare.low IS NULL THEN
		RETURN NULL;
	END IF;
	first := repcoord.first_above(spare.low, m.step, m.lent_until);
	count := least(m.spare_ids, greatest((spare.high - spare.low) / m.step / 32, 16));
	PERFORM repcoord.take_from_spare(seq, first + (count - 1) * m.step);
	RETURN concat_ws(' ', first, count, m.step);
END
$$;

-- A node that joins has ids of ours, up to this one.
CREATE FUNCTION repcoord.skip_ids_body(hub_seq oid, id bigint) RETURNS void LANGUAGE plpgsql SET lock_timeout = '1500ms' AS $$
DECLARE
	seq regclass;
	s pg_sequence;
	next numeric;
BEGIN
	SELECT m.seq INTO STRICT seq FROM repcoord.managed_sequence m WHERE m.hub_seq = $1 FOR UPDATE;
	PERFORM repcoord.require_relation(seq), repcoord.lock_sequence(seq);
	SELECT * INTO s FROM pg_sequence WHERE seqrelid = seq;
	next := repcoord.first_above(repcoord.next_value(seq), s.seqincrement, id);
	IF id > s.seqmax THEN
		PERFORM repcoord.take_from_spare(seq, id);
	ELSIF next > s.seqmax THEN
		PERFORM repcoord.exhaust_sequence(seq);
	ELSIF next > repcoord.next_value(seq) THEN
		PERFORM repcoord.alter_sequence(seq, format('START %s RESTART', next));
	END IF;
END
$$;
SELECT repcoord.make_gate('skip_ids');

CREATE FUNCTION repcoord.ids_left(seq regclass) RETURNS bigint LANGUAGE sql AS $$
	SELECT greatest(floor((seqmax - repcoord.next_value(seq)) / seqincrement) + 1, 0)
	FROM pg_sequence WHERE seqrelid = seq
$$;

-- One attempt of reserve_ids(), in a transaction of its own.
CREATE FUNCTION repcoord.try_reserve(seq oid, count bigint) RETURNS boolean SECURITY DEFINER LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.require_peer();

	-- The coordinator must not roll over between our look and our request.
	PERFORM FROM repcoord.managed_sequence m WHERE m.seq = try_reserve.seq FOR UPDATE;
	IF repcoord.ids_left(seq) >= count THEN
		RETURN true;
	END IF;
	PERFORM repcoord.fetch_spare(seq, count);
	RETURN repcoord.roll_over(seq, (repcoord.own_range(seq, 'current')).high) AND repcoord.ids_left(seq) >= count;
END
$$;

-- With no more ranges to come, the keeper of the ledger can have all that is above them.
-- A copy that leaves its original's fleet gets its sequences back as they were.
CREATE FUNCTION repcoord.release_sequences() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.alter_sequence(m.seq, format('RESTART %s', least(s.seqmax, f.last_value::numeric + s.seqincrement)))
	FROM repcoord.managed_sequence m JOIN pg_sequence s ON s.seqrelid = m.seq
	JOIN (SELECT seq, max(last_value) AS last_value FROM repcoord.fenced_sequence GROUP BY seq) f ON f.seq = m.seq
	WHERE f.last_value IS NOT NULL;
	PERFORM repcoord.alter_sequence(m.seq, format('MAXVALUE %s RESTART %s', repcoord.last_id(m), m.next_id))
	FROM repcoord.managed_sequence m WHERE m.method = 'range' AND m.next_id < repcoord.last_id(m);

	DELETE FROM repcoord.fenced_sequence;
	DELETE FROM repcoord.id_range;
	DELETE FROM repcoord.id_stripe;
	DELETE FROM repcoord.accepted_share;
	DELETE FROM repcoord.managed_sequence;
END
$$;

CREATE FUNCTION repcoord.on_relation_dropped_in_ids(dropped oid) RETURNS void LANGUAGE sql AS $$
	DELETE FROM repcoord.id_range WHERE seq = dropped;
	DELETE FROM repcoord.id_stripe WHERE seq = dropped;
	DELETE FROM repcoord.managed_sequence WHERE seq = dropped;
$$;
