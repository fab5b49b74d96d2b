-- Bringing a target's types, sequences and schemas from one definition to the next.
--
-- Each change is made only if it has not been yet, by hand or for another table.

-- Such a table's definition is not in step with the stream.
CREATE FUNCTION repcoord.awaits_copy(tbl regclass, source text) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT EXISTS (SELECT FROM repcoord.subscribed_table t JOIN repcoord.subscription s ON s.id = t.subscription
		WHERE t.target = tbl AND s.source = awaits_copy.source AND t.published AND t.state <> 'ready')
$$;

CREATE FUNCTION repcoord.follow_schema(old jsonb, new jsonb, name_map jsonb) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.check_target_schema(was), repcoord.check_target_schema(now),
		repcoord.run_ddl(format('ALTER SCHEMA %I RENAME TO %I', was, now))
	FROM (SELECT (repcoord.mapped_name(name_map, old->>'schema', ''))[1],
				 (repcoord.mapped_name(name_map, new->>'schema', ''))[1]) names (was, now)
	WHERE old->'schema_id' = new->'schema_id' AND was = old->>'schema'
		AND to_regnamespace(quote_ident(was)) IS NOT NULL AND to_regnamespace(quote_ident(now)) IS NULL
$$;

CREATE FUNCTION repcoord.follow_enum(type regtype, old jsonb, new jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	label jsonb;
	labels text[];
	previous text;
BEGIN
	FOR label IN SELECT repcoord.elements(new->'labels') LOOP
		labels := ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = type ORDER BY enumsortorder);
		IF label->>'name' = ANY (labels) THEN
			NULL;
		ELSIF repcoord.by_id(old->'labels', label->'id')->>'name' = ANY (labels) THEN
			PERFORM repcoord.run_ddl(format('ALTER TYPE %s RENAME VALUE %L TO %L', type,
				repcoord.by_id(old->'labels', label->'id')->>'name', label->>'name'));
		ELSE
			PERFORM repcoord.run_ddl(format('ALTER TYPE %s ADD VALUE %L %s', type, label->>'name',
				coalesce('AFTER ' || quote_literal(previous), 'BEFORE ' || quote_literal(labels[1]))));
		END IF;
		previous := label->>'name';
	END LOOP;
END
$$;

CREATE FUNCTION repcoord.follow_domain(type regtype, old jsonb, new jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	alter_domain text := format('ALTER DOMAIN %s ', type);
	actor oid := (SELECT CASE WHEN has_schema_privilege(typowner, typnamespace, 'USAGE') THEN typowner ELSE 0 END
				  FROM pg_type WHERE oid = type);
BEGIN
	PERFORM repcoord.run_ddl(alter_domain || coalesce('SET DEFAULT ' || (new->>'default'), 'DROP DEFAULT'), actor)
	WHERE old->'default' IS DISTINCT FROM new->'default';
	PERFORM repcoord.run_ddl(alter_domain || CASE WHEN (new->'not_null')::boolean THEN 'SET' ELSE 'DROP' END || ' NOT NULL', actor)
	WHERE old->'not_null' <> new->'not_null';
	PERFORM repcoord.run_ddl(alter_domain || format('DROP CONSTRAINT IF EXISTS %I', key), actor)
	FROM jsonb_each(old->'checks') WHERE new->'checks'->key IS DISTINCT FROM value;
	PERFORM repcoord.run_ddl(alter_domain || format('ADD CONSTRAINT %I %s', key, value), actor)
	FROM jsonb_each_text(new->'checks')
	WHERE old->'checks'->>key IS DISTINCT FROM value
		AND NOT EXISTS (SELECT FROM pg_constraint WHERE contypid = type AND conname = key);
END
$$;

-- The source has dropped that object, and with it the checks and indexes that use it.  Their tables' steps may come later.
CREATE FUNCTION repcoord.drop_parts_using(class regclass, object oid, subid int) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.run_ddl(statement, repcoord.actor(relid))
	FROM (SELECT DISTINCT classid, objid FROM pg_depend WHERE (refclassid, refobjid, refobjsubid) = (class, object, subid) OFFSET 0) users,
		LATERAL (SELECT conrelid, format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname) FROM pg_constraint
			WHERE (tableoid, oid) = (classid, objid) AND coninhcount = 0
			UNION ALL
			SELECT indrelid, format('DROP INDEX IF EXISTS %s', indexrelid::regclass) FROM pg_index
			WHERE ('pg_class'::regclass, indexrelid) = (classid, objid) AND indexprs IS NOT NULL) parts (relid, statement)
	WHERE EXISTS (SELECT FROM repcoord.followed_table f WHERE f.relid = parts.relid::regclass)
$$;

