-- Bringing a target table from one definition to the next, in three parts:
--
--   follow_layout    names, and which columns there are
--   follow_types     the columns' types
--   follow_details   defaults, constraints, indexes, partitions and comments
--
-- In a stream they run together.  Where the table is read again, its rows arrive
-- between the second and the third.  Each change is made only if it has not been yet.

CREATE FUNCTION repcoord.drop_parts(tbl regclass, old jsonb, new jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	gone record;
	name text;
	index regclass;
BEGIN
	FOR gone IN SELECT list, part FROM unnest('{constraints,indexes}'::text[]) list, repcoord.elements(old->list) part
			WHERE repcoord.counterpart(new->list, part) IS NULL LOOP
		name := repcoord.local_name(tbl, gone.list, gone.part);
		CONTINUE WHEN name IS NULL;
		index := to_regclass(format('%I.%I', (repcoord.home_of(tbl))[1], name));
		PERFORM repcoord.drop_keys_to(tbl, index) WHERE index IS NOT NULL;
		PERFORM repcoord.run_ddl(CASE gone.list WHEN 'indexes' THEN format('DROP INDEX %s', index)
			ELSE format('ALTER TABLE %s DROP CONSTRAINT %I', tbl, name) END, repcoord.actor(tbl));
	END LOOP;
END
$$;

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

-- A column stays, without NOT NULL, until the last of the table's sources has dropped it.
-- The peers of a mesh do not pass on each other's changes, so there the first one decides.
CREATE FUNCTION repcoord.drop_column(tbl regclass, name text, s repcoord.subscription) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.unmake_users('pg_class', tbl, ARRAY[name]);
	SELECT repcoord.alter_table(tbl, format(CASE WHEN s.origin <> 'none' AND EXISTS (
			SELECT FROM repcoord.followed_table f, repcoord.elements(f.definition->'columns') c
			WHERE f.relid = tbl AND f.source <> s.source AND c->>'name' = drop_column.name)
		THEN 'ALTER %I DROP NOT NULL' ELSE 'DROP %I' END, name))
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
BEGIN
	PERFORM repcoord.follow_schema(old, new, s.name_map);
	PERFORM repcoord.follow_type(repcoord.by_id(old->'types', t->'id'), t, s.source, s.owner) FROM repcoord.elements(new->'types') t
	WHERE t IS DISTINCT FROM repcoord.by_id(old->'types', t->'id');
	IF was <> now AND repcoord.home_of(tbl) = was AND was[2] = old->>'name' THEN
		PERFORM repcoord.move_object('TABLE', was, now, new, s.owner);
	END IF;

	PERFORM repcoord.drop_parts(tbl, old, new);
	PERFORM repcoord.drop_column(tbl, c->>'name', s)
	FROM (SELECT c FROM repcoord.elements(old->'columns') c ORDER BY c->>'generated' = '') columns
	WHERE repcoord.by_id(new->'columns', c->'id') IS NULL AND repcoord.has_column(tbl, c->>'name');

	-- Names that have been swapped go by way of others.
	PERFORM repcoord.alter_table(tbl, format('RENAME %I TO %I', key, CASE WHEN tangled THEN md5(key) ELSE value END))
	FROM jsonb_each_text(renames);
	PERFORM repcoord.alter_table(tbl, format('RENAME %I TO %I', md5(key), value)) FROM jsonb_each_text(renames) WHERE tangled;

	PERFORM repcoord.add_column(tbl, c) FROM repcoord.elements(new->'columns') c
	WHERE repcoord.by_id(old->'columns', c->'id') IS NULL AND NOT repcoord.has_column(tbl, c->>'name');

	RETURN old || jsonb_build_object('schema', new->'schema', 'name', new->'name', 'types', coalesce(new->'types', '[]'),
		'columns', (SELECT coalesce(jsonb_agg(coalesce(repcoord.by_id(old->'columns', c->'id') || jsonb_build_object('name', c->'name'),
			c - '{default_id,expression,sequences,storage,comment,grants}'::text[] || '{"not_null": false, "identity": ""}')), '[]')
			FROM repcoord.elements(new->'columns') c));
END
$$;

-- A default's OID outlasts a rename of what it uses, but not pg_upgrade.
CREATE FUNCTION repcoord.has_new_default(old jsonb, new jsonb) RETURNS boolean IMMUTABLE LANGUAGE sql AS $$
	SELECT old->'default_id' IS DISTINCT FROM new->'default_id'
		AND (old->'expression', old->'type_id', jsonb_path_query_array(old, '$.sequences[*].id'))
			IS DISTINCT FROM (new->'expression', new->'type_id', jsonb_path_query_array(new, '$.sequences[*].id'))
$$;

-- Without a conversion from the source, the rows are about to be replaced, so any will do.
CREATE FUNCTION repcoord.follow_types(tbl regclass, old jsonb, new jsonb, conversions jsonb, expendable boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	command record;
BEGIN
	SELECT string_agg(start || coalesce(' USING ' || (v->>'using'), ''), ', ') AS exact,
		string_agg(start || format(' USING %I::text::%s', n->>'name', n->>'type'), ', ') AS rough,
		string_agg(start || ' USING NULL', ', ') AS blank,
		string_agg(format('ALTER %I DROP DEFAULT', n->>'name'), ', ')
			FILTER (WHERE a.atthasdef AND a.attgenerated = '' AND repcoord.has_new_default(o, n)) AS defaults,
		array_agg(n->>'name') AS names
	INTO command
	FROM repcoord.elements(new->'columns') n
	JOIN pg_attribute a ON a.attrelid = tbl AND a.attname = n->>'name',
		repcoord.by_id(old->'columns', n->'id') o, repcoord.by_id(conversions, n->'id') v,
		format('ALTER %I TYPE %s%s', n->>'name', n->>'type', n->>'collate') start
	WHERE CASE WHEN (o->'type_id', o->'collate') = (n->'type_id', n->'collate') THEN v ? 'using'
		ELSE format_type(a.atttypid, a.atttypmod) <> n->>'type' OR o->'collate' <> n->'collate' END;
	IF command.exact IS NULL THEN
		RETURN;
	END IF;

	PERFORM repcoord.unmake_users('pg_class', tbl, command.names);
	PERFORM repcoord.alter_table(tbl, command.defaults) WHERE command.defaults IS NOT NULL;
	IF conversions IS NOT NULL THEN
		PERFORM repcoord.alter_table(tbl, command.exact, 'CREATE');
		RETURN;
	END IF;
	BEGIN
		PERFORM repcoord.alter_table(tbl, command.rough, 'CREATE');
	EXCEPTION WHEN data_exception OR integrity_constraint_violation THEN
		IF NOT expendable THEN
			RAISE;
		END IF;
		PERFORM repcoord.run_ddl(format('DELETE FROM %s', tbl), repcoord.actor(tbl));
		PERFORM repcoord.alter_table(tbl, command.blank, 'CREATE');
	END;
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
	IF old->'not_null' <> new->'not_null' AND here.attnotnull <> (new->'not_null')::boolean THEN
		PERFORM repcoord.alter_table(tbl, alter_column || CASE WHEN here.attnotnull THEN 'DROP' ELSE 'SET' END || ' NOT NULL');
	END IF;

	-- On a worker, the node column's default is the worker's own.
	IF (new_default AND new ? 'expression' OR here.attidentity = '' AND old->>'identity' = '' AND new->>'identity' <> '')
			AND NOT EXISTS (SELECT FROM repcoord.fleet_table WHERE relid = tbl AND node_column = new->>'name') THEN
		PERFORM repcoord.finish_column(tbl, new, s.name_map, s.owner);
	ELSIF old->'storage' IS DISTINCT FROM new->'storage' AND new ? 'storage' THEN
		PERFORM repcoord.finish_column(tbl, new - 'expression' - 'sequences', s.name_map, s.owner);
	END IF;

	PERFORM repcoord.follow_sequence(tbl, new->>'name', o, n, s.name_map, s.owner)
	FROM repcoord.elements(old->'sequences') o JOIN repcoord.elements(new->'sequences') n ON o->'id' = n->'id' AND o <> n;
	PERFORM repcoord.follow_comment(format('COLUMN %s.%I', tbl, new->>'name'), old, new);
END
$$;

-- A subscriber may lack the rows that its rows refer to, as with a filter.  A key to a
-- table that has yet to come is put on record.  "copied" is a table whose copy is ending.
CREATE FUNCTION repcoord.add_foreign_key(tbl regclass, key jsonb, source text, copied regclass = NULL)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	referenced regclass := (SELECT relid FROM repcoord.followed_table f
		WHERE f.source = add_foreign_key.source AND source_id = (key->>'references')::oid);
	targets jsonb := jsonb_build_object(key->>'references', referenced::oid::bigint);
BEGIN
	IF EXISTS (SELECT FROM repcoord.fleet_table ours, repcoord.fleet_table theirs
			   WHERE ours.relid = tbl AND theirs.relid = referenced AND ours.kind <> 'collected' AND theirs.kind = 'collected') THEN
		RETURN;
	ELSIF referenced IS NULL OR referenced <> tbl AND referenced IS DISTINCT FROM copied
			AND repcoord.awaits_copy(referenced, source) THEN
		INSERT INTO repcoord.followed_object VALUES (source, (key->>'id')::oid, 'FOREIGN KEY', key->>'name')
		ON CONFLICT DO NOTHING;
		RETURN;
	END IF;
	PERFORM repcoord.add_foreign_keys(tbl, jsonb_build_object('constraints', jsonb_build_array(key)), targets);
EXCEPTION WHEN foreign_key_violation THEN
	PERFORM repcoord.add_foreign_keys(tbl, jsonb_build_object('constraints', jsonb_build_array(
		key || jsonb_build_object('body', key->>'body' || ' NOT VALID'))), targets)
	FROM pg_class WHERE oid = tbl AND relkind = 'r';
END
$$;

-- One whose columns have since been renamed waits for its own table's next definition.
CREATE FUNCTION repcoord.add_waiting_keys(source text, copied regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	w record;
BEGIN
	FOR w IN SELECT f.relid, key, o.source_id FROM repcoord.followed_object o JOIN repcoord.followed_table f USING (source),
				repcoord.by_id(f.definition->'constraints', to_jsonb(o.source_id::bigint)) key, repcoord.followed_table referenced
			WHERE o.source = add_waiting_keys.source AND o.kind = 'FOREIGN KEY'
				AND (referenced.source, referenced.source_id) = (o.source, (key->>'references')::oid)
				AND copied IN (f.relid, referenced.relid)
				AND NOT repcoord.awaits_copy(nullif(f.relid, copied), o.source) LOOP
		BEGIN
			DELETE FROM repcoord.followed_object o WHERE (o.source, o.source_id) = (add_waiting_keys.source, w.source_id);
			PERFORM repcoord.add_foreign_key(w.relid, w.key, source, copied)
			WHERE repcoord.local_name(w.relid, 'constraints', w.key) IS NULL;
		EXCEPTION WHEN syntax_error_or_access_rule_violation OR invalid_schema_name THEN
			RAISE WARNING 'repcoord leaves out foreign key "%" of %: %', w.key->>'name', w.relid, SQLERRM;
		END;
	END LOOP;
END
$$;

CREATE FUNCTION repcoord.follow_part(tbl regclass, list text, old jsonb, new jsonb, source text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
	schema text := (repcoord.home_of(tbl))[1];
	name text := repcoord.local_name(tbl, list, new);
	former text := repcoord.local_name(tbl, list, old);
BEGIN
	IF name IS NULL AND former IS NOT NULL THEN
		name := new->>'name';
		PERFORM repcoord.run_ddl(CASE list WHEN 'indexes' THEN format('ALTER INDEX %I.%I RENAME TO %I', schema, former, name)
			ELSE format('ALTER TABLE %s RENAME CONSTRAINT %I TO %I', tbl, former, name) END);
	END IF;

	IF name IS NULL AND new->>'type' = 'f' THEN
		PERFORM repcoord.add_foreign_key(tbl, new, source);
	ELSIF name IS NULL AND (old IS NULL OR old->'valid' <> new->'valid') THEN
		PERFORM repcoord.add_constraints(tbl, schema, jsonb_build_object(list, jsonb_build_array(new || '{"valid": true}')));
	ELSIF name IS NOT NULL AND old->'valid' <> new->'valid' THEN
		BEGIN
			PERFORM repcoord.alter_table(tbl, format('VALIDATE CONSTRAINT %I', name));
		EXCEPTION WHEN foreign_key_violation THEN
			RAISE LOG 'repcoord leaves foreign key "%" of % NOT VALID: %', name, tbl, SQLERRM;
		END;
	ELSIF name IS NOT NULL AND old->'timing' <> new->'timing' THEN
		PERFORM repcoord.alter_table(tbl, format('ALTER CONSTRAINT %I %s', name, new->>'timing'));
	END IF;
END
$$;

-- Where rows have versions, those that were written after their partition was dropped elsewhere are still in it.
CREATE FUNCTION repcoord.has_later_rows(tbl regclass, partition regclass) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
	IF NOT repcoord.is_versioned(tbl) THEN
		RETURN false;
	END IF;
	EXECUTE format('LOCK TABLE ONLY %s; LOCK TABLE %s', tbl, partition);
	RETURN repcoord.query_as(format('SELECT EXISTS (SELECT FROM %s)', partition), repcoord.actor(partition));
END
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
			PERFORM repcoord.run_ddl(format('DROP TABLE %s', p.relid));
		ELSIF p.n IS NOT NULL THEN
			PERFORM repcoord.move_object('TABLE', repcoord.home_of(p.relid),
				repcoord.mapped_name(s.name_map, p.n->>'schema', p.n->>'name'), p.n, s.owner);
		END IF;
	END LOOP;

	-- A table that has become a partition gets its rows again, as the parent's.
	PERFORM repcoord.drop_from_step(s, f) FROM repcoord.followed_table f, repcoord.elements(new->'tree') n
	WHERE f.source = s.source AND f.source_id = (n->>'id')::oid AND f.relid <> tbl
		AND (expendable OR NOT EXISTS (SELECT FROM repcoord.tree(f.relid) t WHERE pg_relation_size(t) > 0));
	PERFORM repcoord.add_partitions(tbl, new, s.name_map, s.owner);
	PERFORM repcoord.raise_event('partitions_followed', tbl::oid::text, s.id::text);
END
$$;

CREATE FUNCTION repcoord.follow_details(tbl regclass, old jsonb, new jsonb, s repcoord.subscription, expendable boolean)
RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.follow_column(tbl, o, n, s)
	FROM repcoord.elements(new->'columns') n, repcoord.by_id(old->'columns', n->'id') o WHERE o <> n;
	SELECT repcoord.follow_part(tbl, list, o, n, s.source) FROM (
		SELECT list, o, n FROM unnest('{constraints,indexes}'::text[]) list, repcoord.elements(new->list) n,
			repcoord.counterpart(old->list, n) o
		WHERE o IS DISTINCT FROM n ORDER BY n->>'type' IS NOT DISTINCT FROM 'f', o IS NULL) changed;
	SELECT repcoord.follow_partitions(tbl, old, new, s, expendable);
	SELECT repcoord.follow_comments(tbl, old, new);
	SELECT repcoord.give_owner('TABLE ' || tbl, new->>'owner', s.owner)
	WHERE old->'owner' <> new->'owner' AND EXISTS (SELECT FROM pg_roles WHERE rolname = new->>'owner' AND repcoord.can_act_as(oid));
$$;
