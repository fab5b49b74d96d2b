-- How managed sequences reach the workers.

CREATE FUNCTION repcoord.manage_sequences_of(tbl regclass) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.start_managing(seq) FROM repcoord.column_sequences
	WHERE relid = tbl AND seq NOT IN (SELECT m.seq::oid FROM repcoord.managed_sequence m) ORDER BY seq
$$;

-- Where the other nodes will draw their next ids.
CREATE FUNCTION repcoord.others_ids(m repcoord.managed_sequence, worker text) RETURNS TABLE (node text, low numeric, high bigint) STABLE LANGUAGE sql AS $$
	SELECT node, low, high FROM repcoord.id_range WHERE seq = m.seq AND node <> worker AND state IN ('current', 'spare')
	UNION ALL
	SELECT name, m.next_id, repcoord.last_id(m) FROM repcoord.node WHERE m.method = 'stripe' AND name <> worker AND role <> 'peer'
$$;

-- Those that feed a table which workers write, and those that no table owns; or else some tables'.
CREATE FUNCTION repcoord.sequence_documents(worker text, tables regclass[]) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_agg(repcoord.relation_basics(m.seq) || jsonb_build_object(
		'type', (SELECT format_type(seqtypid, NULL) || ' CACHE ' || seqcache FROM pg_sequence WHERE seqrelid = m.seq),
		'table', fed.hub_relid::bigint, 'column', fed.attname, 'share', repcoord.id_share(m, worker),
		'others', (SELECT jsonb_agg(o) FROM repcoord.others_ids(m, worker) o WHERE (SELECT pushed_version FROM repcoord.worker w WHERE w.name = $1) = 0)))
	FROM repcoord.managed_sequence m LEFT JOIN (
		SELECT s.seq, f.hub_relid, a.attname FROM repcoord.fleet_table f
		JOIN repcoord.column_sequences s ON s.relid = f.relid
		JOIN pg_attribute a ON (a.attrelid, a.attnum) = (s.relid, s.attnum)
		WHERE f.kind <> 'distributed' AND (f.relid = ANY (tables)) IS NOT FALSE
			AND a.attname IS DISTINCT FROM f.node_column) fed ON fed.seq = m.seq
	WHERE fed.seq IS NOT NULL OR tables IS NULL AND NOT EXISTS (SELECT FROM pg_depend
		WHERE classid = 'pg_class'::regclass AND objid = m.seq AND refclassid = 'pg_class'::regclass)
$$;

-- The sequence here that stands for one of the hub's.
CREATE FUNCTION repcoord.provide_sequence(document jsonb, tbl regclass, owner regrole) RETURNS regclass
LANGUAGE plpgsql AS $$
DECLARE
	name text := format('%I.%I', document->>'schema', document->>'name');
	local regclass;
BEGIN
	-- The document's names may be ahead of ours.
	SELECT m.seq INTO local FROM repcoord.managed_sequence m JOIN repcoord.column_sequences c ON c.seq = m.seq
	WHERE m.hub_seq = (document->>'id')::oid AND c.relid = tbl;
	IF FOUND THEN
		RETURN local;
	ELSIF tbl IS NOT NULL THEN
		SELECT c.seq INTO local FROM repcoord.column_sequences c
		JOIN pg_attribute a ON (a.attrelid, a.attnum) = (c.relid, c.attnum)
		WHERE c.relid = tbl AND a.attname = document->>'column' ORDER BY c.seq::regclass::text <> name;
		IF NOT FOUND THEN
			RAISE object_not_in_prerequisite_state USING
				MESSAGE = format('column "%s" of table %s takes its values from a sequence on the hub, '
					'but not here', document->>'column', tbl),
				HINT = 'Give the column the same default or identity as on the hub.';
		END IF;
		RETURN local;
	END IF;

	local := coalesce((SELECT min(seq::oid) FROM repcoord.managed_sequence WHERE hub_seq = (document->>'id')::oid),
		to_regclass(name));
	IF local IS NULL THEN
		PERFORM repcoord.provide_schema(document->>'schema', document, owner);
		PERFORM repcoord.run_ddl(format('CREATE SEQUENCE %s AS %s', name, document->>'type'));
		PERFORM repcoord.give_owner('SEQUENCE ' || name, document->>'owner', owner);
		PERFORM repcoord.give_grants('SEQUENCE ' || name, document->'grants');
	END IF;
	RETURN coalesce(local, name::regclass);
END
$$;

