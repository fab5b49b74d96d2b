-- Matching a source's manifest with the tables here.
--
-- A placed entry is a manifest's entry with "target_schema", "target_name" and,
-- where that table exists, "target".

-- A table that is known already keeps its target, whatever either is now called.
CREATE FUNCTION repcoord.place_entry(entry jsonb, known oid, name_map jsonb) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
	name text[];
BEGIN
	SELECT ARRAY[nspname, relname] INTO name
	FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = known;
	name := coalesce(name, repcoord.mapped_name(name_map, entry->>'schema', entry->>'name'));
	PERFORM repcoord.check_target_schema(name[1]), repcoord.require_relation(to_regclass(format('%I.%I', name[1], name[2])));
	RETURN entry || jsonb_build_object('target_schema', name[1], 'target_name', name[2],
		'target', to_regclass(format('%I.%I', name[1], name[2]))::oid::bigint);
END
$$;

-- The tables that have the name of a newcomer among a source's entries, which are of now, while the stream has yet to rename or
-- drop them.  "name" is what the source calls them now, or null if it no longer lists them.
CREATE FUNCTION repcoord.tables_in_the_way(s repcoord.subscription, entries jsonb) RETURNS TABLE (relid regclass, source_id oid, name text[])
STABLE LANGUAGE sql AS $$
	SELECT f.relid, f.source_id, (SELECT repcoord.mapped_name(s.name_map, o->>'schema', o->>'name') FROM repcoord.by_id(entries, to_jsonb(f.source_id::bigint)) o WHERE o IS NOT NULL)
	FROM (SELECT e FROM repcoord.elements(entries) e
			WHERE s.ddl AND NOT EXISTS (SELECT FROM repcoord.followed_table f WHERE (f.source, f.source_id) = (s.source, (e->>'id')::oid)) OFFSET 0) newcomers,
		LATERAL (SELECT * FROM repcoord.followed_table f WHERE f.source = s.source
			AND f.relid = to_regclass(format('%I.%I', VARIADIC repcoord.mapped_name(s.name_map, e->>'schema', e->>'name'))) OFFSET 0) f
$$;

-- Such a table takes its new name early.  In a fleet, one that is gone steps aside if its rows are the worker's own, or would pass for them.
CREATE FUNCTION repcoord.make_way(s repcoord.subscription, entries jsonb) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.move_object('TABLE', home, coalesce(name, ARRAY[home[1], repcoord.free_name(home[1], 'repcoord_former_' || source_id)]), NULL, s.owner)
	FROM repcoord.tables_in_the_way(s, entries), repcoord.home_of(relid) home
	WHERE CASE WHEN name IS NOT NULL THEN to_regclass(format('%I.%I', name[1], name[2])) IS NULL
		ELSE s.in_fleet AND EXISTS (SELECT FROM repcoord.elements(entries) e WHERE ARRAY[e->>'schema', e->>'name'] = home AND e->>'kind' <> 'distributed') END
$$;

CREATE FUNCTION repcoord.target_of(entry jsonb) RETURNS regclass STABLE LANGUAGE sql AS $$
	SELECT to_regclass(format('%I.%I', entry->>'target_schema', entry->>'target_name'))
$$;

