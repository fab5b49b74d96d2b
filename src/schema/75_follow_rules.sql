-- How rules follow the tables and names that statements bring and take.

-- A rule's list may name columns that have been dropped.
CREATE FUNCTION repcoord.still_columns(tbl oid, names text[]) RETURNS text[] STRICT STABLE LANGUAGE sql AS $$
	SELECT ARRAY(SELECT name FROM unnest(names) name WHERE name = ANY (repcoord.published_columns(tbl, NULL)))
$$;

-- The column by which a table's schema has its tables colocated, if any.  A table may have it under a name that others have since given it.
CREATE FUNCTION repcoord.schemas_tenant_column(tbl regclass) RETURNS text STABLE LANGUAGE sql AS $$
	SELECT CASE WHEN repcoord.has_column(tbl, p.tenant_column) THEN p.tenant_column ELSE coalesce((
		SELECT min(c.tenant_column) FROM repcoord.colocated_tables c JOIN pg_attribute ON (attrelid, attname) = (tbl, c.tenant_column::name)
		WHERE c.relid NOT IN (TABLE repcoord.own_rule)), p.tenant_column) END
	FROM repcoord.published_schema p WHERE (schema, set_name) = ((repcoord.home_of(tbl))[1], 'repcoord_distributed') AND p.tenant_column IS NOT NULL
$$;

-- In such a schema: has the table that column, or does it refer to tenants' rows, however indirectly?
CREATE FUNCTION repcoord.holds_tenants_rows(tbl regclass) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
DECLARE
	name text := repcoord.schemas_tenant_column(tbl);
BEGIN
	IF name IS NULL OR repcoord.has_column(tbl, name) THEN
		RETURN name IS NOT NULL;
	END IF;
	RETURN EXISTS (
		WITH RECURSIVE reached (relid) AS (
			SELECT tbl
			UNION
			SELECT confrelid FROM reached JOIN pg_constraint ON conrelid = relid AND contype = 'f'
			WHERE confrelid NOT IN (SELECT relid FROM repcoord.own_rule EXCEPT SELECT relid FROM repcoord.colocated_tables))
		SELECT FROM reached WHERE repcoord.has_column(relid, name) OR relid IN (SELECT c.relid FROM repcoord.colocated_tables c));
END
$$;

