-- New ranges for a node that has been promoted or restored.
--
-- The node it replaces may have issued ids, and as a hub granted ranges, that this one knows
-- nothing of.  So it gives up what it held.  A hub also asks its workers what they hold, and
-- leaves a gap for the grants that nobody can tell it of.  Each gap has a random part, lest two
-- restores of one backup go on from the same id.

-- On a worker, for its hub.
CREATE FUNCTION repcoord.held_ranges_body() RETURNS jsonb LANGUAGE sql AS $$
	SELECT jsonb_build_object('seal', md5(repcoord.seal()::text || (SELECT edition FROM repcoord.local_node))::uuid,
		'hub_edition', (SELECT edition FROM repcoord.node WHERE role = 'hub'),
		'sequences', (SELECT coalesce(jsonb_agg(hub_seq::bigint), '[]') FROM repcoord.managed_sequence),
		'ledger_ends', (SELECT coalesce(jsonb_agg(jsonb_build_object('hub_seq', hub_seq, 'name', repcoord.qualified(seq), 'ledger_end', ledger_end)), '[]')
						FROM repcoord.managed_sequence JOIN repcoord.accepted_share USING (hub_seq, method) WHERE method = 'range'),
		'ranges', (SELECT jsonb_agg(jsonb_build_object('hub_seq', m.hub_seq, 'low', low, 'high', high, 'state', state))
				   FROM repcoord.id_range JOIN repcoord.managed_sequence m USING (seq)))
$$;
SELECT repcoord.make_gate('held_ranges');

-- On a worker: the hub has given some of these ids to another node.
CREATE FUNCTION repcoord.abandon_ranges_body(hub_seq oid) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.require_relation(seq), repcoord.give_up_ranges(seq), repcoord.lock_sequence(seq), repcoord.exhaust_sequence(seq)
	FROM repcoord.managed_sequence m WHERE m.hub_seq = $1
$$;
SELECT repcoord.make_gate('abandon_ranges');

-- Enter what a worker holds and the ledger lacks.  Returns the sequences in which that has been given again.
CREATE FUNCTION repcoord.reclaim_ranges(worker text, held jsonb) RETURNS SETOF oid LANGUAGE plpgsql AS $$
DECLARE
	r record;
BEGIN
	FOR r IN SELECT m.seq, h.* FROM jsonb_to_recordset(coalesce(nullif(held->'ranges', 'null'), '[]'))
				h (hub_seq oid, low bigint, high bigint, state text)
			JOIN repcoord.managed_sequence m USING (hub_seq)
			WHERE m.method = 'range' AND NOT EXISTS (SELECT FROM repcoord.id_range x
				WHERE (x.seq, x.node, x.low, x.high) = (m.seq, worker, h.low, h.high)) LOOP
		UPDATE repcoord.managed_sequence SET next_id = repcoord.first_above(next_id, step, r.high) WHERE seq = r.seq;
		INSERT INTO repcoord.id_range VALUES (r.seq, worker, r.low, r.high, r.state) ON CONFLICT DO NOTHING;
		IF NOT FOUND THEN
			RAISE WARNING 'ids % to % of sequence % have been given to node "%" and to another', r.low, r.high, r.seq, worker
				USING DETAIL = 'The hub lost the record of that grant, and could not reach the worker when it took over.';
			RETURN QUERY SELECT r.hub_seq WHERE r.state IN ('current', 'spare');
		END IF;
	END LOOP;

	-- After an earlier restore of the same dump, the worker knows the sequence by another OID.
	FOR r IN SELECT m.seq, h.ledger_end FROM jsonb_to_recordset(held->'ledger_ends') h (hub_seq oid, name text, ledger_end numeric)
			JOIN repcoord.managed_sequence m ON h.name = repcoord.qualified(m.seq) OR h.hub_seq = m.hub_seq
			WHERE m.method = 'range' AND m.next_id < h.ledger_end LOOP
		UPDATE repcoord.managed_sequence SET next_id = repcoord.first_above(next_id, step, r.ledger_end - 1) WHERE seq = r.seq;
	END LOOP;
END
$$;

