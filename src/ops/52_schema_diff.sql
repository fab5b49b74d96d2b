-- schema_diff() and repair_schema(): how this node's schema differs from what its sources have now.

CREATE TYPE repcoord.difference AS (object text, problem text, fix text, tbl regclass, list text, definition jsonb);

-- The source's text of an object may be another major's, so the one that it had here when it was made counts too.
CREATE FUNCTION repcoord.object_differs(here jsonb, theirs jsonb, w repcoord.wanted_object) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT (NOT repcoord.is_container(theirs) AND here->'create' <> theirs->'create'
			AND (w.made->'create', w.made_here) IS DISTINCT FROM (theirs->'create', here->>'create')
		OR NOT here->'settings' @> (theirs->'settings')
		OR here->'row_security' <> theirs->'row_security' OR (theirs->'forced')::boolean AND NOT (here->'forced')::boolean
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

-- A key is wanted only if this node has its table, and can hold it.  A check that is not valid is left out.
CREATE FUNCTION repcoord.is_wanted_part(s repcoord.subscription, tbl regclass, part jsonb) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT CASE part->>'type' WHEN 'c' THEN (part->'valid')::boolean
		WHEN 'f' THEN EXISTS (SELECT FROM repcoord.followed_table f LEFT JOIN repcoord.subscribed_table t ON (t.subscription, t.target) = (s.id, f.relid)
			WHERE (f.source, f.source_id) = (s.source, (part->>'references')::oid)
				AND (t.filtered IS NOT TRUE OR (SELECT relkind = 'r' FROM pg_class WHERE oid = tbl))
				AND (f.relid NOT IN (SELECT relid FROM repcoord.fleet_table WHERE kind = 'collected')
					OR tbl IN (SELECT relid FROM repcoord.fleet_table WHERE kind = 'collected')))
		ELSE true END
$$;

-- What only this node has of a table is no difference.
CREATE FUNCTION repcoord.table_differences(s repcoord.subscription, tbl regclass, theirs jsonb) RETURNS SETOF repcoord.difference LANGUAGE sql AS $$
	WITH local (ours) AS MATERIALIZED (SELECT repcoord.table_definition(tbl, NULL))
	SELECT format('column %s.%I', tbl, c->>'name'), CASE WHEN o IS NULL THEN 'missing' ELSE 'differs' END,
		CASE WHEN o->'type' <> c->'type' THEN format('Run ALTER TABLE %s ALTER %I TYPE %s.', tbl, c->>'name', c->>'type')
			ELSE 'Call repcoord.repair_schema().' END, tbl, 'columns', c
	FROM local, repcoord.elements(theirs->'columns') c LEFT JOIN LATERAL repcoord.elements(ours->'columns') o ON o->'name' = c->'name'
	WHERE o IS NULL OR o->'type' <> c->'type' OR c ? 'expression' AND c->>'generated' = '' AND NOT o ? 'expression'
	UNION ALL
	SELECT format('%s %I on %s', CASE list WHEN 'indexes' THEN 'index' ELSE 'constraint' END, part->>'name', tbl),
		'missing', 'Call repcoord.repair_schema().', tbl, list, part
	FROM local, unnest('{constraints,indexes}'::text[]) list, repcoord.elements(theirs->list) part
	WHERE repcoord.is_wanted_part(s, tbl, part)
		AND NOT EXISTS (SELECT FROM repcoord.elements(ours->list) o WHERE o->'name' = part->'name' OR o->'body' = part->'body')
$$;

-- A table is compared with the definition that its stream has brought, so that lag does not show.
CREATE FUNCTION repcoord.schema_differences(s repcoord.subscription) RETURNS SETOF repcoord.difference LANGUAGE sql AS $$
	SELECT repcoord.require_owner(s.owner, format('subscription "%s"', s.name));
	SELECT d.* FROM repcoord.object_differences(s) d WHERE repcoord.follows_objects(s)
	UNION ALL
	SELECT d.* FROM repcoord.followed_table f, repcoord.table_differences(s, f.relid, f.definition) d
	WHERE f.source = s.source AND s.ddl AND NOT repcoord.awaits_copy(f.relid, f.source)
		AND f.relid IN (SELECT target FROM repcoord.subscribed_table WHERE subscription = s.id AND published
			UNION ALL SELECT relid FROM repcoord.fleet_table WHERE s.in_fleet)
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
		PERFORM repcoord.follow_part(d.tbl, d.list, NULL, d.definition, s.source);
	ELSIF d.problem = 'differs' THEN
		PERFORM repcoord.finish_column(d.tbl, d.definition - 'grants' || '{"identity": ""}', s.name_map, s.owner);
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
