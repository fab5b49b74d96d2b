-- The numbered definitions of the tables that workers write.  The hub keeps them, and
-- a worker's rows say under which they were written.

-- On a worker, a table that the hub splits by node is a plain one.  A foreign key from the
-- hub's rows to the worker's own stays behind, as it would fail the worker's deletes.
CREATE FUNCTION repcoord.fleet_definition(t repcoord.fleet_table) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT definition - CASE WHEN repcoord.is_split_by(t.relid, t.node_column) THEN 'tree' ELSE '' END
		|| jsonb_build_object('constraints', (
			SELECT jsonb_agg(c) FROM repcoord.elements(definition->'constraints') c
			WHERE t.kind = 'collected' OR NOT EXISTS (SELECT FROM repcoord.fleet_table
				WHERE relid = (c->>'references')::oid AND kind = 'collected')))
	FROM repcoord.table_definition(t.relid, '{repcoord_distributed}') definition
$$;

CREATE FUNCTION repcoord.is_constant_default(tbl regclass, attnum int) RETURNS boolean
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_is_constant_default';

-- Each worker must get the same values by itself, for rows that the hub has yet to see.
CREATE FUNCTION repcoord.check_fleet_step(tbl regclass, step jsonb, facts jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
	IF step ? 'reconcile' AND step->'reconcile' <> 'null'
		OR EXISTS (SELECT FROM repcoord.elements(facts->'conversions') v WHERE NOT jsonb_build_array(v->'name') @> (v->'reads'))
		OR EXISTS (
			SELECT FROM pg_attrdef d JOIN pg_attribute a ON (a.attrelid, a.attnum) = (d.adrelid, d.adnum)
			WHERE d.adrelid = tbl AND facts->'added' ? a.attname AND a.attgenerated = ''
				AND NOT repcoord.is_constant_default(tbl, a.attnum)) THEN
		RAISE feature_not_supported USING
			MESSAGE = format('this statement would give the rows of table %s different values on each node', tbl),
			DETAIL = 'Workers write this table, so a new column needs a constant default, and USING must be '
				'immutable, built-in, and read only its own column.',
			HINT = 'Take three steps: add a column with no default, set its default, and fill it with UPDATE '
				'on the nodes that own the rows.';
	END IF;
END
$$;

-- Nor may a statement change what those rows mean in a way that column_history() cannot follow.
CREATE FUNCTION repcoord.check_old_rows(tbl regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	old jsonb := (SELECT step->'definition' FROM repcoord.fleet_step WHERE relid = tbl ORDER BY serial DESC LIMIT 1);
	affected text;
BEGIN
	SELECT a.attname INTO affected
	FROM pg_attribute a, repcoord.by_id(old->'columns', to_jsonb(a.attnum)) c
	WHERE a.attrelid = tbl AND NOT a.attisdropped AND c IS NOT NULL AND (
		EXISTS (SELECT FROM repcoord.type_definitions(a.atttypid) n, repcoord.by_id(old->'types', n->'id') o
			WHERE jsonb_path_query_array(o, '$.attributes[*].id') <> jsonb_path_query_array(n, '$.attributes[*].id')
				OR (n->>'id')::oid <> a.atttypid AND NOT n->'labels' @> (o->'labels'))
		OR c->>'generated' <> '' AND a.attgenerated = '' AND EXISTS (SELECT FROM repcoord.fleet_step
			WHERE relid = tbl AND repcoord.by_id(step #> '{definition,columns}', c->'id') IS NULL));
	IF FOUND THEN
		RAISE feature_not_supported USING
			MESSAGE = format('this statement would give column "%s" of table %s different values on each node', affected, tbl),
			DETAIL = 'Workers write this table, and the hub could not convert the rows that are on their way.',
			HINT = 'Add a new column, fill it with UPDATE on the nodes that own the rows, and drop this one.';
	END IF;
END
$$;

-- A distributed table has no history by which to convert what workers wrote before it was one.
CREATE FUNCTION repcoord.check_former_writers(tbl regclass, facts jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	worker text := (SELECT min(w.name) FROM repcoord.subscribed_table t JOIN repcoord.worker w USING (subscription)
					WHERE t.target = tbl AND t.published);
BEGIN
	IF worker IS NOT NULL AND repcoord.changed_columns(tbl, facts - 'added') <> '{}' THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = format('cannot convert the rows of table %s while worker "%s" may still be sending some', tbl, worker),
			HINT = 'Commit the call of distribute, and call repcoord.wait_for_sync() first.';
	END IF;
END
$$;

-- A step has every worker start a new round.  So a statement that changes nothing for them
-- gets none, such as attaching a new worker's partition.
CREATE FUNCTION repcoord.record_fleet_step(t repcoord.fleet_table, facts jsonb, turned_at pg_lsn = NULL) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
	next_serial bigint := (SELECT coalesce(max(serial), 0) + 1 FROM repcoord.fleet_step WHERE relid = t.relid);
	step jsonb := repcoord.build_step(t.relid,
		repcoord.fleet_definition(t) || jsonb_build_object('serial', next_serial), facts);
	replicated boolean := current_setting('repcoord.replicate_ddl');
BEGIN
	PERFORM repcoord.check_fleet_step(t.relid, step, facts), repcoord.check_old_rows(t.relid)
	WHERE replicated AND EXISTS (SELECT FROM repcoord.worker);
	IF turned_at IS NULL AND jsonb_strip_nulls(step) #- '{definition,serial}' = (
			SELECT jsonb_build_object('table', s.step->'table', 'definition', (s.step->'definition') - 'serial')
			FROM repcoord.fleet_step s WHERE s.relid = t.relid AND s.serial = next_serial - 1) THEN
		RETURN;
	END IF;
	INSERT INTO repcoord.fleet_step VALUES (t.relid, next_serial, jsonb_strip_nulls(step
		|| jsonb_build_object('id', gen_random_uuid(), 'local', nullif(NOT replicated, false))), DEFAULT, turned_at);
	UPDATE repcoord.rule SET serial = next_serial WHERE relid = t.relid AND operations = '{write_back}';
	PERFORM repcoord.emit_step('repcoord_distributed', 'refresh', jsonb_build_object('refresh',
		jsonb_build_object('table', t.relid::oid::bigint, 'serial', next_serial))) WHERE t.kind = 'collected';
END
$$;

-- Where a worker starts that has had the table as a distributed one, and so has no serial.
CREATE FUNCTION repcoord.first_serial(tbl regclass) RETURNS bigint STABLE LANGUAGE sql AS $$
	SELECT max(serial) FROM repcoord.fleet_step WHERE relid = tbl AND turned_at IS NOT NULL
$$;

-- Workers call this with the serial that each collected table is at, and their position.  Up to
-- where a table became collected, the stream may hold its rows and steps, which come first.
CREATE FUNCTION repcoord.fleet_steps(known jsonb, applied pg_lsn) RETURNS SETOF text
STABLE SECURITY DEFINER LANGUAGE sql AS $$
	SELECT repcoord.require_peer();
	WITH due AS (
		SELECT s.* FROM repcoord.fleet_step s JOIN repcoord.fleet_table USING (relid)
		WHERE kind = 'collected' AND known ? relid::oid::text
			AND serial > coalesce((known->>relid::oid::text)::bigint, repcoord.first_serial(relid) - 1))
	SELECT (step || '{"kind": "alter_table"}')::text FROM due WHERE NOT EXISTS (SELECT FROM due early
		WHERE early.turned_at >= applied AND (early.relid = due.relid OR early.recorded < due.recorded))
	ORDER BY recorded;
$$;

-- The serial of each collected table, for fleet_steps().  Null on any node but a worker.
CREATE FUNCTION repcoord.collected_serials(subscription uuid) RETURNS jsonb LANGUAGE sql AS $$
	SELECT jsonb_object_agg(source_id::text, definition->'serial')
	FROM repcoord.subscription s JOIN repcoord.followed_table USING (source) JOIN repcoord.fleet_table USING (relid)
	WHERE s.id = subscription AND s.in_fleet AND kind = 'collected'
$$;

CREATE FUNCTION repcoord.on_table_restructured_in_fleet(tbl oid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF (SELECT role FROM repcoord.local_node) = 'worker' AND EXISTS (SELECT FROM repcoord.fleet_table
			WHERE relid = tbl OR relid IN (SELECT relid FROM repcoord.lineage(tbl))) THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = format('cannot change the definition of %s on a worker',
				coalesce('table ' || repcoord.qualified(tbl), 'a table of the fleet')),
			HINT = 'Run the statement on the hub. A worker may add indexes of its own. For a change that '
				'is to stay here, SET repcoord.replicate_ddl = off.';
	END IF;
END
$$;