-- Before the hub sends a worker its shares: one that has lost a sequence may have used those.
CREATE FUNCTION repcoord.replace_lost_shares(w repcoord.worker, held jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	m repcoord.managed_sequence;
BEGIN
	FOR m IN SELECT x.* FROM repcoord.managed_sequence x, repcoord.local_node l
			WHERE x.method = 'range' AND held->>'hub_edition' = l.edition::text AND w.seal::text <> held->>'seal'
				AND NOT held->'sequences' @> to_jsonb(x.hub_seq::bigint) LOOP
		UPDATE repcoord.id_range SET state = 'spent' WHERE seq = m.seq AND node = w.name AND state <> 'allocated';
		PERFORM repcoord.grant_first_ids(m, n) FROM repcoord.node n WHERE n.name = w.name;
	END LOOP;
	UPDATE repcoord.worker SET seal = (held->>'seal')::uuid WHERE name = w.name AND seal::text <> held->>'seal';
END
$$;

CREATE FUNCTION repcoord.give_up_ranges(seq regclass) RETURNS void LANGUAGE sql AS $$
	UPDATE repcoord.id_range r SET state = 'spent'
	WHERE r.seq = give_up_ranges.seq AND state = 'spare' AND node = (SELECT name FROM repcoord.local_node);

	-- The range was not used up, which says nothing of the rate of use.
	UPDATE repcoord.managed_sequence m SET spare_ids = 0, entered_at = clock_timestamp() - interval '1 hour'
	WHERE m.seq = give_up_ranges.seq;
$$;

-- From 1 to 2.  Unlike random(), it does not follow setseed().
CREATE FUNCTION repcoord.stretch() RETURNS numeric LANGUAGE sql AS $$
	SELECT 1 + ('x' || left(gen_random_uuid()::text, 8))::bit(32)::bigint / 4294967296.0
$$;

-- Room for four of the largest ranges for each node, within an eighth of the ids that are left,
-- and up to as much again.
CREATE FUNCTION repcoord.skip_lost_grants(m repcoord.managed_sequence) RETURNS void LANGUAGE sql AS $$
	UPDATE repcoord.managed_sequence x SET next_id = repcoord.first_above(x.next_id, x.step, known + repcoord.stretch() * least(
		greatest(div(repcoord.last_id(x) - known, 8), 0),
		4 * (SELECT count(*) FROM repcoord.node WHERE is_local OR role = 'worker')
			* greatest(coalesce(x.range_size, 0) * x.step, (SELECT max(high::numeric - low + 1) FROM repcoord.id_range WHERE seq = x.seq))))
	FROM (SELECT greatest(next_id - 1, repcoord.highest_stored(seq, next_id, repcoord.last_id(m)))
		  FROM repcoord.managed_sequence WHERE seq = m.seq) floor (known)
	WHERE x.seq = m.seq
$$;

CREATE FUNCTION repcoord.highest_id(seq oid) RETURNS bigint SECURITY DEFINER LANGUAGE sql AS $$
	SELECT repcoord.require_peer();
	SELECT repcoord.highest_stored(m.seq, 0, repcoord.last_id(m)) FROM repcoord.managed_sequence m WHERE m.hub_seq = highest_id.seq;
$$;

-- A stripe cannot be given up.  The node goes on well above every id that it or its hub knows of.
-- Until the sequence is next used, only its start tells where that was.
CREATE FUNCTION repcoord.skip_in_stripe(m repcoord.managed_sequence) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.alter_sequence(m.seq, format('START %s RESTART', least(seqmax - (seqmax - seqstart) % seqincrement,
		repcoord.first_above(seqstart, seqincrement, known + repcoord.stretch() * least(div(seqmax - known, 32),
			seqincrement * CASE WHEN seqmax > 2147483647 THEN 1e9 ELSE 1e6 END)))))
	FROM pg_sequence, LATERAL (SELECT greatest(seqstart, repcoord.highest_stored(m.seq, seqmin, seqmax),
		(SELECT max(last_value) FROM repcoord.fenced_sequence WHERE seq = m.seq),
		(SELECT (repcoord.try_remote(c.dsn, s.source, format('SELECT repcoord.highest_id(%L)', m.hub_seq))).value::bigint
		 FROM repcoord.subscription s JOIN repcoord.connection c USING (id), repcoord.local_node l
		 WHERE s.in_fleet AND l.role = 'worker'))::numeric) floor (known)
	WHERE seqrelid = m.seq
$$;

-- Call on a hub before its OIDs are renewed, as the workers know the old ones.
CREATE FUNCTION repcoord.recover_ledger() RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.reclaim_ranges(w.name, (repcoord.try_remote(c.dsn, w.name, 'SELECT repcoord.held_ranges()')).value::jsonb)
	FROM repcoord.worker w JOIN repcoord.connection c ON c.id = w.subscription;
	SELECT repcoord.skip_lost_grants(m) FROM repcoord.managed_sequence m WHERE method = 'range' AND next_id IS NOT NULL;
$$;

-- The sequences are fenced and locked.  One that gets no range here stays so, until the coordinator has one.
CREATE FUNCTION repcoord.renew_ranges() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	m repcoord.managed_sequence;
	problem text;
BEGIN
	FOR m IN SELECT * FROM repcoord.managed_sequence ORDER BY seq LOOP
		IF m.method = 'stripe' THEN
			PERFORM repcoord.skip_in_stripe(m);
			CONTINUE;
		END IF;

		PERFORM repcoord.give_up_ranges(m.seq);
		CONTINUE WHEN problem IS NOT NULL;
		BEGIN
			PERFORM repcoord.fetch_spare(m.seq);
			PERFORM repcoord.enter_range(repcoord.own_range(m.seq, 'spare'));
		EXCEPTION WHEN connection_exception OR admin_shutdown OR crash_shutdown OR cannot_connect_now OR object_not_in_prerequisite_state THEN
			problem := SQLERRM;
			RAISE WARNING 'this node has no ids until it reaches its hub: %', problem;
		WHEN sequence_generator_limit_exceeded THEN
			RAISE WARNING '%', SQLERRM;
		END;
	END LOOP;
	DELETE FROM repcoord.fenced_sequence;
END
$$;
