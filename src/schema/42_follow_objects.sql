-- Keeping a source's objects here.  repcoord.wanted_object has a row for each:
--
--   definition   made        it is
--   set          null        still to be made
--   set          another     to be changed
--   set          the same    settled, unless "problem" says what had to be left out
--   null         set         to be dropped
--   null         null        gone, which a list that is older than the stream must not undo
--
-- No object holds a stream.  What cannot be done stays as it is, and is tried again after each step
-- and round.  So steps need no exact order, and may be taken twice.

CREATE FUNCTION repcoord.follows_objects(s repcoord.subscription) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT s.ddl AND s.name_map IS NULL AND (s.in_fleet OR s.objects = 'all')
$$;

CREATE FUNCTION repcoord.object_class(definition jsonb) RETURNS regclass STABLE LANGUAGE sql AS $$
	SELECT split_part(definition->>'id', '/', 1)::regclass
$$;

-- The object here that has a definition's name.
CREATE FUNCTION repcoord.addressed_object(definition jsonb) RETURNS oid LANGUAGE plpgsql AS $$
BEGIN
	-- The address of a prefix operator does not lead back to it.
	IF definition->>'kind' = 'OPERATOR' THEN
		RETURN (SELECT oid FROM pg_operator WHERE oid = to_regoperator(definition->>'name') AND oprcode <> 0);
	END IF;
	RETURN (SELECT objid FROM jsonb_to_record(definition->'address') a (type text, object_names text[], object_args text[]),
		pg_get_object_address(type, object_names, object_args) found
		WHERE NOT EXISTS (SELECT FROM pg_type WHERE (tableoid, oid) = (found.classid, objid) AND NOT typisdefined));
END
$$;

-- The same, or null.  Most names that are free show that without a subtransaction.
CREATE FUNCTION repcoord.find_object(definition jsonb) RETURNS oid LANGUAGE plpgsql AS $$
DECLARE
	bare name := definition->>'bare_name';