-- A worker that has no share yet, in a trial, answers with the "highest" id that it has used, and with the
-- highest that it has "taken" of each other node's.  One that returns has only those that they have issued.
CREATE FUNCTION repcoord.accept_sequence(document jsonb, tbl regclass, owner regrole) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
	seq regclass := repcoord.provide_sequence(document, tbl, owner);
	share jsonb := document->'share';
	stored bigint;
BEGIN
	PERFORM repcoord.check_sequence(seq);
	IF coalesce(share->>'ranges', share->>'stripe') IS NOT NULL THEN
		PERFORM repcoord.accept_share(seq, share);
		RETURN NULL;
	END IF;
	stored := repcoord.highest_stored(seq, 0, (share->'last_id')::bigint);
	RETURN jsonb_build_object('highest', greatest(pg_sequence_last_value(seq), stored), 'taken', (
		SELECT jsonb_agg(o || jsonb_build_object('id', id)) FROM repcoord.elements(document->'others') o,
			LATERAL (SELECT repcoord.highest_stored(seq, (o->'low')::numeric, (o->'high')::bigint) WHERE (o->'low')::numeric <= stored
				AND NOT EXISTS (SELECT FROM repcoord.former_fleet_table) OFFSET 0) found (id)
		WHERE id IS NOT NULL));
END
$$;

-- Have a node pass over the ids that a joining worker has.  One that this transaction has added has drawn none yet.
CREATE FUNCTION repcoord.skip_taken_ids(m repcoord.managed_sequence, joining text, taken jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	n repcoord.node := (SELECT n FROM repcoord.node n WHERE name = taken->>'node');
	problem text;
BEGIN
	IF n.is_local THEN
		PERFORM repcoord.skip_ids(m.hub_seq, (taken->'id')::bigint);
	ELSIF m.method = 'range' AND (SELECT age(xmin) <= 0 AND pushed_version = 0 FROM repcoord.worker WHERE name = n.name) THEN
		UPDATE repcoord.id_range SET state = 'spent' WHERE (seq, node, low) = (m.seq, n.name, (taken->'low')::bigint);
		PERFORM repcoord.grant_range(m.seq, n.name, 'spare');
	ELSE
		SELECT (repcoord.try_remote(repcoord.dsn_of(subscription, name), name, format('SELECT repcoord.skip_ids(%L, %L)', m.hub_seq, taken->>'id'))).error
		INTO problem FROM repcoord.worker WHERE name = n.name;
	END IF;
	IF problem IS NOT NULL THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = format('node "%s" has id %s of sequence %s, which node "%s" may issue and cannot be told to skip', joining, taken->>'id', m.seq, n.name),
			DETAIL = problem, HINT = 'Get that node going, call repcoord.wait_for_sync(), and try again.';
	END IF;
END
$$;

CREATE FUNCTION repcoord.serve_share(node uuid, seq oid) RETURNS jsonb SECURITY DEFINER LANGUAGE sql AS $$
	SELECT repcoord.require_peer();
	SELECT repcoord.id_share(m, n.name) FROM repcoord.managed_sequence m, repcoord.node n WHERE m.seq = $2 AND n.uuid = $1 AND n.role = 'worker';
$$;

-- A sequence that a step has brought gets its range before the step commits, and so before anything draws from it.
CREATE FUNCTION repcoord.fetch_shares(s repcoord.subscription, tbl regclass, definition jsonb) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.accept_share(seq, share) FROM (
		SELECT DISTINCT ON (local.seq) local.seq, theirs FROM repcoord.elements(definition->'columns') c, repcoord.elements(c->'sequences') theirs,
			pg_attribute a JOIN repcoord.column_sequences local ON (local.relid, local.attnum) = (a.attrelid, a.attnum)
		WHERE theirs ? 'managed' AND (a.attrelid, a.attname) = (tbl, c->>'name') AND local.relid = tbl
			AND local.seq NOT IN (SELECT m.seq::oid FROM repcoord.managed_sequence m)
		ORDER BY local.seq, local.seq::regclass::text <> format('%I.%I', theirs->>'schema', theirs->>'name')) unmanaged,
		LATERAL (SELECT repcoord.remote_value(repcoord.dsn_of(s.id, s.source), format('node "%s"', s.source),
			format('SELECT repcoord.serve_share(%L, %L)', (SELECT uuid FROM repcoord.local_node), theirs->>'id'))::jsonb OFFSET 0) served (share)
	WHERE coalesce(share->>'ranges', share->>'stripe') IS NOT NULL
$$;
