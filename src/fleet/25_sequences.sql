-- How managed sequences reach the workers.

CREATE FUNCTION repcoord.manage_sequences_of(tbl regclass) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.start_managing(seq) FROM repcoord.column_sequences
	WHERE relid = tbl AND seq NOT IN (SELECT m.seq::oid FROM repcoord.managed_sequence m) ORDER BY seq
$$;

-- Those that feed a table which workers write, and those that no table owns; or else some tables'.
CREATE FUNCTION repcoord.sequence_documents(worker text, tables regclass[]) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_agg(repcoord.relation_basics(m.seq) || jsonb_build_object(
		'type', (SELECT format_type(seqtypid, NULL) || ' CACHE ' || seqcache FROM pg_sequence WHERE seqrelid = m.seq),
		'table', fed.hub_relid::bigint, 'column', fed.attname, 'share', repcoord.id_share(m, worker)))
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

-- A worker that has no share yet, in a trial, answers with the highest id that it has used.
CREATE FUNCTION repcoord.accept_sequence(document jsonb, tbl regclass, owner regrole) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
	seq regclass := repcoord.provide_sequence(document, tbl, owner);
	share jsonb := document->'share';
BEGIN
	PERFORM repcoord.check_sequence(seq);
	IF coalesce(share->>'ranges', share->>'stripe') IS NULL THEN
		RETURN greatest(pg_sequence_last_value(seq),
			repcoord.highest_stored(seq, (share->'next_id')::numeric, (share->'last_id')::bigint));
	END IF;
	PERFORM repcoord.accept_share(seq, share);
	RETURN NULL;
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