BEGIN
	IF bare IS NOT NULL AND NOT (CASE definition->>'kind' WHEN 'VIEW' THEN EXISTS (SELECT FROM pg_class WHERE relname = bare)
			WHEN 'ROUTINE' THEN EXISTS (SELECT FROM pg_proc WHERE proname = bare)
			WHEN 'TRIGGER' THEN EXISTS (SELECT FROM pg_class c JOIN pg_trigger ON tgrelid = c.oid WHERE relname = (definition #>> '{address,object_names,1}')::name AND tgname = bare)
			ELSE true END) THEN
		RETURN NULL;
	END IF;
	BEGIN
		RETURN repcoord.addressed_object(definition);
	EXCEPTION WHEN syntax_error_or_access_rule_violation OR invalid_schema_name THEN
		RETURN NULL;
	END;
END
$$;

-- The table here that the source calls so.  Null if it has yet to come or to get that name, and 0 for a partition that never will.
CREATE FUNCTION repcoord.find_table(source text, name text, root oid) RETURNS oid STABLE LANGUAGE sql AS $$
	SELECT CASE WHEN f.relid IN (SELECT relid FROM repcoord.lineage(to_regclass($2))) THEN to_regclass($2)::oid
		WHEN EXISTS (SELECT FROM repcoord.fleet_table, repcoord.elements(definition->'tree') p
			WHERE relid = f.relid AND kind = 'collected' AND p ? 'parent' AND format('%I.%I', p->>'schema', p->>'name') = $2) THEN 0
		WHEN relkind = 'r' AND format('%I.%I', definition->>'schema', definition->>'name') <> $2 AND (definition ? 'tree'
			OR EXISTS (SELECT FROM repcoord.fleet_table WHERE relid = f.relid AND node_column IS NOT NULL)) THEN 0 END
	FROM repcoord.followed_table f JOIN pg_class ON oid = f.relid WHERE (f.source, f.source_id) = ($1, root)
$$;

CREATE FUNCTION repcoord.local_identity(w repcoord.wanted_object) RETURNS text STABLE LANGUAGE sql AS $$
	SELECT identity FROM pg_identify_object(w.class, w.object, 0)
$$;

-- Drop the objects that we have made which use this one, or those columns of it.  They stay wanted.
CREATE FUNCTION repcoord.unmake_users(class regclass, object oid, columns text[] = NULL) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	w repcoord.wanted_object;
BEGIN
	FOR w IN SELECT DISTINCT x.* FROM pg_depend d, repcoord.whole_object(d.classid, d.objid) whole, repcoord.wanted_object x
			WHERE d.refclassid IN ($1, 'pg_type'::regclass) AND d.refobjid IN ($2, (SELECT reltype FROM pg_class WHERE oid = $2 AND columns IS NULL))
				AND deptype = 'n' AND (x.class, x.object) = (whole.class, whole.object) AND x.made IS NOT NULL
				AND CASE x.made->>'kind' WHEN 'TABLE' THEN d.classid = 'pg_policy'::regclass ELSE x.object <> $2 AND x.made ? 'create' AND NOT x.made ? 'type' END
				AND (columns IS NULL OR repcoord.attribute_names($2, ARRAY[refobjsubid::int2]) && columns) LOOP
		IF w.made->>'kind' = 'TABLE' THEN
			PERFORM repcoord.drop_policies(w.object, w.made->'policies');
		ELSIF repcoord.local_identity(w) IS NOT NULL THEN
			PERFORM repcoord.unmake_users(w.class, w.object);
			PERFORM repcoord.run_ddl(format('DROP %s %s', w.made->>'kind', repcoord.local_identity(w)));
		END IF;
		UPDATE repcoord.wanted_object x SET is_due = true WHERE (x.subscription, x.id) = (w.subscription, w.id);
	END LOOP;

	-- It may come back, and its triggers, indexes and privileges go with it.
	UPDATE repcoord.wanted_object x SET is_due = true WHERE columns IS NULL AND (x.class, x.object) IN (
		SELECT classid, objid FROM pg_depend WHERE (refclassid, refobjid, deptype) = ($1, $2, 'a') UNION ALL SELECT $1, $2);
END
$$;

-- Code runs with its owner's rights, so only a superuser's may have the subscription's owner instead.
CREATE FUNCTION repcoord.owner_for(s repcoord.subscription, definition jsonb) RETURNS regrole STABLE LANGUAGE plpgsql AS $$
DECLARE
	role regrole := to_regrole(quote_ident(definition->>'owner'));
BEGIN
	IF role IS NOT NULL AND repcoord.can_act_as(role) THEN
		RETURN role;
	ELSIF (definition->'by_superuser')::boolean IS NOT FALSE OR definition->>'kind' IN ('SCHEMA', 'SEQUENCE', 'TYPE') THEN
		RETURN s.owner;
	END IF;
	RAISE undefined_object USING MESSAGE = coalesce(repcoord.missing_role(definition->>'owner'),
		format('role %s cannot act as its owner. Run GRANT %s TO %1$s.', s.owner, role));
END
$$;

CREATE FUNCTION repcoord.rename_object(w repcoord.wanted_object, here jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	new jsonb := w.definition;
	start text := format('ALTER %s ', new->>'kind');
BEGIN
	IF here->'bare_name' <> new->'bare_name' THEN
		PERFORM repcoord.run_ddl(start || format('%s RENAME TO %I', repcoord.local_identity(w), new->>'bare_name'));
	END IF;
	IF here->'schema' <> new->'schema' AND NOT new ? 'on' AND new->>'kind' <> 'INDEX' THEN
		PERFORM repcoord.run_ddl(start || format('%s SET SCHEMA %s', repcoord.local_identity(w), new->>'schema'));
	END IF;
	PERFORM repcoord.run_ddl(start || format('%s RENAME %I TO %I', new->>'name', was, now))
	FROM ROWS FROM (jsonb_array_elements_text(here->'columns'), jsonb_array_elements_text(new->'columns')) names (was, now)
	WHERE was <> now AND w.made->'id' = new->'id';
END
$$;

-- Run a definition's "create" over the object that is here, or in its place if that will not do.
CREATE FUNCTION repcoord.replace_object(w repcoord.wanted_object, actor oid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF (w.definition->'replaces')::boolean THEN
		BEGIN
			PERFORM repcoord.run_ddl(w.definition->>'create', actor);
			RETURN;
		EXCEPTION WHEN invalid_table_definition OR invalid_function_definition OR wrong_object_type THEN
			NULL;
		END;
	END IF;
	PERFORM repcoord.unmake_users(w.class, w.object);
	PERFORM repcoord.run_ddl(format('DROP %s %s', w.definition->>'kind', repcoord.local_identity(w)));
	PERFORM repcoord.run_ddl(w.definition->>'create', actor);
END
$$;

-- These kinds hold data or other objects.  One that is here will do, and it is dropped along with the tables that use it.
CREATE FUNCTION repcoord.is_container(definition jsonb) RETURNS boolean IMMUTABLE LANGUAGE sql AS $$
	SELECT definition->>'kind' IN ('SCHEMA', 'SEQUENCE', 'TYPE', 'TABLE', 'EXTENSION')
$$;

-- A type or sequence is dropped by name, once no table that waits for a copy needs it.
CREATE FUNCTION repcoord.remember_for_drop(s repcoord.subscription, definition jsonb) RETURNS void LANGUAGE sql AS $$
	INSERT INTO repcoord.followed_object AS o VALUES (s.source, split_part(definition->>'id', '/', 2)::oid, definition->>'kind', definition->>'name')
	ON CONFLICT ON CONSTRAINT followed_object_pkey DO UPDATE SET name = excluded.name WHERE o.kind = excluded.kind AND o.name <> excluded.name
$$;

-- A type that a table has is changed by that table's steps, at the right place among its rows.  Returns its OID.
CREATE FUNCTION repcoord.make_type(s repcoord.subscription, w repcoord.wanted_object) RETURNS oid LANGUAGE plpgsql AS $$
DECLARE
	new jsonb := w.definition->'type';
BEGIN
	IF EXISTS (SELECT FROM repcoord.followed_table
			WHERE source = s.source AND definition->'types' @> jsonb_build_array(jsonb_build_object('id', new->'id'))) THEN
		RETURN (SELECT to_regtype(name) FROM repcoord.followed_object WHERE (source, source_id) = (s.source, (new->>'id')::oid));
	ELSIF to_regtype(new->>'name') IS NOT NULL AND EXISTS (SELECT FROM repcoord.followed_object o
			WHERE source = s.source AND name = new->>'name' AND source_id <> (new->>'id')::oid AND kind LIKE '%TYPE'
				AND EXISTS (SELECT FROM repcoord.followed_table f WHERE f.source = s.source
					AND f.definition->'types' @> jsonb_build_array(jsonb_build_object('id', o.source_id::bigint)))) THEN
		RAISE duplicate_object USING MESSAGE = 'the type that had its name has yet to give that up';
	END IF;
	PERFORM repcoord.follow_type(w.made->'type', new, s.source, s.owner) WHERE w.made IS NOT NULL OR to_regtype(new->>'name') IS NULL;
	PERFORM repcoord.remember_for_drop(s, w.definition);
	RETURN to_regtype(new->>'name');
END
$$;

CREATE FUNCTION repcoord.follow_type_access(s repcoord.subscription, w repcoord.wanted_object) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	here jsonb := repcoord.describe_object(w.class, w.object, NULL);
BEGIN
	IF here IS NULL THEN
		RETURN NULL;
	END IF;
	PERFORM repcoord.give_owner('TYPE ' || (here->>'name'), w.definition->>'owner', s.owner) WHERE w.made->'owner' <> w.definition->'owner';
	RETURN nullif(concat_ws('; ', repcoord.follow_grants('TYPE ' || (here->>'name'), (SELECT pg_get_userbyid(typowner) FROM pg_type WHERE oid = w.object),
			here->'grants', coalesce(w.made->'grants', here->'grants'), w.definition->'grants'),
		repcoord.follow_settings(here->'settings', w.made->'settings', w.definition->'settings', true)), '');
END
$$;

-- Bring an object's name and body to its definition.  Returns its OID.
CREATE FUNCTION repcoord.build_object(s repcoord.subscription, w repcoord.wanted_object, here jsonb) RETURNS oid LANGUAGE plpgsql AS $$
DECLARE
	new jsonb := w.definition;
	owner regrole := repcoord.owner_for(s, new);
	base regclass := coalesce(new->>'on', CASE new->>'kind' WHEN 'INDEX' THEN (SELECT min(name) FROM jsonb_object_keys(new->'tables') name) END);
	actor oid := CASE WHEN new->>'kind' = 'INDEX' THEN coalesce(repcoord.actor(base, 'CREATE'), 0) ELSE 0 END;
BEGIN
	IF new ? 'on' AND (SELECT relowner FROM pg_class WHERE oid = base) <> owner AND NOT (new->'by_superuser')::boolean THEN
		RAISE undefined_object USING MESSAGE = format('%1$s has another owner here. Run ALTER TABLE %1$s OWNER TO %2$s.', base, owner);
	END IF;
	PERFORM repcoord.provide_schema((parse_ident(new->>'schema'))[1], new, s.owner) WHERE new->>'schema' <> 'pg_catalog';

	IF here IS NULL AND NOT new ? 'create' THEN
		RAISE feature_not_supported USING MESSAGE = 'repcoord cannot create this kind of object. Create it here.';
	ELSIF here IS NULL THEN
		PERFORM repcoord.run_ddl(new->>'create', actor);
	ELSIF w.made IS NOT NULL THEN
		PERFORM repcoord.rename_object(w, here) WHERE w.made->'name' <> new->'name' OR w.made->'columns' <> new->'columns' OR w.made->'schema' <> new->'schema';

		-- The text of one that cannot be replaced changes only with the names in it.
		PERFORM repcoord.replace_object(w, actor) WHERE w.made->'create' <> new->'create' AND NOT repcoord.is_container(new)
			AND ((new->'replaces')::boolean OR w.made->'id' <> new->'id')
			AND repcoord.describe_object(w.class, w.object, NULL)->'create' <> new->'create';
	END IF;
	w.object := coalesce(CASE WHEN here IS NULL THEN repcoord.addressed_object(new) ELSE repcoord.find_object(new) END, w.object);

	here := CASE WHEN here IS NULL OR w.made IS NOT NULL THEN repcoord.describe_object(w.class, w.object, NULL) END;
	IF new ? 'owner' AND NOT new ? 'on' AND here->>'owner' <> pg_get_userbyid(owner) THEN
		PERFORM repcoord.run_ddl(format('ALTER %s %s OWNER TO %s', new->>'kind', new->>'name', owner));
	END IF;
	RETURN w.object;
END
$$;

-- Make or change an object, and return its row as it is then.  One that this node has made itself is taken over if it is the same.
CREATE FUNCTION repcoord.make_object(s repcoord.subscription, w repcoord.wanted_object) RETURNS repcoord.wanted_object LANGUAGE plpgsql AS $$
DECLARE
	new jsonb := w.definition;
	here jsonb;
	old jsonb := w.made;
	is_new boolean;
	trouble text;
BEGIN
	IF repcoord.local_identity(w) IS NULL THEN
		w.object := repcoord.find_object(new);
	END IF;
	here := repcoord.describe_object(w.class, w.object, NULL);
	is_new := here IS NULL;
	IF old IS NULL AND here->'create' <> new->'create' AND NOT repcoord.is_container(new) THEN
		RAISE duplicate_object USING MESSAGE = 'this node has another of that name. Call repcoord.repair_schema() to replace it.';
	END IF;

	w.object := repcoord.build_object(s, w, here);
	here := repcoord.describe_object(w.class, w.object, NULL);
	w.made_here := here->>'create';
	trouble := repcoord.follow_settings(here->'settings', old->'settings', new->'settings',
		is_new OR old->'create' <> new->'create' OR w.problem IS NOT NULL OR old IS NULL AND (new ? 'when_moved' OR new->>'kind' IN ('SEQUENCE', 'OPERATOR FAMILY')));
	PERFORM repcoord.follow_comment(format('%s %s', new->>'kind', new->>'name'), here, new)
	WHERE new->>'kind' <> 'EXTENSION' AND (is_new OR old IS NOT NULL AND old->'comment' IS DISTINCT FROM new->'comment');
	w.problem := repcoord.follow_grants(format('%s %s', CASE WHEN new ? 'columns' THEN 'TABLE' ELSE new->>'kind' END, new->>'name'),
		here->>'owner', here->'grants', CASE WHEN old IS NULL AND NOT is_new THEN NULL WHEN is_new OR old->'id' <> new->'id' THEN here->'grants' ELSE old->'grants' END,
		new->'grants');
	w.problem := coalesce(w.problem, trouble);
	RETURN w;
END
$$;

-- A partition's new constraints wait while its table has older rows still to get.
CREATE FUNCTION repcoord.follow_table_object(s repcoord.subscription, w repcoord.wanted_object) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	settings jsonb := w.definition->'settings';
BEGIN
	IF EXISTS (SELECT FROM repcoord.lineage(w.object) JOIN repcoord.subscribed_table t ON t.target = relid
			WHERE t.subscription = s.id AND t.published AND t.state = 'reconciling' AND height > 1) THEN
		SELECT coalesce(jsonb_agg(pair), '[]') INTO settings FROM repcoord.describe_object('pg_class', w.object, NULL) here, repcoord.elements(settings) pair
		WHERE pair->>0 !~ ' (ADD CONSTRAINT |SET NOT NULL$)' OR repcoord.has_setting(here->'settings', pair);
	END IF;
	RETURN coalesce(repcoord.follow_table_access(w.object, w.made, w.definition || jsonb_build_object('settings', settings)),
		CASE WHEN settings <> w.definition->'settings' THEN 'its constraints wait for its table''s copy' END);
END
$$;

-- The same for any kind.  Returns null for an object of a partition that this node does without.
CREATE FUNCTION repcoord.bring_object(s repcoord.subscription, w repcoord.wanted_object) RETURNS repcoord.wanted_object LANGUAGE plpgsql AS $$
DECLARE
	name text;
	tbl oid;
BEGIN
	FOR name, tbl IN SELECT key, repcoord.find_table(s.source, key, value::oid) FROM jsonb_each_text(w.definition->'tables') LOOP
		IF tbl = 0 THEN
			RETURN NULL;
		ELSIF tbl IS NULL THEN
			RAISE undefined_table USING MESSAGE = format('table %s has yet to come', name);
		END IF;
	END LOOP;

	CASE (SELECT w.definition->>'kind' WHERE NOT w.definition ? 'create')
		WHEN 'TABLE' THEN
			w.object := coalesce(tbl, (SELECT min(relid::bigint) FROM repcoord.raise_event('empty_table_wanted', s.id::text, w.definition->>'definition') relid
				WHERE w.definition ? 'definition'));
			w.problem := repcoord.follow_table_object(s, w);
		WHEN 'TYPE' THEN
			w.object := repcoord.make_type(s, w);
			w.problem := repcoord.follow_type_access(s, w);
		WHEN 'DEFAULT PRIVILEGES' THEN
			w.problem := repcoord.follow_settings(repcoord.describe_object(w.class, repcoord.find_object(w.definition), NULL)->'settings',
				w.made->'settings', w.definition->'settings', true);
			w.object := repcoord.find_object(w.definition);
		ELSE
			w := repcoord.make_object(s, w);
			PERFORM repcoord.remember_for_drop(s, w.definition) WHERE w.definition->>'kind' IN ('SEQUENCE', 'SCHEMA');
	END CASE;
	RETURN w;
END
$$;

CREATE FUNCTION repcoord.drop_object(w repcoord.wanted_object) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.set_apart(w.object) WHERE w.made->>'kind' = 'TABLE';
	IF repcoord.local_identity(w) IS NULL OR w.made->>'kind' <> 'EXTENSION' AND repcoord.is_container(w.made) AND NOT w.made ? 'definition'
			AND NOT w.made ?& '{type,create}' OR EXISTS (
			SELECT FROM repcoord.wanted_object WHERE (class, object) = (w.class, w.object) AND subscription <> w.subscription AND definition IS NOT NULL) THEN
		RETURN;
	ELSIF w.made->>'kind' = 'DEFAULT PRIVILEGES' THEN
		PERFORM repcoord.follow_settings(repcoord.describe_object(w.class, w.object, NULL)->'settings', w.made->'settings', '[]', true);
		RETURN;
	END IF;
	PERFORM repcoord.unmake_users(w.class, w.object) WHERE NOT w.made ?& '{type,create}';

	-- A base type and its functions need each other.
	IF w.made ?& '{type,create}' AND NOT EXISTS (SELECT FROM pg_depend
			WHERE (refclassid, refobjid, deptype) = (w.class, w.object, 'n') AND classid <> 'pg_proc'::regclass) THEN
		PERFORM repcoord.run_ddl(format('DROP TYPE %s CASCADE', repcoord.local_identity(w)));
	ELSE
		PERFORM repcoord.run_ddl(format('DROP %s %s', w.made->>'kind', repcoord.local_identity(w)));
	END IF;
END
$$;

-- A view that has to stay as it was loses the privileges that the source's has lost.
CREATE FUNCTION repcoord.close_view(w repcoord.wanted_object) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	here jsonb := repcoord.describe_object(w.class, w.object, NULL);
BEGIN
	PERFORM repcoord.follow_grants('TABLE ' || (here->>'name'), here->>'owner', here->'grants', w.made->'grants',
		(SELECT coalesce(jsonb_agg(g), '[]') FROM repcoord.elements(w.definition->'grants') g WHERE here->'grants' @> jsonb_build_array(g)))
	WHERE here IS NOT NULL;
EXCEPTION WHEN insufficient_privilege THEN
	NULL;
END
$$;

-- Returns whether nothing has had to be left out.
CREATE FUNCTION repcoord.note_made(w repcoord.wanted_object, done repcoord.wanted_object) RETURNS boolean LANGUAGE sql AS $$
	UPDATE repcoord.wanted_object SET object = done.object, made = done.definition, made_here = done.made_here,
		problem = done.problem, is_due = done.problem IS NOT NULL
	WHERE (subscription, id) = (w.subscription, w.id) AND ((w.object, w.made, w.problem) IS DISTINCT FROM (done.object, done.definition, done.problem) OR done.problem IS NULL);
	SELECT done.problem IS NULL;
$$;

-- Returns whether the object is settled now, or gone.
CREATE FUNCTION repcoord.settle_object(s repcoord.subscription, w repcoord.wanted_object) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
	done repcoord.wanted_object;
	failure text;
BEGIN
	BEGIN
		IF w.definition IS NOT NULL THEN
			done := repcoord.bring_object(s, w);
		ELSE
			PERFORM repcoord.drop_object(w);
		END IF;
	EXCEPTION WHEN transaction_rollback OR lock_not_available OR insufficient_resources OR operator_intervention OR system_error THEN
		RAISE;
	WHEN OTHERS THEN
		failure := SQLERRM;
	END;

	IF failure IS NOT NULL THEN
		PERFORM repcoord.close_view(w) WHERE w.made ? 'columns';
		UPDATE repcoord.wanted_object SET problem = failure WHERE (subscription, id) = (w.subscription, w.id) AND problem IS DISTINCT FROM failure;
		RETURN false;
	END IF;
	RETURN repcoord.note_made(w, done);
END
$$;

-- Ending a subtransaction costs as much as its transaction has made and locked, so many new objects share one
-- if they can.  Returns the number settled.
CREATE FUNCTION repcoord.settle_batch(s repcoord.subscription, batch repcoord.wanted_object[]) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
	IF cardinality(batch) > 10 AND (SELECT bool_and(made IS NULL AND definition IS NOT NULL AND problem IS NULL) FROM unnest(batch)) THEN
		BEGIN
			RETURN (SELECT sum(repcoord.note_made(w, repcoord.bring_object(s, w))::int) FROM unnest(batch) w);
		EXCEPTION WHEN transaction_rollback OR lock_not_available OR insufficient_resources OR operator_intervention OR system_error THEN
			RAISE;
		WHEN OTHERS THEN
			NULL;
		END;
	END IF;
	RETURN (SELECT sum(repcoord.settle_object(s, w)::int) FROM unnest(batch) w);
END
$$;

-- Do what can be done, for as long as that makes more possible.  Returns the number of objects settled.
CREATE FUNCTION repcoord.settle_objects(s repcoord.subscription) RETURNS bigint
LANGUAGE plpgsql SET check_function_bodies = off SET client_min_messages = warning AS $$
DECLARE
	batch repcoord.wanted_object[];
	settled bigint := 0;
	before bigint;
	has_tables boolean := EXISTS (SELECT FROM repcoord.followed_table WHERE source = s.source);
BEGIN
	WHILE before IS DISTINCT FROM settled LOOP
		before := settled;
		FOR batch IN SELECT array_agg(w ORDER BY n) FROM (
				SELECT w, row_number() OVER (ORDER BY (w).definition IS NOT NULL, CASE WHEN (w).definition IS NULL THEN -(w).place ELSE (w).place END) FROM (
					SELECT w FROM repcoord.wanted_object w WHERE subscription = s.id AND is_due AND (has_tables OR definition ? 'tables' IS NOT TRUE) FOR UPDATE) due) ordered (w, n)
				GROUP BY n / 50 ORDER BY n / 50 LOOP
			settled := settled + repcoord.settle_batch(s, batch);
		END LOOP;
	END LOOP;
	RETURN settled;
END
$$;

-- Take note of a source's definitions.  One takes the place of an object of its name that has yet to be dropped.
CREATE FUNCTION repcoord.want_objects(s repcoord.subscription, definitions jsonb, only_new boolean) RETURNS void LANGUAGE sql AS $$
	UPDATE repcoord.wanted_object w SET id = d->>'id' FROM repcoord.elements(definitions) d
	WHERE w.subscription = s.id AND w.is_due AND w.definition IS NULL AND (w.made->>'kind', w.made->>'name') = (d->>'kind', d->>'name')
		AND NOT EXISTS (SELECT FROM repcoord.wanted_object WHERE (subscription, id) = (s.id, d->>'id'));
	INSERT INTO repcoord.wanted_object AS w (subscription, id, place, class, definition)
	SELECT s.id, d->>'id', split_part(d->>'id', '/', 2)::bigint, repcoord.object_class(d), d FROM repcoord.elements(definitions) d
	ON CONFLICT ON CONSTRAINT wanted_object_pkey DO UPDATE SET definition = excluded.definition, is_due = true
	WHERE w.definition IS DISTINCT FROM excluded.definition AND (NOT only_new OR w.definition IS NULL AND w.is_due);
$$;

-- Start again from all of a source's objects, as the stream has not brought what became of them.  The source's OIDs, and
-- after an upgrade ours, may have changed.  An object that is missing may merely have left the sets, and then it stays.
CREATE FUNCTION repcoord.want_only(s repcoord.subscription, definitions jsonb, has_moved boolean) RETURNS void LANGUAGE sql AS $$
	DELETE FROM repcoord.wanted_object WHERE subscription = s.id AND made IS NULL;
	UPDATE repcoord.wanted_object SET id = CASE made->>'kind' WHEN 'TABLE' THEN id ELSE 'former/' || gen_random_uuid() END,
		definition = NULL, is_due = true, object = CASE WHEN has_moved THEN repcoord.find_object(made) ELSE object END
	WHERE subscription = s.id AND id NOT IN (SELECT w.id FROM repcoord.elements(definitions) d, repcoord.wanted_object w
		WHERE (w.subscription, w.id) = (s.id, d->>'id') AND w.made = d AND NOT w.is_due AND has_moved IS NOT TRUE AND repcoord.local_identity(w) IS NOT NULL);
	SELECT repcoord.want_objects(s, definitions, false);
	DELETE FROM repcoord.wanted_object WHERE subscription = s.id AND definition IS NULL AND NOT coalesce(
		(SELECT bool_and(value::oid IN (SELECT source_id FROM repcoord.followed_table WHERE source = s.source
			EXCEPT SELECT source_id FROM repcoord.subscribed_table WHERE subscription = s.id AND NOT published))
		 FROM jsonb_each_text(made->'tables')), made ? 'in_schema' AND NOT made ? 'definition');
$$;

-- A step of kind "objects".  One that is not acted on leaves what is here as it is.  A step judges by one set alone what
-- has to stay home, and another of ours may have the tables that it needs.  Returns whether to ask for a new list.
CREATE FUNCTION repcoord.take_objects(s repcoord.subscription, step jsonb, acts boolean) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
	is_in_doubt boolean := acts AND cardinality(s.sets) > 1 AND (step ? 'dropped' OR step @? '$.objects[*].withheld');
BEGIN
	DELETE FROM repcoord.object_listing WHERE subscription = s.id AND is_in_doubt;
	UPDATE repcoord.wanted_object SET definition = NULL, is_due = true, object = CASE WHEN acts THEN object END
	WHERE subscription = s.id AND id IN (SELECT jsonb_array_elements_text(step->'dropped')) AND NOT is_in_doubt;
	PERFORM repcoord.want_objects(s, step->'objects', false) WHERE acts;

	-- One that has no place is not taken from a list either.  But a table that has yet to come will come with all that it has.
	INSERT INTO repcoord.wanted_object (subscription, id, place, class, is_due)
	SELECT s.id, d->>'id', 0, repcoord.object_class(d), false FROM repcoord.elements(step->'objects') d
	WHERE NOT acts AND NOT EXISTS (SELECT FROM jsonb_each_text(d->'tables') root WHERE d->>'kind' = 'TABLE'
		AND NOT EXISTS (SELECT FROM repcoord.followed_table WHERE (source, source_id) = (s.source, root.value::oid)))
	ON CONFLICT DO NOTHING;
	RETURN is_in_doubt;
END
$$;

CREATE FUNCTION repcoord.source_objects(s repcoord.subscription, tables oid[] = NULL) RETURNS jsonb LANGUAGE sql AS $$
	SELECT repcoord.remote_value(dsn, format('node "%s"', s.source), format('SELECT repcoord.objects(%L, %L, %L)', s.sets, tables,
		ARRAY(SELECT split_part(w.id, '/', 2) FROM repcoord.wanted_object w WHERE subscription = s.id AND made->>'kind' = 'TABLE')))::jsonb
	FROM repcoord.connection WHERE id = s.id
$$;

-- Before a round makes its tables.  "tables" are the source's that are new to the sets, or have another rule.
CREATE FUNCTION repcoord.list_objects(s repcoord.subscription, tables oid[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	last repcoord.object_listing := (SELECT l FROM repcoord.object_listing l WHERE subscription = s.id);
BEGIN
	IF (last.start_lsn, last.system) IS DISTINCT FROM (s.start_lsn, repcoord.this_system()) THEN
		IF last.digest IS NOT NULL AND (last.system <> repcoord.this_system() OR last.digest <> repcoord.source_value(s, 'SELECT repcoord.catalog_digest()')::numeric) THEN
			last.digest := NULL;
		END IF;
		PERFORM repcoord.want_only(s, repcoord.source_objects(s), last.system <> repcoord.this_system()) WHERE last.digest IS NULL;
		DELETE FROM repcoord.object_listing WHERE subscription = s.id;
		INSERT INTO repcoord.object_listing VALUES (s.id, s.start_lsn, repcoord.this_system(), last.digest);
	ELSIF tables <> '{}' THEN
		PERFORM repcoord.want_objects(s, jsonb_agg(d), false) FROM repcoord.elements(repcoord.source_objects(s, tables)) d
		WHERE NOT EXISTS (SELECT FROM repcoord.wanted_object WHERE (subscription, id) = (s.id, d->>'id') AND definition IS NULL AND place = 0);
	END IF;
	PERFORM repcoord.settle_objects(s);
END
$$;

CREATE FUNCTION repcoord.forget_objects(subscription uuid) RETURNS void LANGUAGE sql AS $$
	DELETE FROM repcoord.wanted_object WHERE subscription = $1;
	DELETE FROM repcoord.object_listing WHERE subscription = $1;
$$;

-- What is still wanted, and why it cannot be had.
CREATE VIEW repcoord.unsettled_objects AS
	SELECT subscription, lower(definition->>'kind') || ' ' || (definition->>'name') AS object, problem
	FROM repcoord.wanted_object WHERE is_due AND definition IS NOT NULL AND problem IS NOT NULL;

CREATE FUNCTION repcoord.announce_unsettled(subscription uuid) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	o record;
BEGIN
	FOR o IN SELECT * FROM repcoord.unsettled_objects u WHERE u.subscription = $1 ORDER BY object LOOP
		RAISE NOTICE 'left out, for now, of %: %', o.object, o.problem;
	END LOOP;
END
$$;
