-- Following a change of columns' types.  No row may be converted twice, nor get a plain cast for a USING.

-- A default's OID outlasts a rename of what it uses, but not pg_upgrade.
CREATE FUNCTION repcoord.has_new_default(old jsonb, new jsonb) RETURNS boolean IMMUTABLE LANGUAGE sql AS $$
	SELECT old->'default_id' IS DISTINCT FROM new->'default_id'
		AND (old->'expression', old->'type_id', jsonb_path_query_array(old, '$.sequences[*].id'))
			IS DISTINCT FROM (new->'expression', new->'type_id', jsonb_path_query_array(new, '$.sequences[*].id'))
$$;

-- Without conversions from the source, the rows are about to be replaced, so any will do.
CREATE FUNCTION repcoord.follow_types(tbl regclass, old jsonb, new jsonb, conversions jsonb, expendable boolean)
RETURNS void LANGUAGE plpgsql SET TimeZone = 'UTC' SET DateStyle = 'ISO, YMD' AS $$
DECLARE
	command record;
BEGIN
	SELECT string_agg(start || coalesce(' USING ' || (v->>'using'), ''), ', ') AS exact,
		string_agg(start || format(' USING %I::text::%s', n->>'name', n->>'type'), ', ') AS rough,
		string_agg(start || ' USING NULL', ', ') AS blank,
		string_agg(format('ALTER %I DROP DEFAULT', n->>'name'), ', ')
			FILTER (WHERE a.atthasdef AND a.attgenerated = '' AND repcoord.has_new_default(o, n)) AS defaults,
		array_agg(n->>'name') AS names, min(v->>'zone') AS zone, min(v->>'dates') AS dates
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
		PERFORM set_config('TimeZone', command.zone, true), set_config('DateStyle', command.dates, true) WHERE command.zone IS NOT NULL;
		PERFORM repcoord.alter_table(tbl, command.exact, 'CREATE');
		RETURN;
	END IF;
	BEGIN
		PERFORM repcoord.alter_table(tbl, command.rough, 'CREATE');
	EXCEPTION WHEN data_exception OR integrity_constraint_violation THEN
		IF NOT expendable THEN
			RAISE;
		END IF;
		PERFORM repcoord.run_ddl(format('DELETE FROM %s', repcoord.own_rows(tbl)), repcoord.actor(tbl));
		PERFORM repcoord.alter_table(tbl, command.blank, 'CREATE');
	END;
END
$$;

-- A USING reaches the rows of all of a table's sources, so it runs once, when each is waiting at it.
CREATE FUNCTION repcoord.await_other_sources(s repcoord.subscription, f repcoord.followed_table, conversions text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
	wait text := format('table %s waits for all of its sources to convert %s', f.relid, conversions);
	other record;
BEGIN
	FOR other IN SELECT o.source, min(t.source_id) AS source_id, bool_or(e.id IS NOT NULL) AS is_waiting
			FROM repcoord.subscribed_table t JOIN repcoord.subscription o ON o.id = t.subscription
			LEFT JOIN repcoord.ddl_entry e ON e.subscription = o.name AND e.state = 'failed' AND strpos(e.error, wait) > 0
			WHERE t.target = f.relid AND t.published AND o.source <> s.source GROUP BY 1 LOOP
		IF NOT other.is_waiting THEN
			RAISE object_not_in_prerequisite_state USING MESSAGE = wait,
				HINT = format('Run the same statement on node "%s". Or convert only this source''s rows here, and call repcoord.skip_ddl().', other.source);
		END IF;
		PERFORM repcoord.mark_table(other.source, other.source_id, 'CONVERTED', conversions);
	END LOOP;
END
$$;

-- Returns the step as it is to be taken, or raises the reason for which it has to wait.
CREATE FUNCTION repcoord.plan_conversions(s repcoord.subscription, f repcoord.followed_table, step jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	computed record;
	mark text;
BEGIN
	SELECT string_agg(format('%I USING %s', v->>'name', coalesce(v->>'using', 'a hidden column')), ', ') AS text, bool_and(v ? 'using') AS is_known,
		bool_or(repcoord.by_id(f.definition->'columns', v->'id')->'type' <> repcoord.by_id(step #> '{definition,columns}', v->'id')->'type') AS retypes
	INTO computed FROM repcoord.elements(step->'conversions') v WHERE (v->'computed')::boolean;
	EXECUTE format('LOCK TABLE ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', f.relid);
	DELETE FROM repcoord.followed_object WHERE (source, source_id) = (f.source, f.source_id) AND kind LIKE 'CONVERTED%' RETURNING kind INTO mark;

	IF computed.text IS NULL THEN
		RETURN step;
	ELSIF mark = 'CONVERTED' THEN
		RETURN step - '{conversions,rewritten}'::text[];
	ELSIF (CASE WHEN mark IS NOT NULL OR NOT computed.is_known THEN repcoord.has_own_rows(f.relid) AND repcoord.has_rows(f.relid) END) THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = format('table %s may have rows that its source lacks, and %s', f.relid,
				CASE WHEN mark IS NULL THEN 'the source has converted ' ELSE 'has been rewritten here before the source converted ' END || computed.text),
			HINT = 'See that each row here is converted once, and call repcoord.skip_ddl().';
	ELSIF mark IS NOT NULL THEN
		RETURN step - 'conversions' || '{"reconcile": true}';
	END IF;
	IF s.origin <> 'none' AND NOT step ? 'reconcile' AND (computed.retypes OR repcoord.has_own_rows(f.relid)) THEN
		PERFORM repcoord.await_other_sources(s, f, computed.text);
		RETURN step || '{"for_all_sources": true}';
	END IF;
	RETURN step;
END
$$;
