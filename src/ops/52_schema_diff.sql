-- schema_diff() and repair_schema(): how this node's schema differs from what its sources have now.

CREATE TYPE repcoord.difference AS (object text, problem text, fix text, tbl regclass, list text, definition jsonb);

-- The source's text of an object may be another major's, so the one that it had here when it was made counts too.
CREATE FUNCTION repcoord.object_differs(here jsonb, theirs jsonb, w repcoord.wanted_object) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT (NOT repcoord.is_container(theirs) AND here->'create' <> theirs->'create'
			AND (w.made->'create', w.made_here) IS DISTINCT FROM (theirs->'create', here->>'create')
		OR EXISTS (SELECT FROM repcoord.elements(theirs->'settings') pair WHERE NOT repcoord.has_setting(here->'settings', pair))
		OR here->'row_security' <> theirs->'row_security'
		OR NOT (here->'policies' @> (theirs->'policies') AND here->'policies' <@ (theirs->'policies'))
		OR EXISTS (SELECT repcoord.known_grants(theirs->'grants') EXCEPT SELECT repcoord.elements(here->'grants'))
		OR theirs->>'kind' <> 'SCHEMA' AND EXISTS (SELECT g FROM repcoord.elements(here->'grants') g WHERE g->>'privilege' <> 'MAINTAIN'
			EXCEPT SELECT repcoord.elements(theirs->'grants'))) IS TRUE
$$;

CREATE FUNCTION repcoord.object_differences(s repcoord.subscription) RETURNS SETOF repcoord.difference LANGUAGE sql AS $$
	SELECT lower(d->>'kind') || ' ' || (d->>'name'), CASE WHEN here IS NULL THEN 'missing' ELSE 'differs' END,
		coalesce(w.problem, 'Call repcoord.repair_schema().'), NULL::regclass, NULL, d
	FROM repcoord.elements(repcoord.source_objects(s)) d LEFT JOIN repcoord.wanted_object w ON (w.subscription, w.id) = (s.id, d->>'id'),
		LATERAL (SELECT repcoord.describe_object(repcoord.object_class(d), repcoord.find_object(d), NULL) OFFSET 0) local (here)
	WHERE NOT EXISTS (SELECT FROM jsonb_each_text(d->'tables') WHERE repcoord.find_table(s.source, key, value::oid) = 0)
		AND (here IS NULL OR repcoord.object_differs(here, d, w))
	UNION ALL
	SELECT lower(made->>'kind') || ' ' || identity, 'extra', 'The source has dropped it, but here ' || problem, NULL, NULL, NULL
	FROM repcoord.wanted_object w, repcoord.local_identity(w) identity WHERE subscription = s.id AND definition IS NULL AND identity IS NOT NULL
$$;

-- A key is wanted only if this node has its table, and can hold it.
CREATE FUNCTION repcoord.is_wanted_part(s repcoord.subscription, tbl regclass, part jsonb) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT repcoord.can_have(part) AND CASE part->>'type'
		WHEN 'f' THEN EXISTS (SELECT FROM repcoord.followed_table f LEFT JOIN repcoord.subscribed_table t ON (t.subscription, t.target) = (s.id, f.relid)
			WHERE (f.source, f.source_id) = (s.source, (part->>'references')::oid)
				AND (t.filtered IS NOT TRUE OR (SELECT relkind = 'r' FROM pg_class WHERE oid = tbl))
				AND NOT repcoord.binds_own_rows(tbl, f.relid))
		ELSE true END
$$;

CREATE FUNCTION repcoord.part_advice(tbl regclass, list text, part jsonb) RETURNS text STABLE LANGUAGE sql AS $$
	SELECT coalesce((SELECT min(problem) || '. Mend that, and call' FROM repcoord.unmade_part u
		WHERE (u.relid, u.list, u.part) = (tbl, $2, repcoord.part_key($2, $3))), 'Call') || ' repcoord.repair_schema().'
$$;

