-- What each round does with its source's manifest.

-- Bring a subscription's tables into line with its source's manifest.
--
-- The manifest is of now, while the stream may have earlier DDL still to replay.  So a table
-- that was published after "applied" waits.  In a fleet, so does one that has changed direction
-- since, as a copy could not stand in for the changes of the old one.  Returns where the first of those was.
CREATE FUNCTION repcoord.refresh_subscription(subscription uuid, manifest jsonb,
	first_state text = 'waiting', applied pg_lsn = NULL, kept pg_lsn = NULL)
RETURNS pg_lsn LANGUAGE plpgsql AS $$
DECLARE
	s repcoord.subscription := (SELECT s FROM repcoord.subscription s WHERE id = subscription);
	later jsonb := (SELECT jsonb_object_agg(e->>'id', e->'since') FROM repcoord.elements(manifest) e
		LEFT JOIN repcoord.subscribed_table t ON t.subscription = s.id AND t.source_id = (e->>'id')::oid
		WHERE CASE WHEN s.in_fleet AND s.ddl AND t.source_id IS NOT NULL THEN repcoord.is_to_come(s, t.source_id, (e->>'since')::pg_lsn)
				ELSE (e->>'since')::pg_lsn >= applied END
			AND (s.ddl AND t.edits_only IS DISTINCT FROM (e->'edits')::boolean
				OR s.in_fleet AND t.state = 'ready' AND t.signature <> e->>'signature'));
	unready jsonb;
	entries jsonb;
	wanted oid[];
	answer jsonb;
	shared text;
BEGIN
	IF s.id IS NULL THEN
		RETURN NULL;
	END IF;

	-- A shared table must have its policy and its ID ranges before it has rows.  The hub cannot set up one that has yet to get its columns, though.
	unready := (SELECT jsonb_object_agg(e->>'id', e->'since') FROM repcoord.elements(manifest) e
		WHERE s.in_fleet AND s.ddl AND e->>'fleet_kind' = 'shared' AND later->(e->>'id') IS NULL AND NOT EXISTS (SELECT FROM repcoord.fleet_table
			WHERE hub_relid = (e->>'id')::oid AND kind = 'shared' AND to_jsonb(operations @> '{by_tenant}') = e->'by_tenant'));
	IF unready IS NOT NULL AND NOT EXISTS (SELECT FROM repcoord.elements(manifest) e WHERE repcoord.is_to_come(s, (e->>'id')::oid, (e->>'turned_at')::pg_lsn)) THEN
		RAISE object_not_in_prerequisite_state USING MESSAGE = 'the hub has yet to set up a shared table here';
	END IF;
	later := coalesce(later || unready, later, unready);
	manifest := (SELECT jsonb_agg(e) FROM repcoord.elements(manifest) e WHERE later->(e->>'id') IS NULL);
	PERFORM repcoord.make_way(s, (SELECT jsonb_agg(e) FROM repcoord.elements(manifest) e WHERE e->'edits' <> 'true' OR EXISTS (
		SELECT FROM repcoord.followed_table WHERE (source, source_id) = (s.source, (e->>'id')::oid)))) WHERE s.ddl;
	entries := repcoord.place_manifest(s, manifest);
	wanted := ARRAY(SELECT (e->>'id')::oid FROM repcoord.elements(entries) e
		WHERE s.create_tables AND repcoord.needs_definition(e) OR s.ddl AND NOT EXISTS (
			SELECT FROM repcoord.followed_table WHERE source = s.source AND source_id = (e->>'id')::oid
				AND relid = (e->>'target')::oid));
	shared := (SELECT format('%I.%I', e->>'target_schema', e->>'target_name') FROM repcoord.elements(entries) e GROUP BY 1 HAVING count(*) > 1 LIMIT 1);
	IF shared IS NOT NULL THEN
		RAISE duplicate_table USING
			MESSAGE = format('several tables of the source map to table %s', shared),
			HINT = 'Map each to a table of its own, or use one subscription for each.';
	END IF;

	PERFORM repcoord.raise_event('hub_reached', s.id::text) WHERE s.in_fleet AND s.ddl;
	PERFORM repcoord.list_objects(s, wanted || ARRAY(SELECT (e->>'id')::oid FROM repcoord.elements(entries) e WHERE e ? 'rule_changed'))
	WHERE repcoord.follows_objects(s);
	IF wanted <> '{}' THEN
		SELECT repcoord.remote_value(c.dsn, format('node "%s"', s.source),
			format('SELECT jsonb_build_array(repcoord.definitions(%L, %L), repcoord.serve_wal_end())', s.sets, wanted)) INTO answer
		FROM repcoord.connection c WHERE c.id = s.id;
		PERFORM repcoord.provide_tables(entries, answer->0, s.name_map, s.owner) WHERE s.create_tables;
		PERFORM repcoord.start_following(s, entries, answer->0, (answer->>1)::pg_lsn);
		PERFORM repcoord.raise_event('tables_provided', s.id::text,
			(SELECT jsonb_agg(e)::text FROM repcoord.elements(entries) e WHERE (e->>'id')::oid = ANY (wanted)));
	END IF;

	PERFORM repcoord.unpublish_other_tables(s.id, ARRAY(SELECT (e->>'id')::oid FROM repcoord.elements(entries) e));
	PERFORM repcoord.track_table(s, CASE WHEN s.in_fleet AND s.ddl AND (e->>'id')::oid NOT IN (SELECT unnest(wanted)) THEN e || '{"was_followed": true}' ELSE e END,
		first_state, applied, kept) FROM repcoord.elements(entries) e;
	PERFORM repcoord.loosen_keys(s), repcoord.settle_objects(s), repcoord.make_waiting_parts(s);
	RETURN (SELECT min(value::pg_lsn) FROM jsonb_each_text(later));
END
$$;