-- A table that has come into a published schema.  One that a stream has made could be sent back to its
-- source, which could not tell rows without a key from new ones.  A partition goes with its parent.  A table
-- takes the rule of a "model" that it is detached from or made like, so that what that keeps home stays there.
-- So it does not join if that is collected or colocated, nor if it has the name of a table whose rule kept something home.
CREATE FUNCTION repcoord.join_schema_sets(tbl oid, replayed boolean, model oid, is_detached boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	j record;
BEGIN
	FOR j IN SELECT p.set_name AS joined, was.* FROM pg_class c
			JOIN pg_namespace n ON n.oid = c.relnamespace JOIN repcoord.published_schema p ON p.schema = n.nspname
			LEFT JOIN repcoord.rule was ON was.set_name = p.set_name AND was.relid IN (SELECT relid FROM repcoord.lineage(model))
			WHERE c.oid = tbl AND c.relkind IN ('r', 'p') AND c.relpersistence = 'p'
				AND NOT EXISTS (SELECT FROM repcoord.lineage(tbl) l JOIN pg_class a ON a.oid = l.relid WHERE a.oid <> tbl AND a.relnamespace = n.oid)
				AND (NOT is_detached OR was.operations <> '{write_back}')
				AND (n.nspname, c.relname, p.set_name) NOT IN (TABLE repcoord.vacated_name)
				AND NOT EXISTS (SELECT FROM repcoord.lineage(model) JOIN repcoord.fleet_table f USING (relid) WHERE f.kind = 'collected' AND p.set_name = 'repcoord_distributed')
				AND was.operations @> '{by_tenant}' IS NOT TRUE AND (p.tenant_column IS NULL OR NOT repcoord.holds_tenants_rows(tbl))
				AND (NOT replayed OR repcoord.has_key(tbl) AND p.set_name <> 'repcoord_distributed')
				AND repcoord.covering_table(tbl, ARRAY[p.set_name]) IS NULL LOOP
		PERFORM repcoord.set_rule(j.joined, tbl, CASE WHEN is_detached THEN j.operations ELSE '{insert,update,delete,truncate}' END,
			j.row_filter, j.route_by, repcoord.still_columns(tbl, j.columns), repcoord.still_columns(tbl, j.exclude_columns));
		INSERT INTO repcoord.fleet_table SELECT tbl, tbl, 'distributed' WHERE j.joined = 'repcoord_distributed';
	END LOOP;
END
$$;

-- A table that has joined with its schema gives up that rule when it is attached to a published one, unless it has since got one of its own.
CREATE FUNCTION repcoord.yield_to_parent(tbl oid) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	r record;
BEGIN
	FOR r IN SELECT own.*, root FROM repcoord.tree(tbl) member JOIN repcoord.rule own ON own.relid = member
			JOIN repcoord.published_schema p ON (p.schema, p.set_name) = ((repcoord.home_of(member))[1], own.set_name)
			CROSS JOIN repcoord.covering_table((SELECT inhparent FROM pg_inherits WHERE inhrelid = tbl), ARRAY[own.set_name]) root
			LEFT JOIN repcoord.rule above ON (above.relid, above.set_name) = (root, own.set_name)
			WHERE root IS NOT NULL AND NOT repcoord.workers_write(own.relid) AND (own.set_name = 'repcoord_distributed' OR cardinality(own.operations) = 4
				AND (num_nonnulls(own.row_filter, own.route_by, own.columns, own.exclude_columns) = 0 OR own.row_filter IS NOT DISTINCT FROM above.row_filter
					AND repcoord.published_columns(root, ARRAY[own.set_name]) <@ repcoord.published_columns(own.relid, ARRAY[own.set_name]))) LOOP
		DELETE FROM repcoord.rule WHERE (relid, set_name) = (r.relid, r.set_name);
		DELETE FROM repcoord.fleet_table WHERE relid = r.relid AND r.set_name = 'repcoord_distributed';
		PERFORM repcoord.emit_table_drop(r.set_name, r.relid) WHERE FOUND;
	END LOOP;
END
$$;

-- A dropped schema stays published, for the next one that has its name.
CREATE FUNCTION repcoord.schema_renamed(old text, new text) RETURNS void LANGUAGE sql AS $$
	DELETE FROM repcoord.published_schema WHERE schema = new AND set_name IN (SELECT set_name FROM repcoord.published_schema WHERE schema = old);
	SELECT repcoord.join_schema_sets(oid, false, 0, false) FROM pg_class
	WHERE relnamespace = to_regnamespace(quote_ident(new)) AND EXISTS (SELECT FROM repcoord.published_schema WHERE schema = new);
	UPDATE repcoord.published_schema SET schema = new WHERE schema = old;
$$;

-- Whatever names a column keeps meaning the same one, and a hidden one does not come out
-- by taking the name of a listed one that has been dropped.  Nor does one that takes a hidden one's.
CREATE FUNCTION repcoord.column_renamed(tbl oid, old text, new text) RETURNS void LANGUAGE sql AS $$
	UPDATE repcoord.rule SET columns = array_replace(array_remove(columns, new), old, new),
		exclude_columns = CASE WHEN old = ANY (exclude_columns) THEN array_remove(exclude_columns, new) || new ELSE exclude_columns END,
		route_by = CASE route_by WHEN old THEN new ELSE route_by END,
		row_filter = repcoord.rename_in_filter(tbl, row_filter, old, new)
	WHERE relid = tbl;
	UPDATE repcoord.fleet_table SET node_column = new WHERE relid = tbl AND node_column = old;
	UPDATE repcoord.conflict_policy SET subject = new WHERE relid = tbl AND policy = 'counter' AND subject = old;
	UPDATE repcoord.subscription SET resumes = resumes + 1
	WHERE id IN (SELECT subscription FROM repcoord.subscribed_table WHERE target = tbl AND scope_column = old);
	SELECT repcoord.rename_scope_column(tbl, old, new), repcoord.rename_tracked_column(tbl, old, new);
$$;

-- Has a table the rule that its schema would give it?
CREATE FUNCTION repcoord.has_schemas_rule(tbl regclass, set_name text) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT EXISTS (SELECT FROM repcoord.rule r JOIN repcoord.published_schema p USING (set_name)
		WHERE (relid, r.set_name, p.schema) = (tbl, $2, (repcoord.home_of(tbl))[1]) AND cardinality(operations) = 4
			AND num_nonnulls(row_filter, route_by, columns, exclude_columns) = 0 AND NOT (r.set_name = 'repcoord_distributed' AND repcoord.workers_write(tbl)))
$$;

CREATE FUNCTION repcoord.is_colocated_by_schema(tbl regclass) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT EXISTS (SELECT FROM repcoord.rule WHERE relid = tbl AND operations @> '{by_tenant}' AND route_by IS NOT NULL AND exclude_columns IS NULL)
		AND NOT EXISTS (SELECT FROM repcoord.own_rule WHERE relid = tbl)
$$;

-- The tables that have the name of one which was in a set, and are not in it, or only by their schema.
CREATE VIEW repcoord.left_out_successors AS
	SELECT tbl, set_name FROM repcoord.vacated_name, pg_catalog.to_regclass(pg_catalog.format('%I.%I', schema, name)) tbl
	WHERE repcoord.is_table('pg_catalog.pg_class', tbl) AND (repcoord.covering_table(tbl, ARRAY[set_name]) IS NULL OR repcoord.has_schemas_rule(tbl, set_name));

-- "moved" has the former names of tables that have been renamed or dropped.  A successor gets a schema's rule by itself.
CREATE FUNCTION repcoord.names_changed(moved jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	successor record;
BEGIN
	INSERT INTO repcoord.vacated_name SELECT m->>'schema', m->>'name', set_name FROM repcoord.elements(moved) m, LATERAL (
		SELECT set_name FROM repcoord.rule WHERE relid = (m->>'id')::oid::regclass AND set_name <> 'repcoord_collected'
		UNION
		SELECT 'repcoord_distributed' FROM repcoord.fleet_table, repcoord.node WHERE relid = (m->>'id')::oid::regclass AND is_local AND role = 'hub') sets
	WHERE NOT (set_name = 'repcoord_distributed' AND repcoord.is_colocated_by_schema((m->>'id')::oid))
		AND ((m->>'schema', set_name) NOT IN (SELECT p.schema, p.set_name FROM repcoord.published_schema p) OR repcoord.workers_write((m->>'id')::oid) AND set_name = 'repcoord_distributed'
		OR EXISTS (SELECT FROM repcoord.rule r WHERE (r.relid, r.set_name) = ((m->>'id')::oid::regclass, sets.set_name)
			AND num_nonnulls(row_filter, route_by, columns, exclude_columns) > 0)) ON CONFLICT DO NOTHING;

	FOR successor IN SELECT tbl, set_name FROM repcoord.elements(moved) m, LATERAL (SELECT (m->>'id')::oid::regclass) t (tbl), repcoord.vacated_name
			WHERE (schema, name) = ((repcoord.home_of(tbl))[1], (repcoord.home_of(tbl))[2])
				AND (repcoord.covering_table(tbl, ARRAY[set_name]) IS NULL OR repcoord.has_schemas_rule(tbl, set_name)) LOOP
		RAISE WARNING 'table % takes the name of one that was replicated, but not its rule', successor.tbl
			USING HINT = repcoord.successor_advice(successor.tbl, successor.set_name);
	END LOOP;
END
$$;

CREATE FUNCTION repcoord.successor_advice(tbl regclass, set_name text) RETURNS text STABLE LANGUAGE sql AS $$
	SELECT CASE set_name WHEN 'repcoord_distributed' THEN 'Call repcoord.distribute(), collect(), share() or colocate() for it, or unmanage() if it is to stay home.'
		ELSE format('Call repcoord.publish(%L, %L), or unpublish() if it is to stay home.', set_name, tbl) END
$$;
