-- Bringing a target table from one definition to the next, in three parts:
--
--   follow_layout    names, and which columns there are
--   follow_types     the columns' types
--   follow_details   defaults, constraints, indexes, partitions and comments
--
-- In a stream they run together.  Where the table is read again, its rows arrive
-- between the second and the third.  Each change is made only if it has not been yet.

-- Rows that are here already get the value that the source's got.  A domain may
-- refuse a null, or have a default of its own, so there the column's default has to serve.
CREATE FUNCTION repcoord.add_column(tbl regclass, c jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	value text := coalesce(quote_literal(c->>'missing'), (SELECT '(' || (c->>'expression') || ')' FROM pg_type
		WHERE oid = to_regtype(c->>'type') AND typtype = 'd' AND c->>'generated' = '' AND NOT c ? 'sequences'));
BEGIN
	PERFORM repcoord.alter_table(tbl, 'ADD ' || repcoord.column_clause(c, true) || coalesce(' DEFAULT ' || value, ''));
	PERFORM repcoord.alter_table(tbl, format('ALTER %I DROP DEFAULT', c->>'name')) WHERE value IS NOT NULL;
END
$$;

-- A column whose values may be the only copy stays under another name, which health() looks for.
CREATE FUNCTION repcoord.keep_column(tbl regclass, a pg_attribute) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.alter_table(tbl, format('ALTER %I DROP IDENTITY', a.attname)) WHERE a.attidentity <> '';
	SELECT repcoord.alter_table(tbl, format('ALTER %1$I DROP DEFAULT, ALTER %1$I DROP NOT NULL', a.attname));
	SELECT repcoord.alter_table(tbl, format('RENAME %I TO %I', a.attname, format('repcoord_kept_%s_%s', a.attnum, a.attname)::name));
$$;

-- A column stays, without NOT NULL, until the last of the table's sources has dropped it.
-- The peers of a mesh do not pass on each other's changes, so there the first one decides.
-- A source that has never had it has been restored.  One that hides it takes it back.
CREATE FUNCTION repcoord.drop_column(tbl regclass, c jsonb, new jsonb, s repcoord.subscription) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	a pg_attribute := (SELECT a FROM pg_attribute a WHERE attrelid = tbl AND attname = c->>'name');
BEGIN
	PERFORM repcoord.unmake_users('pg_class', tbl, ARRAY[a.attname]);
	IF s.origin <> 'none' AND EXISTS (SELECT FROM repcoord.followed_table f, repcoord.elements(f.definition->'columns') theirs
			WHERE f.relid = tbl AND f.source <> s.source AND theirs->'name' = c->'name') THEN
		PERFORM repcoord.alter_table(tbl, format('ALTER %I DROP NOT NULL', a.attname));
	ELSIF (CASE WHEN a.attgenerated = '' AND NOT repcoord.workers_write(tbl) AND NOT repcoord.is_versioned(tbl)
			AND (c->'id' > new->'last_column' OR new->'dropped' @> (c->'id') AND repcoord.has_own_rows(tbl))
			THEN repcoord.has_rows(tbl, format('num_nulls(%I) = 0', a.attname)) END) THEN
		PERFORM repcoord.keep_column(tbl, a);
	ELSE
		PERFORM repcoord.drop_defaults_from(tbl, ARRAY[a.attnum]), repcoord.alter_table(tbl, format('DROP %I', a.attname));
	END IF;
END
$$;

-- Returns the definition that the table has afterwards.
CREATE FUNCTION repcoord.follow_layout(tbl regclass, old jsonb, new jsonb, s repcoord.subscription) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
	was text[] := repcoord.mapped_name(s.name_map, old->>'schema', old->>'name');
	now text[] := repcoord.mapped_name(s.name_map, new->>'schema', new->>'name');
	renames jsonb := (SELECT jsonb_object_agg(o->>'name', n->>'name')
		FROM repcoord.elements(old->'columns') o JOIN repcoord.elements(new->'columns') n ON o->'id' = n->'id'
		WHERE o->'name' <> n->'name' AND repcoord.has_column(tbl, o->>'name'));
	tangled boolean := EXISTS (SELECT FROM jsonb_each_text(renames) WHERE renames ? value);
	retypes boolean := EXISTS (SELECT FROM repcoord.elements(old->'columns') o JOIN repcoord.elements(new->'columns') n ON o->'id' = n->'id'
		WHERE o->'type_id' <> n->'type_id');
BEGIN
	PERFORM repcoord.set_apart(tbl), repcoord.follow_schema(old, new, s.name_map);
	PERFORM repcoord.follow_type(repcoord.by_id(old->'types', t->'id'), t, s.source, s.owner) FROM repcoord.elements(new->'types') t
	WHERE t IS DISTINCT FROM repcoord.by_id(old->'types', t->'id');
	IF was <> now AND repcoord.home_of(tbl) = was AND was[2] = old->>'name' THEN
		PERFORM repcoord.move_object('TABLE', was, now, new, s.owner);
	END IF;

	PERFORM repcoord.drop_parts(tbl, old, new);
	PERFORM repcoord.drop_column(tbl, c, new, s)
	FROM (SELECT c FROM repcoord.elements(old->'columns') c ORDER BY c->>'generated' = '') columns
	WHERE repcoord.by_id(new->'columns', c->'id') IS NULL AND repcoord.has_column(tbl, c->>'name');

	-- Names that have been swapped go by way of others.
	PERFORM repcoord.alter_table(tbl, format('RENAME %I TO %I', key, CASE WHEN tangled THEN md5(key) ELSE value END))
	FROM jsonb_each_text(renames);
	PERFORM repcoord.alter_table(tbl, format('RENAME %I TO %I', md5(key), value)) FROM jsonb_each_text(renames) WHERE tangled;

	-- A generated column would be in the way of a change of its input's type, and comes with the details then.
	PERFORM repcoord.add_column(tbl, c) FROM repcoord.elements(new->'columns') c
	WHERE repcoord.by_id(old->'columns', c->'id') IS NULL AND NOT repcoord.has_column(tbl, c->>'name') AND (c->>'generated' = '' OR NOT retypes);

	RETURN old || jsonb_build_object('schema', new->'schema', 'name', new->'name', 'types', coalesce(new->'types', '[]'),
		'columns', (SELECT coalesce(jsonb_agg(coalesce(repcoord.by_id(old->'columns', c->'id') || jsonb_build_object('name', c->'name'),
			c - '{default_id,expression,sequences,storage,comment,grants}'::text[] || '{"not_null": false, "identity": ""}')), '[]')
			FROM repcoord.elements(new->'columns') c
			WHERE c->>'generated' = '' OR NOT retypes OR repcoord.by_id(old->'columns', c->'id') IS NOT NULL));
END
$$;

CREATE FUNCTION repcoord.follow_column(tbl regclass, old jsonb, new jsonb, s repcoord.subscription) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
	here pg_attribute := (SELECT a FROM pg_attribute a WHERE attrelid = tbl AND attname = new->>'name');
	alter_column text := format('ALTER %I ', new->>'name');
	new_default boolean := repcoord.has_new_default(old, new);
BEGIN
	IF here.attnum IS NULL THEN
		RETURN;
	END IF;

	IF here.attgenerated <> '' AND old->>'generated' <> '' AND new->>'generated' = '' THEN
		PERFORM repcoord.alter_table(tbl, alter_column || 'DROP EXPRESSION');
	ELSIF here.attgenerated <> '' AND new_default AND old ? 'expression' AND old->'expression' <> new->'expression'
			AND new->>'expression' <> (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE (adrelid, adnum) = (tbl, here.attnum)) THEN
		IF current_setting('server_version_num')::int < 170000 THEN
			RAISE feature_not_supported USING
				MESSAGE = format('cannot change the expression of column "%s" of table %s before PostgreSQL 17', new->>'name', tbl),
				HINT = 'Drop the column here, and add it with the new expression.';
		END IF;
		PERFORM repcoord.alter_table(tbl, alter_column || format('SET EXPRESSION AS (%s)', new->>'expression'), 'CREATE');
	ELSIF here.attgenerated = '' AND here.atthasdef AND new_default AND NOT new ? 'expression' THEN
		PERFORM repcoord.alter_table(tbl, alter_column || 'DROP DEFAULT');
	END IF;

	IF here.attidentity <> '' AND old->'identity' <> new->'identity' THEN
		PERFORM repcoord.alter_table(tbl, alter_column || CASE new->>'identity' WHEN '' THEN 'DROP IDENTITY'
			WHEN 'a' THEN 'SET GENERATED ALWAYS' ELSE 'SET GENERATED BY DEFAULT' END);
	END IF;
	IF old->'not_null' > new->'not_null' AND here.attnotnull THEN
		PERFORM repcoord.alter_table(tbl, alter_column || 'DROP NOT NULL');
	ELSIF old->'not_null' < new->'not_null' AND NOT here.attnotnull THEN
		PERFORM repcoord.make_part(tbl, 'columns', NULL, new, s.source);
	END IF;

	-- On a worker, the node column's default is the worker's own.
	IF (new_default AND new ? 'expression' OR here.attidentity = '' AND old->>'identity' = '' AND new->>'identity' <> '')
			AND NOT EXISTS (SELECT FROM repcoord.fleet_table WHERE relid = tbl AND node_column = new->>'name') THEN
		PERFORM repcoord.finish_column(tbl, new, s.name_map, s.owner);
	ELSIF old->'storage' IS DISTINCT FROM new->'storage' THEN
		PERFORM repcoord.finish_column(tbl, jsonb_build_object('name', new->'name', 'storage', coalesce(new->>'storage', typstorage::text)), s.name_map, s.owner)
		FROM pg_type WHERE oid = here.atttypid AND here.attstorage::text <> coalesce(new->>'storage', typstorage::text);
	END IF;

	PERFORM repcoord.follow_sequence(tbl, new->>'name', o, n, s.name_map, s.owner)
	FROM repcoord.elements(old->'sequences') o JOIN repcoord.elements(new->'sequences') n ON o->'id' = n->'id' AND o <> n;
	PERFORM repcoord.follow_comment(format('COLUMN %s.%I', tbl, new->>'name'), old, new);
END
$$;

-- Where rows have versions, those that were written after their partition was dropped elsewhere are still in it.
CREATE FUNCTION repcoord.has_later_rows(tbl regclass, partition regclass) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
	IF NOT repcoord.is_versioned(tbl) THEN
		RETURN false;
	END IF;
	EXECUTE format('LOCK TABLE ONLY %s; LOCK TABLE %s', tbl, partition);
	RETURN repcoord.has_rows(partition);
END
$$;

CREATE FUNCTION repcoord.follow_owner(tbl regclass, old jsonb, new jsonb, s repcoord.subscription) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.give_owner('TABLE ' || tbl, new->>'owner', s.owner)
	WHERE old->'owner' <> new->'owner' AND EXISTS (SELECT FROM pg_roles WHERE rolname = new->>'owner' AND repcoord.can_act_as(oid))
$$;

-- Only a table that is split as the source's is can have its partitions.
CREATE FUNCTION repcoord.follow_partitions(tbl regclass, old jsonb, new jsonb, s repcoord.subscription, expendable boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	p record;
BEGIN
	IF old->'tree' IS NOT DISTINCT FROM new->'tree' OR pg_get_partkeydef(tbl) IS DISTINCT FROM new #>> '{tree,0,key}' THEN
		RETURN;
	END IF;

	FOR p IN SELECT c.oid::regclass AS relid, o, n
			FROM repcoord.elements(old->'tree') o LEFT JOIN repcoord.elements(new->'tree') n ON n->'id' = o->'id'
			JOIN pg_class c ON c.oid = to_regclass(format('%I.%I',
				VARIADIC repcoord.mapped_name(s.name_map, o->>'schema', o->>'name')))
			WHERE c.oid <> tbl AND tbl IN (SELECT relid FROM repcoord.lineage(c.oid)) AND o IS DISTINCT FROM n LOOP
		CONTINUE WHEN repcoord.qualified(p.relid) IS NULL;
		IF p.n IS NULL AND expendable THEN
			CONTINUE WHEN repcoord.has_later_rows(tbl, p.relid);
			PERFORM repcoord.unmake_users('pg_class', member) FROM repcoord.tree(p.relid) member;
			PERFORM repcoord.alter_table(inhparent, format('DETACH PARTITION %s', p.relid)) FROM pg_inherits
			WHERE inhrelid = p.relid AND EXISTS (SELECT FROM pg_depend
				WHERE (refclassid, refobjid, classid, deptype) = ('pg_class'::regclass, p.relid, 'pg_constraint'::regclass, 'n'));
			PERFORM repcoord.drop_keys_to(p.relid, NULL), repcoord.drop_uses_of_type(p.relid);
			PERFORM repcoord.run_ddl(format('DROP TABLE %s', p.relid));
		ELSIF p.n IS NOT NULL THEN
			PERFORM repcoord.move_object('TABLE', repcoord.home_of(p.relid),
				repcoord.mapped_name(s.name_map, p.n->>'schema', p.n->>'name'), p.n, s.owner);
			PERFORM repcoord.follow_comment('TABLE ' || p.relid, p.o, p.n), repcoord.follow_owner(p.relid, p.o, p.n, s);
		END IF;
	END LOOP;

	-- A table that has become a partition gets its rows again, as the parent's.
	PERFORM repcoord.drop_from_step(s, f) FROM repcoord.followed_table f, repcoord.elements(new->'tree') n
	WHERE f.source = s.source AND f.source_id = (n->>'id')::oid AND f.relid <> tbl
		AND (expendable OR NOT EXISTS (SELECT FROM repcoord.tree(f.relid) t WHERE pg_relation_size(t) > 0));

	-- A worker may have dropped a partition of a collected table.
	IF EXISTS (SELECT FROM repcoord.fleet_table WHERE relid = tbl AND kind = 'collected') THEN
		new := jsonb_set(new, '{tree}', (SELECT jsonb_agg(CASE WHEN o->'bound' = n->'bound' THEN n || '{"is_old": true}' ELSE n END ORDER BY place)
			FROM jsonb_array_elements(new->'tree') WITH ORDINALITY tree (n, place) LEFT JOIN repcoord.elements(old->'tree') o ON o->'id' = n->'id'));
	END IF;
	PERFORM repcoord.add_partitions(tbl, new, s.name_map, s.owner);
	PERFORM repcoord.raise_event('partitions_followed', tbl::oid::text, s.id::text);
END
$$;

CREATE FUNCTION repcoord.follow_details(tbl regclass, old jsonb, new jsonb, s repcoord.subscription, expendable boolean)
RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.add_column(tbl, n), repcoord.follow_column(tbl, n - 'comment' || '{"not_null": false}', n, s) FROM repcoord.elements(new->'columns') n
	WHERE n->>'generated' <> '' AND repcoord.by_id(old->'columns', n->'id') IS NULL AND NOT repcoord.has_column(tbl, n->>'name');
	SELECT repcoord.follow_column(tbl, o, n, s)
	FROM repcoord.elements(new->'columns') n, repcoord.by_id(old->'columns', n->'id') o WHERE o <> n;
	SELECT repcoord.make_part(tbl, list, o, n, s.source) FROM (
		SELECT list, o, n FROM unnest('{constraints,indexes}'::text[]) list, repcoord.elements(new->list) n,
			repcoord.counterpart(old->list, n) o
		WHERE o IS DISTINCT FROM n ORDER BY n->>'type' IS NOT DISTINCT FROM 'f', o IS NULL) changed;
	SELECT repcoord.follow_partitions(tbl, old, new, s, expendable);
	SELECT repcoord.follow_comments(tbl, old, new);
	SELECT repcoord.follow_owner(tbl, old, new, s);
$$;
