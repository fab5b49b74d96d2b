-- Following a table's constraints and indexes.
--
-- A part that cannot be made yet is entered in repcoord.unmade_part, and tried again after each
-- transaction that has steps, and after each copy.  That is a foreign key to a table which has yet
-- to come, or a part that fails for rows which the source does not have.

CREATE FUNCTION repcoord.drop_part(tbl regclass, list text, name text) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.drop_keys_to(tbl, index) FROM to_regclass(format('%I.%I', (repcoord.home_of(tbl))[1], name)) index WHERE index IS NOT NULL;
	SELECT repcoord.run_ddl(CASE list WHEN 'indexes' THEN format('DROP INDEX %I.%I', (repcoord.home_of(tbl))[1], name)
		ELSE format('ALTER TABLE %s DROP CONSTRAINT %I', tbl, name) END, repcoord.actor(tbl));
$$;

-- An index that has become a key's stays, with the foreign keys that rest on it.
CREATE FUNCTION repcoord.drop_parts(tbl regclass, old jsonb, new jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	gone record;
	key jsonb;
BEGIN
	FOR gone IN SELECT list, part, repcoord.local_name(tbl, list, part) AS name
			FROM unnest('{constraints,indexes}'::text[]) list, repcoord.elements(old->list) part
			WHERE repcoord.can_have(repcoord.counterpart(new->list, part)) IS NOT TRUE
			ORDER BY list, part->>'type' <> 'f' LOOP
		DELETE FROM repcoord.unmade_part u WHERE (relid, u.list, u.part) = (tbl, gone.list, gone.part->>'name');
		CONTINUE WHEN repcoord.local_name(tbl, gone.list, gone.part) IS NULL;
		key := (SELECT c FROM repcoord.elements(new->'constraints') c WHERE gone.list = 'indexes' AND c->'index_id' = gone.part->'id'
			AND repcoord.counterpart(old->'constraints', c) IS NULL);
		IF key IS NULL THEN
			PERFORM repcoord.drop_part(tbl, gone.list, gone.name);
		ELSE
			PERFORM repcoord.alter_table(tbl, format('ADD CONSTRAINT %I %s USING INDEX %I %s', key->>'name',
				CASE key->>'type' WHEN 'p' THEN 'PRIMARY KEY' ELSE 'UNIQUE' END, gone.name, key->>'timing'), 'CREATE');
		END IF;
	END LOOP;
END
$$;

-- On a worker, a key from the hub's rows to its own would fail its deletes.
CREATE FUNCTION repcoord.binds_own_rows(tbl regclass, referenced regclass) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT EXISTS (SELECT FROM repcoord.fleet_table ours, repcoord.fleet_table theirs
		WHERE ours.relid = tbl AND theirs.relid = referenced AND ours.kind <> 'collected' AND theirs.kind = 'collected')
$$;

-- A subscriber may lack the rows that its rows refer to, as with a filter.  "copied" is a table whose copy is ending.
CREATE FUNCTION repcoord.add_foreign_key(tbl regclass, key jsonb, source text, copied regclass = NULL)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	referenced regclass := (SELECT relid FROM repcoord.followed_table f
		WHERE f.source = add_foreign_key.source AND source_id = (key->>'references')::oid);
	targets jsonb := jsonb_build_object(key->>'references', referenced::oid::bigint);
BEGIN
	IF referenced IS NULL OR repcoord.binds_own_rows(tbl, referenced)
			OR referenced <> tbl AND referenced IS DISTINCT FROM copied AND repcoord.awaits_copy(referenced, source) THEN
		PERFORM repcoord.defer_part(tbl, source, 'constraints', key);
		RETURN;
	END IF;
	PERFORM repcoord.add_foreign_keys(tbl, jsonb_build_object('constraints', jsonb_build_array(key)), targets);
EXCEPTION WHEN foreign_key_violation THEN
	PERFORM repcoord.add_foreign_keys(tbl, jsonb_build_object('constraints', jsonb_build_array(
		key || jsonb_build_object('body', key->>'body' || ' NOT VALID'))), targets)
	FROM pg_class WHERE oid = tbl AND (relkind = 'r' OR current_setting('server_version_num')::int >= 180000);
END
$$;

-- "old" is null for a part that is new, or has yet to be made.  Any other that is missing has been dropped here on purpose.
CREATE FUNCTION repcoord.follow_part(tbl regclass, list text, old jsonb, new jsonb, source text, copied regclass = NULL) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
	schema text := (repcoord.home_of(tbl))[1];
	name text := repcoord.local_name(tbl, list, new);
	former text := CASE WHEN old IS NOT NULL THEN repcoord.local_name(tbl, list, old) END;
BEGIN
	IF name IS NULL AND former IS NOT NULL THEN
		name := new->>'name';
		PERFORM repcoord.run_ddl(CASE list WHEN 'indexes' THEN format('ALTER INDEX %I.%I RENAME TO %I', schema, former, name)
			ELSE format('ALTER TABLE %s RENAME CONSTRAINT %I TO %I', tbl, former, name) END);
	END IF;
	IF name IS NOT NULL AND old IS NOT NULL AND old->'enforced' IS DISTINCT FROM new->'enforced' THEN
		PERFORM repcoord.drop_part(tbl, list, name);
		name := NULL;
	END IF;

	IF name IS NULL AND new->>'type' = 'f' THEN
		PERFORM repcoord.add_foreign_key(tbl, new, source, copied);
	ELSIF name IS NULL AND (old IS NULL OR old->'valid' <> new->'valid') THEN
		PERFORM repcoord.add_constraints(tbl, schema, jsonb_build_object(list, jsonb_build_array(new)));
	ELSIF (new->'valid')::boolean AND old->'valid' IS DISTINCT FROM new->'valid'
			AND EXISTS (SELECT FROM pg_constraint WHERE conrelid = tbl AND conname = name AND NOT convalidated) THEN
		BEGIN
			PERFORM repcoord.alter_table(tbl, format('VALIDATE CONSTRAINT %I', name));
		EXCEPTION WHEN foreign_key_violation THEN
			RAISE LOG 'repcoord leaves foreign key "%" of % NOT VALID: %', name, tbl, SQLERRM;
		END;
	ELSIF name IS NOT NULL AND old->'timing' <> new->'timing' THEN
		PERFORM repcoord.alter_table(tbl, format('ALTER CONSTRAINT %I %s', name, new->>'timing'));
	ELSIF name IS NOT NULL AND list = 'indexes' AND old->'options' IS DISTINCT FROM new->'options' AND old IS NOT NULL THEN
		PERFORM repcoord.run_ddl(format('ALTER INDEX %I.%I RESET (%I)', schema, name, key)) FROM jsonb_object_keys(old->'options') key;
		PERFORM repcoord.run_ddl(format('ALTER INDEX %I.%I SET (%I = %L)', schema, name, key, value)) FROM jsonb_each_text(new->'options');
	END IF;
END
$$;

-- As follow_part(), or for a column, make it NOT NULL.  Such rows hold no stream.
CREATE FUNCTION repcoord.make_part(tbl regclass, list text, old jsonb, new jsonb, source text, copied regclass = NULL) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
	was_unmade boolean;
BEGIN
	DELETE FROM repcoord.unmade_part u
	WHERE (u.relid, u.source, u.list, u.part) = (tbl, $5, $2, repcoord.part_key($2, coalesce(old, new)));
	was_unmade := FOUND;
	IF list = 'columns' THEN
		PERFORM repcoord.alter_table(tbl, format('ALTER %I SET NOT NULL', new->>'name'));
	ELSE
		PERFORM repcoord.follow_part(tbl, list, CASE WHEN NOT was_unmade THEN old END, new, source, copied);
	END IF;
EXCEPTION WHEN integrity_constraint_violation THEN
	IF NOT repcoord.has_own_rows(tbl) THEN
		RAISE;
	END IF;
	PERFORM repcoord.defer_part(tbl, source, list, new, SQLERRM);
END
$$;

-- Try the unmade parts again: all, or those that concern a table whose copy is ending.  A key whose
-- columns have since been renamed waits for its own table's next definition.
CREATE FUNCTION repcoord.make_waiting_parts(s repcoord.subscription, copied repcoord.followed_table = NULL) RETURNS void
LANGUAGE plpgsql SET client_min_messages = warning AS $$
DECLARE
	w record;
BEGIN
	FOR w IN SELECT u.*, (SELECT p FROM repcoord.elements(f.definition->u.list) p WHERE repcoord.part_key(u.list, p) = u.part) AS definition
			FROM repcoord.unmade_part u, LATERAL (SELECT definition FROM repcoord.followed_table WHERE (relid, source) = (u.relid, u.source) OFFSET 0) f
			WHERE u.source = s.source AND (copied.relid IS NULL OR u.relid = copied.relid OR u.waits_for = copied.source_id)
				AND NOT repcoord.awaits_copy(nullif(u.relid, copied.relid), u.source)
				AND (u.waits_for IS NULL OR EXISTS (SELECT FROM repcoord.followed_table WHERE (source, source_id) = (u.source, u.waits_for)))
			ORDER BY u.waits_for IS NOT NULL, u.list LOOP
		IF w.definition IS NULL OR w.definition->'not_null' = 'false' THEN
			DELETE FROM repcoord.unmade_part WHERE (relid, source, list, part) = (w.relid, w.source, w.list, w.part);
			CONTINUE;
		END IF;
		BEGIN
			PERFORM repcoord.make_part(w.relid, w.list, NULL, w.definition, w.source, copied.relid);
		EXCEPTION WHEN syntax_error_or_access_rule_violation OR invalid_schema_name OR object_not_in_prerequisite_state THEN
			PERFORM repcoord.defer_part(w.relid, w.source, w.list, w.definition, SQLERRM);
		END;
	END LOOP;
	PERFORM repcoord.loosen_keys(s) WHERE FOUND;
END
$$;

-- What a subscriber runs for a step of kind "build_index", outside any transaction.  "leftover" drops what an attempt has left.
CREATE FUNCTION repcoord.index_build(subscription uuid, step jsonb) RETURNS TABLE (statement text, leftover text, actor oid)
LANGUAGE sql AS $$
	SELECT format('CREATE %sINDEX CONCURRENTLY %I ON %s %s', CASE WHEN (step #> '{index,unique}')::boolean THEN 'UNIQUE ' END,
			step #>> '{index,name}', c.oid::regclass, step #>> '{index,body}'),
		'DROP INDEX CONCURRENTLY ' || index, coalesce(nullif(repcoord.actor(c.oid, 'CREATE'), 0), s.owner)
	FROM repcoord.subscription s JOIN repcoord.followed_table f USING (source)
	JOIN pg_class c ON c.oid = CASE WHEN step->>'on' = format('%I.%I', f.definition->>'schema', f.definition->>'name') THEN f.relid
		WHEN repcoord.follows_objects(s) THEN repcoord.find_table(s.source, step->>'on', f.source_id) END,
		to_regclass(format('%s.%I', c.relnamespace::regnamespace, step #>> '{index,name}')) index
	WHERE s.id = $1 AND s.ddl AND NOT step ? 'local' AND f.source_id = (step->>'table')::oid AND c.relkind = 'r'
		AND repcoord.can_act_as(c.relowner, s.owner) AND repcoord.by_id(f.definition->'indexes', step #> '{index,id}') IS NULL
		AND (index IS NULL OR EXISTS (SELECT FROM pg_index WHERE (indexrelid, indrelid) = (index, c.oid) AND NOT indisvalid))
$$;
