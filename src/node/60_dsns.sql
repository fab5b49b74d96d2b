-- Keeping the DSNs.

-- A DSN belongs to its subscription's owner.  The node's own belongs to its fleet's, or to whoever first gives it.
CREATE FUNCTION repcoord.set_connection(id uuid, dsn text) RETURNS void LANGUAGE sql AS $$
	INSERT INTO repcoord.connection AS c VALUES (id, dsn, coalesce(
		(SELECT owner FROM repcoord.subscription s WHERE s.id = $1 OR in_fleet ORDER BY s.id <> $1 LIMIT 1), repcoord.principal()))
	ON CONFLICT ON CONSTRAINT connection_pkey DO UPDATE SET dsn = excluded.dsn
	WHERE c.dsn <> excluded.dsn;
	SELECT repcoord.confine(c.dsn) FROM repcoord.connection c WHERE c.id = $1 AND NOT repcoord.is_superuser(owner);
$$;

CREATE FUNCTION repcoord.dsn_of(id uuid, node text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	found_dsn text := (SELECT dsn FROM repcoord.connection c WHERE c.id = dsn_of.id);
BEGIN
	IF found_dsn IS NULL THEN
		RAISE object_not_in_prerequisite_state USING MESSAGE = format('the DSN of node "%s" is not known here', node),
			DETAIL = 'A dump holds no DSNs.', HINT = 'Give it with repcoord.set_dsn().';
	END IF;
	RETURN found_dsn;
END
$$;

-- Does the DSN lead to this very database?  Returns null if so, and otherwise what it leads to.
CREATE FUNCTION repcoord.misdirection(dsn text, OUT problem text, OUT reaches_original boolean)
LANGUAGE sql AS $$
	SELECT CASE WHEN dsn IS NULL THEN 'it has no DSN'
			WHEN answer.error IS NOT NULL THEN answer.error
			WHEN (reached->>'system', reached->>'seal') IS DISTINCT FROM (repcoord.this_system(), repcoord.seal()::text)
				THEN 'its DSN leads to another database' END,
		coalesce(reached->>'uuid' = l.uuid::text AND reached->>'standing' IN ('sound', 'frozen', 'upgrading')
			AND (reached->>'system', reached->>'seal') <> (repcoord.this_system(), repcoord.seal()::text), false)
	FROM repcoord.local_node l, repcoord.try_remote(dsn, l.name, 'SELECT repcoord.describe_source(NULL)') answer,
		LATERAL (SELECT answer.value::jsonb) r (reached)
$$;

CREATE FUNCTION repcoord.check_new_dsn(n repcoord.node, dsn text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	label text := format('node "%s"', n.name);
	reached jsonb := repcoord.probe(dsn, label);
BEGIN
	IF n.is_local AND (repcoord.misdirection(dsn)).problem IS NULL THEN
		RETURN;
	ELSIF NOT n.is_local AND reached->>'system' <> repcoord.this_system() AND (reached->>'system' = n.system
			OR (reached->'installed')::boolean AND n.uuid::text = repcoord.remote_value(dsn, label,
				'SELECT uuid FROM repcoord.identify_node()')) THEN
		RETURN;
	END IF;
	RAISE invalid_parameter_value USING
		MESSAGE = format('the DSN does not lead to %s', CASE WHEN n.is_local THEN 'this database' ELSE label END),
		DETAIL = format('It reaches a database named "%s".', reached->>'database'),
		HINT = 'If it will work only later, or only from other nodes, pass check_dsn => false.';
END
$$;

-- A stream that has stopped tries again.
CREATE FUNCTION repcoord.store_dsn(n repcoord.node, dsn text) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.require_fleet() WHERE n.role <> 'peer';
	SELECT repcoord.set_connection(n.uuid, dsn) WHERE n.is_local;
	SELECT repcoord.set_connection(id, dsn) FROM repcoord.subscription WHERE source = n.name;
	UPDATE repcoord.subscription SET resumes = resumes + 1 WHERE source = n.name;
	SELECT repcoord.raise_event('dsn_changed', n.name);
$$;

CREATE FUNCTION repcoord.source_value(s repcoord.subscription, query text) RETURNS text LANGUAGE sql AS $$
	SELECT repcoord.remote_value(repcoord.dsn_of(s.id, s.source), format('node "%s"', s.source), query)
$$;