CREATE FUNCTION repcoord.follow_composite(type regtype, old jsonb, new jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	relid regclass := (SELECT typrelid FROM pg_type WHERE oid = type);
	a record;
BEGIN
	FOR a IN SELECT o->>'name' AS was, n->>'name' AS now, n->>'type' AS type, o->'type' <> n->'type' AS is_retyped
			FROM repcoord.elements(old->'attributes') o FULL JOIN repcoord.elements(new->'attributes') n ON o->'id' = n->'id'
			ORDER BY n IS NOT NULL, (n->'id')::int LOOP
		PERFORM repcoord.run_ddl(format('ALTER TYPE %s ALTER ATTRIBUTE %I TYPE %s', type, attname, a.type)) FROM pg_attribute
		WHERE a.is_retyped AND (attrelid, attname) = (relid, a.was) AND format_type(atttypid, atttypmod) || repcoord.collate_clause(attcollation, atttypid) <> a.type
			AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_type'::regclass AND refobjid = type AND classid = 'pg_class'::regclass AND objsubid > 0);
		CONTINUE WHEN a.now = ANY (repcoord.published_columns(relid, NULL));
		PERFORM repcoord.drop_parts_using('pg_class', relid, attnum) FROM pg_attribute WHERE a.now IS NULL AND (attrelid, attname) = (relid, a.was);
		PERFORM repcoord.run_ddl(format('ALTER TYPE %s %s', type, CASE
			WHEN a.now IS NULL THEN format('DROP ATTRIBUTE IF EXISTS %I', a.was)
			WHEN a.was IS NULL THEN format('ADD ATTRIBUTE %I %s', a.now, a.type)
			ELSE format('RENAME ATTRIBUTE %I TO %I', a.was, a.now) END));
	END LOOP;
END
$$;

CREATE FUNCTION repcoord.follow_type(old jsonb, new jsonb, source text, owner regrole) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	type regtype;
	aside text := 'dropped_' || left(md5(source || (new->>'id')), 16);
BEGIN
	-- A type that is new to its table may have come with another or by itself, in an earlier form.
	IF old IS NULL AND new ? 'body' THEN
		SELECT repcoord.by_id(f.definition->'types', new->'id') INTO old FROM repcoord.followed_table f
		WHERE f.source = follow_type.source AND f.definition->'types' @> jsonb_build_array(jsonb_build_object('id', new->'id')) LIMIT 1;
	END IF;
	IF old IS NULL THEN
		SELECT w.made->'type' INTO old FROM repcoord.subscription s JOIN repcoord.wanted_object w ON w.subscription = s.id
		WHERE s.source = follow_type.source AND w.id = 'pg_type/' || (new->>'id');
	END IF;
	PERFORM repcoord.follow_schema(old, new, NULL);

	-- A type that the source has dropped makes way for its successor.
	UPDATE repcoord.followed_object o SET name = format('%I.%I', new->>'schema', aside)
	WHERE o.source = follow_type.source AND kind = 'DROPPED TYPE' AND name = new->>'name' AND source_id <> (new->>'id')::oid;
	IF FOUND AND to_regtype(new->>'name') IS NOT NULL THEN
		PERFORM repcoord.run_ddl(format('ALTER TYPE %s RENAME TO %I', new->>'name', aside));
	END IF;

	IF to_regtype(new->>'name') IS NULL AND to_regtype(old->>'name') IS NOT NULL AND new ? 'body' THEN
		PERFORM repcoord.move_object('TYPE', ARRAY[old->>'schema', old->>'bare_name'],
			ARRAY[new->>'schema', new->>'bare_name'], new, owner);
	END IF;
	PERFORM repcoord.provide_type(new, owner);

	type := to_regtype(new->>'name');
	IF new ? 'labels' AND (SELECT typtype FROM pg_type WHERE oid = type) = 'e' THEN
		PERFORM repcoord.follow_enum(type, old, new);
	ELSIF old ? 'domain' THEN
		PERFORM repcoord.follow_domain(type, old, new);
	ELSIF old ? 'attributes' THEN
		PERFORM repcoord.follow_composite(type, old, new);
	END IF;
	PERFORM repcoord.follow_comment('TYPE ' || type, old, new) WHERE new ? 'body';
END
$$;

-- The bounds of a managed sequence are each node's own.
CREATE FUNCTION repcoord.follow_sequence(tbl regclass, column_name text, old jsonb, new jsonb, name_map jsonb,
	owner regrole)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	local record;
BEGIN
	SELECT c.oid::regclass AS seq, ARRAY[n.nspname, c.relname]::text[] AS name INTO local
	FROM repcoord.column_sequences s JOIN pg_attribute a ON (a.attrelid, a.attnum) = (s.relid, s.attnum)
	JOIN pg_class c ON c.oid = s.seq JOIN pg_namespace n ON n.oid = c.relnamespace
	WHERE s.relid = tbl AND a.attname = column_name ORDER BY c.relname NOT IN (old->>'name', new->>'name');
	IF NOT FOUND THEN
		RETURN;
	END IF;

	IF new ? 'managed' OR EXISTS (SELECT FROM repcoord.managed_sequence WHERE seq = local.seq) THEN
		PERFORM repcoord.run_ddl(format('ALTER SEQUENCE %s AS %s', local.seq, new->>'type')) WHERE old->'type' <> new->'type';
	ELSIF (old->'type', old->'options') <> (new->'type', new->'options') THEN
		PERFORM repcoord.run_ddl(format('ALTER SEQUENCE %s AS %s %s%s', local.seq, new->>'type', new->>'options',
			CASE WHEN pg_sequence_last_value(local.seq) IS NULL THEN ' RESTART' END));
	END IF;
	PERFORM repcoord.run_ddl(format('ALTER SEQUENCE %s OWNED BY %s', local.seq,
		CASE WHEN (new->'owned')::boolean THEN format('%s.%I', tbl, column_name) ELSE 'NONE' END))
	WHERE old->'owned' <> new->'owned' AND (new->'owned')::boolean <> EXISTS (SELECT FROM pg_depend JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
		WHERE (classid, objid, refobjid, attname) = ('pg_class'::regclass, local.seq, tbl, column_name));
	PERFORM repcoord.follow_comment('SEQUENCE ' || local.seq, old, new);
	IF local.name[2] = old->>'name' AND (old->'schema', old->'name') <> (new->'schema', new->'name') THEN
		PERFORM repcoord.move_object('SEQUENCE', local.name, CASE WHEN (new->'owned')::boolean
			THEN ARRAY[local.name[1], new->>'name']
			ELSE repcoord.mapped_name(name_map, new->>'schema', new->>'name') END, new, owner);
	END IF;
END
$$;

CREATE FUNCTION repcoord.remember_objects(source text, definition jsonb, name_map jsonb) RETURNS void
LANGUAGE sql AS $$
	INSERT INTO repcoord.followed_object AS o
	SELECT DISTINCT ON (id) source, id::oid, kind, name FROM (
		SELECT t->>'id', 'TYPE', t->>'name' FROM repcoord.elements(definition->'types') t WHERE t ? 'body'
		UNION ALL
		SELECT t->>'schema_id', 'SCHEMA', quote_ident(t->>'schema') FROM repcoord.elements(definition->'types') t
		UNION ALL
		SELECT s->>'id', 'SEQUENCE', format('%I.%I', VARIADIC repcoord.mapped_name(name_map, s->>'schema', s->>'name'))
		FROM jsonb_path_query(definition, '$.columns[*].sequences[*]') s
		UNION ALL
		SELECT definition->>'schema_id', 'SCHEMA', quote_ident((repcoord.mapped_name(name_map, definition->>'schema', ''))[1])
		) objects (id, kind, name)
	ON CONFLICT ON CONSTRAINT followed_object_pkey DO UPDATE SET name = excluded.name WHERE o.name <> excluded.name
$$;

-- What something here still depends on stays.  A type that waits only for a table to be
-- read again is kept on record as a DROPPED TYPE, and is tried again after each copy.
CREATE FUNCTION repcoord.drop_objects(source text, dropped jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	o record;
BEGIN
	FOR o IN WITH gone AS (
				DELETE FROM repcoord.followed_object f
				WHERE f.source = drop_objects.source AND dropped @> to_jsonb(source_id::bigint) RETURNING *)
			SELECT * FROM gone ORDER BY kind = 'SCHEMA', source_id DESC LOOP
		BEGIN
			PERFORM repcoord.run_ddl(format('DROP %s IF EXISTS %s', replace(o.kind, 'DROPPED ', ''), o.name));
		EXCEPTION WHEN dependent_objects_still_exist THEN
			INSERT INTO repcoord.followed_object SELECT o.source, o.source_id, 'DROPPED TYPE', o.name
			WHERE o.kind LIKE '%TYPE' AND EXISTS (SELECT FROM repcoord.followed_table f WHERE f.source = o.source
				AND repcoord.awaits_copy(f.relid, f.source) AND (o.kind <> 'TYPE'
					OR repcoord.by_id(f.definition->'types', to_jsonb(o.source_id::bigint)) IS NOT NULL));
			CONTINUE WHEN FOUND;
			RAISE LOG 'repcoord keeps % %, which the source has dropped: %', lower(o.kind), o.name, SQLERRM;
		END;
	END LOOP;
END
$$;