-- Can the target take the source's rows?
CREATE FUNCTION repcoord.check_target(entry jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	target regclass := repcoord.target_of(entry);
	c record;
BEGIN
	IF target IS NULL THEN
		RAISE undefined_table USING
			MESSAGE = format('table %I.%I does not exist here', entry->>'target_schema', entry->>'target_name'),
			HINT = 'Create it, or subscribe with create_tables => true.';
	END IF;
	PERFORM repcoord.check_table(target, 'replicate into');

	FOR c IN
		SELECT s.name, s.type, s.wire_type, s.generated, a.attname, a.atttypid, a.atttypmod,
			a.attgenerated, (a.attnotnull OR t.typnotnull) AND NOT a.atthasdef
				AND a.attidentity = '' AND t.typdefaultbin IS NULL AS needs_value
		FROM jsonb_to_recordset(entry->'columns') s (name text, type text, wire_type int[], generated text)
		FULL JOIN (SELECT * FROM pg_attribute WHERE attrelid = target AND attnum > 0 AND NOT attisdropped) a
			ON a.attname = s.name
		LEFT JOIN pg_type t ON t.oid = a.atttypid
	LOOP
		IF c.attname IS NULL AND c.generated = '' THEN
			RAISE undefined_column USING
				MESSAGE = format('table %s has no column "%s", which the source sends', target, c.name),
				HINT = format('Run ALTER TABLE %s ADD %I %s, or exclude the column.', target, c.name, c.type);
		ELSIF (c.name IS NULL OR c.generated = 'v') AND c.needs_value THEN
			RAISE not_null_violation USING
				MESSAGE = format('column "%s" of table %s is NOT NULL with no default, and the '
					'source does not send it', c.attname, target),
				HINT = 'Give the column a default, or let it be null.';
		ELSIF c.attgenerated <> '' AND c.generated = '' THEN
			RAISE generated_always USING
				MESSAGE = format('column "%s" of table %s is generated here, but not on the source',
					c.name, target),
				HINT = 'Use ALTER TABLE ... DROP EXPRESSION, or exclude the column.';
		ELSIF c.attgenerated = '' AND c.generated = 'v' THEN
			RAISE generated_always USING
				MESSAGE = format('column "%s" of table %s is virtual on the source, which sends no '
					'value for it', c.name, target),
				HINT = 'Make it a generated column here, or drop it.';
		ELSIF c.attgenerated = ''
				AND NOT repcoord.type_fits(c.wire_type[1], c.wire_type[2], c.atttypid, c.atttypmod) THEN
			RAISE datatype_mismatch USING
				MESSAGE = format('column "%s" of table %s has type %s, which cannot hold every value '
					'of the source''s type %s', c.name, target, format_type(c.atttypid, c.atttypmod), c.type),
				HINT = 'Give the column the source''s type, or a wider one.';
		END IF;
	END LOOP;
END
$$;

-- Is the target missing, or ours and short of the source's partitions or columns?
-- One that follows the source's DDL gets those by itself.
CREATE FUNCTION repcoord.needs_definition(entry jsonb) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT entry->>'target' IS NULL OR EXISTS (SELECT FROM repcoord.created_table c
		WHERE relid = (entry->>'target')::oid AND NOT EXISTS (SELECT FROM repcoord.followed_table WHERE relid = c.relid)
			AND (partitions IS DISTINCT FROM entry->>'partitions' OR entry ? 'rule_changed'))
$$;

-- Make what is missing of the placed entries' tables, with foreign keys last.
CREATE FUNCTION repcoord.provide_tables(entries jsonb, definitions jsonb, name_map jsonb, owner regrole)
RETURNS void LANGUAGE plpgsql
SET DateStyle = 'ISO, YMD' SET IntervalStyle = postgres SET TimeZone = 'UTC'
SET extra_float_digits = 3 SET lc_monetary = 'C' SET xmloption = content
AS $$
DECLARE
	entry jsonb;
	definition jsonb;
	target regclass;
	created jsonb[] := '{}';
	targets jsonb;
BEGIN
	PERFORM repcoord.lock_configuration();
	FOR entry, definition IN
		SELECT e, definitions->(e->>'id') FROM repcoord.elements(entries) e
		WHERE definitions ? (e->>'id') AND repcoord.needs_definition(e)
	LOOP
		target := repcoord.target_of(entry);
		IF target IS NULL THEN
			target := repcoord.create_table(entry->>'target_schema', entry->>'target_name',
				definition, name_map, owner);
			created := created || entry;
		END IF;

		UPDATE repcoord.created_table SET partitions = entry->>'partitions' WHERE relid = target;
		IF FOUND THEN
			PERFORM repcoord.add_columns(target, definition, name_map, owner);
			PERFORM repcoord.add_partitions(target, definition, name_map, owner);
		END IF;
	END LOOP;

	SELECT jsonb_object_agg(e->>'id', repcoord.target_of(e)::oid::bigint) INTO targets
	FROM repcoord.elements(entries) e;
	PERFORM repcoord.add_foreign_keys(repcoord.target_of(e), definitions->(e->>'id'), targets)
	FROM unnest(created) e;
END
$$;

-- A hub takes from a worker only the tables that it collects, or did when they began.  A worker takes
-- the hub's edits of a table once it has been set up to have that collected.
CREATE FUNCTION repcoord.place_manifest(s repcoord.subscription, manifest jsonb) RETURNS jsonb
LANGUAGE sql AS $$
	SELECT coalesce(jsonb_agg(repcoord.place_entry(e, coalesce(f.relid, t.target), s.name_map)
		|| CASE WHEN t.signature <> e->>'signature' THEN '{"rule_changed": true}' ELSE '{}' END::jsonb), '[]')
	FROM repcoord.elements(manifest) e
	LEFT JOIN repcoord.subscribed_table t ON t.subscription = s.id AND t.source_id = (e->>'id')::oid
	LEFT JOIN repcoord.fleet_table f ON s.in_fleet AND f.hub_relid = (e->>'hub_id')::oid
	WHERE CASE WHEN (e->'edits')::boolean
		THEN f.kind = 'collected' AND EXISTS (SELECT FROM repcoord.followed_table WHERE (relid, source) = (f.relid, s.source))
		ELSE NOT EXISTS (SELECT FROM repcoord.worker WHERE subscription = s.id)
			OR f.kind <> 'distributed' OR repcoord.qualified(t.target) IS NOT NULL END
$$;

-- "applied" and "kept" are as for restart_table().
CREATE FUNCTION repcoord.track_table(s repcoord.subscription, entry jsonb, first_state text, applied pg_lsn = NULL, kept pg_lsn = NULL)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	edits boolean := (entry->'edits')::boolean IS TRUE;
	is_heard boolean := CASE WHEN s.in_fleet THEN entry->>'fleet_kind' = 'shared' ELSE entry->'writers' ? (SELECT uuid::text FROM repcoord.local_node) END;
	old repcoord.subscribed_table;
	new repcoord.subscribed_table;
	target regclass := repcoord.target_of(entry);
	scope record;
	came_empty boolean := EXISTS (SELECT FROM repcoord.followed_table WHERE relid = target AND definition ? 'unlogged');
BEGIN
	-- A copy may be moving the row on.
	PERFORM FROM repcoord.subscribed_table t WHERE t.subscription = s.id AND t.source_id = (entry->>'id')::oid
		AND (t.signature, t.heard) <> (entry->>'signature', is_heard IS TRUE) FOR UPDATE;
	SELECT * INTO old FROM repcoord.subscribed_table t
	WHERE t.subscription = s.id AND t.source_id = (entry->>'id')::oid;

	-- A table that replaces another on the source finds that one's rows here.
	IF NOT FOUND THEN
		SELECT * INTO old FROM repcoord.subscribed_table t
		WHERE t.subscription = s.id AND t.target = repcoord.target_of(entry) AND NOT t.published;
		PERFORM repcoord.forget_table(s.id, old.source_id) WHERE FOUND;
	END IF;

	IF old.edits_only <> edits THEN
		old := NULL;
	END IF;
	new := old;
	IF (old.signature, old.target, old.published) IS DISTINCT FROM (entry->>'signature', target, true) THEN
		PERFORM repcoord.alter_table(target, 'SET LOGGED') WHERE came_empty;

		-- A worker that has migrations still to follow has other columns, which are converted, or come with the copy.
		PERFORM repcoord.check_target(entry) WHERE NOT edits AND NOT came_empty AND NOT entry ? 'was_followed' AND (old.target IS DISTINCT FROM target OR NOT s.ddl)
			AND NOT EXISTS (SELECT FROM repcoord.fleet_step
				WHERE relid = target AND serial = nullif((entry->>'serial')::bigint, 0) + 1);
		-- A worker that returns has the hub's rows as they were when it left.
		IF s.in_fleet AND NOT edits AND EXISTS (SELECT FROM repcoord.former_fleet_table
				WHERE relid = target AND hub_relid = (entry->>'id')::oid AND kind = 'distributed') THEN
			first_state := 'reconciling';
		END IF;

		new := repcoord.restart_table(old, s.id, (entry->>'id')::oid, target, entry->>'signature',
			(entry->>'size')::bigint, first_state, applied, kept);

		-- A shared table has become collected, and the stream has brought all that the worker wrote before.
		UPDATE repcoord.table_peer SET seen = greatest(seen, (entry->>'tracked_since')::timestamptz)
		WHERE relid = target AND node = (SELECT uuid FROM repcoord.node WHERE name = s.source AND role = 'worker')
			AND seen > '2000-01-01 00:00+00' AND entry->>'fleet_kind' = 'collected' AND old.heard AND old.state = 'ready' AND NOT old.behind;

		-- Another filter lets through rows that have not been had, however old they are.
		UPDATE repcoord.table_peer SET seen = DEFAULT
		WHERE relid = target AND node = (SELECT uuid FROM repcoord.node WHERE name = s.source)
			AND NOT edits AND (old.filtered OR (entry->'filtered')::boolean);
	END IF;

	-- A worker that has ceased to send the table takes the hub's rows, once the hub is sure to get its last.
	IF new.state = 'waiting' AND s.in_fleet AND EXISTS (SELECT FROM repcoord.fleet_table, repcoord.local_node l
			WHERE relid = target AND kind = 'distributed' AND entry->'copied_from' ? l.uuid::text) THEN
		new.state := 'reconciling';
	END IF;

	new.source_name := format('%I.%I', entry->>'schema', entry->>'name');
	new.replicates_deletes := entry->>'deletes';
	new.edits_only := edits;
	new.filtered := (entry->'filtered')::boolean IS TRUE;
	new.heard := is_heard IS TRUE;
	SELECT f.node_column, repcoord.node_value(target, f.node_column, s.source) AS value INTO scope
	FROM repcoord.fleet_table f, repcoord.worker w
	WHERE f.relid = target AND f.kind = 'collected' AND w.subscription = s.id;
	new.scope_column := coalesce(scope.node_column, old.scope_column);
	new.scope_value := coalesce(scope.value, old.scope_value);

	IF new IS DISTINCT FROM old THEN
		PERFORM repcoord.store_table(new);
	END IF;
END
$$;