-- What only this node has of a table is no difference.  health() asks this of every table, so it looks for names first.
CREATE FUNCTION repcoord.table_differences(s repcoord.subscription, tbl regclass, theirs jsonb) RETURNS SETOF repcoord.difference LANGUAGE plpgsql AS $$
BEGIN
	RETURN QUERY
	SELECT format('column %s.%I', tbl, c->>'name'), CASE WHEN attname IS NULL THEN 'missing' ELSE 'differs' END,
		CASE WHEN type <> c->>'type' THEN format('Run ALTER TABLE %s ALTER %I TYPE %s.', tbl, c->>'name', c->>'type')
			ELSE repcoord.part_advice(tbl, 'columns', c) END, tbl, 'columns', c
	FROM repcoord.elements(theirs->'columns') c LEFT JOIN pg_attribute ON (attrelid, attname) = (tbl, c->>'name'), format_type(atttypid, atttypmod) type
	WHERE attname IS NULL OR type <> c->>'type' OR c ? 'expression' AND c->>'generated' = '' AND NOT atthasdef OR (c->'not_null')::boolean AND NOT attnotnull
	UNION ALL
	SELECT format('%s %I on %s', CASE kind WHEN 'indexes' THEN 'index' ELSE 'constraint' END, part->>'name', tbl),
		'missing', repcoord.part_advice(tbl, kind, part), tbl, kind, part
	FROM (SELECT kind, part FROM unnest('{constraints,indexes}'::text[]) kind, repcoord.elements(theirs->kind) part
		WHERE NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = tbl AND conname = (part->>'name')::name)
			AND NOT EXISTS (SELECT FROM pg_index JOIN pg_class i ON i.oid = indexrelid WHERE indrelid = tbl AND relname = (part->>'name')::name AND indisvalid)
		OFFSET 0) unnamed
	WHERE repcoord.is_wanted_part(s, tbl, part)
		AND NOT EXISTS (SELECT FROM repcoord.elements(repcoord.table_definition(tbl, NULL)->kind) o WHERE o->'body' = part->'body');
END
$$;

CREATE FUNCTION repcoord.tables_differences(s repcoord.subscription) RETURNS SETOF repcoord.difference LANGUAGE sql AS $$
	SELECT d.* FROM (
		SELECT relid, definition FROM repcoord.followed_table WHERE source = s.source AND s.ddl AND relid IN (
			(SELECT target FROM repcoord.subscribed_table WHERE subscription = s.id AND published UNION SELECT relid FROM repcoord.fleet_table WHERE s.in_fleet)
			EXCEPT SELECT target FROM repcoord.subscribed_table WHERE published AND state <> 'ready') OFFSET 0) f,
		repcoord.table_differences(s, f.relid, f.definition) d
$$;

-- Is an object no longer as we made it?  This needs no word from the source, which may have changed it in the same way.
CREATE FUNCTION repcoord.has_changed_objects(s repcoord.subscription) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT EXISTS (SELECT FROM (SELECT w, repcoord.describe_object(class, object, NULL) AS here FROM repcoord.wanted_object w
			WHERE subscription = s.id AND made IS NOT NULL AND object IS NOT NULL AND NOT is_due OFFSET 0) objects
		WHERE here IS NULL OR here->'name' <> (w).made->'name' OR repcoord.object_differs(here, (w).made, w))
$$;

-- A table is compared with the definition that its stream has brought, so that lag does not show.
CREATE FUNCTION repcoord.schema_differences(s repcoord.subscription) RETURNS SETOF repcoord.difference LANGUAGE sql AS $$
	SELECT repcoord.require_owner(s.owner, format('subscription "%s"', s.name));
	SELECT d.* FROM repcoord.object_differences(s) d WHERE repcoord.follows_objects(s)
	UNION ALL
	SELECT * FROM repcoord.tables_differences(s)
$$;

CREATE FUNCTION repcoord.ask_worker(name text, query text) RETURNS text LANGUAGE sql AS $$
	SELECT repcoord.require_fleet();
	SELECT repcoord.remote_value(repcoord.dsn_of(subscription, name), format('node "%s"', name), query) FROM repcoord.worker WHERE name = $1
$$;

CREATE FUNCTION repcoord.schema_diff_body() RETURNS TABLE (node text, object text, problem text, fix text) LANGUAGE sql AS $$
	SELECT repcoord.require_node();
	SELECT l.name, object, problem, fix FROM repcoord.local_node l, repcoord.subscription s, repcoord.schema_differences(s)
	UNION
	SELECT w.name, d.* FROM repcoord.worker w, jsonb_to_recordset(
		repcoord.ask_worker(w.name, 'SELECT jsonb_agg(d) FROM repcoord.schema_diff() d')::jsonb) d (object text, problem text, fix text)
	WHERE w.pushed_version > 0
	ORDER BY 1, 2
$$;
SELECT repcoord.make_gate('schema_diff');
COMMENT ON ROUTINE repcoord.schema_diff IS 'what this node, or a hub''s workers, lack of their sources'' schemas';

-- The object that is here counts as the one that we have made, so all that it has of its own goes.
CREATE FUNCTION repcoord.want_exactly(s repcoord.subscription, definition jsonb) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.want_objects(s, jsonb_build_array(definition), false);
	UPDATE repcoord.wanted_object w SET object = found, is_due = true, made = repcoord.describe_object(class, found, NULL) || '{"id": "here"}'
	FROM repcoord.find_object($2) found WHERE (subscription, id) = (s.id, $2->>'id');
$$;

CREATE FUNCTION repcoord.repair_part(s repcoord.subscription, d repcoord.difference) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF d.list <> 'columns' THEN
		PERFORM repcoord.make_part(d.tbl, d.list, NULL, d.definition, s.source);
	ELSIF d.problem = 'differs' THEN
		PERFORM repcoord.finish_column(d.tbl, d.definition - 'grants' || '{"identity": ""}', s.name_map, s.owner);
		PERFORM repcoord.make_part(d.tbl, d.list, NULL, d.definition, s.source) WHERE (d.definition->'not_null')::boolean;
	ELSE
		PERFORM repcoord.add_columns(d.tbl, jsonb_build_object('columns', jsonb_build_array(d.definition)), s.name_map, s.owner);
		RAISE WARNING '% has no values yet', d.object USING HINT = format('Call repcoord.repair(%L).', d.tbl);
	END IF;
END
$$;

-- Objects may need the tables' parts, and those the objects.
CREATE FUNCTION repcoord.repair_subscription(s repcoord.subscription) RETURNS bigint LANGUAGE plpgsql SET repcoord.replicate_ddl = off AS $$
DECLARE
	differences repcoord.difference[];
BEGIN
	PERFORM repcoord.lock_stream(s.id);
	differences := ARRAY(SELECT repcoord.schema_differences(s));
	PERFORM repcoord.want_exactly(s, definition) FROM unnest(differences) WHERE tbl IS NULL AND definition IS NOT NULL;
	PERFORM repcoord.settle_objects(s);
	PERFORM repcoord.repair_part(s, d) FROM (SELECT * FROM unnest(differences) WHERE tbl IS NOT NULL ORDER BY list, definition->>'type' = 'f') d;
	PERFORM repcoord.settle_objects(s), repcoord.loosen_keys(s);
	RETURN (SELECT count(*) FROM (SELECT object FROM unnest(differences) EXCEPT SELECT object FROM repcoord.schema_differences(s)) mended);
END
$$;

CREATE FUNCTION repcoord.repair_schema_body(node text = NULL) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
	own text := (repcoord.require_node()).name;
BEGIN
	IF node <> own AND node NOT IN (SELECT name FROM repcoord.worker) THEN
		RAISE undefined_object USING MESSAGE = format('"%s" is neither this node nor one of its workers', node),
			HINT = 'Give a name from the column "node" of repcoord.schema_diff(), or none.';
	END IF;
	RETURN (SELECT coalesce(sum(mended), 0) FROM (
		SELECT repcoord.repair_subscription(s) FROM repcoord.subscription s WHERE s.ddl AND own = coalesce(node, own)
		UNION ALL
		SELECT repcoord.ask_worker(name, 'SELECT repcoord.repair_schema()')::bigint FROM repcoord.worker
		WHERE name = coalesce(node, name) AND pushed_version > 0) nodes (mended));
END
$$;
SELECT repcoord.make_gate('repair_schema');
COMMENT ON ROUTINE repcoord.repair_schema IS 'make or change what schema_diff() finds missing or different';
