-- Where run_everywhere() has a statement run.  See fleet/everywhere.c.
--
--   the statement                      runs on
--   changes a distributed table        the hub, whose changes are sent
--   inserts into a table of the fleet  likewise
--   changes rows that workers write    the hub, and each worker for the rows that the hub has not changed
--   changes any other table            each node that has a table of that name

CREATE FUNCTION repcoord.check_backfill(t repcoord.fleet_table, tbl regclass, statement jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	key text := (SELECT min(attname) FROM pg_attribute WHERE attrelid = tbl AND statement->'assigns' @> to_jsonb(attnum)
		AND attname = ANY (repcoord.entry_key(tbl) || t.node_column));
	problem record;
BEGIN
	SELECT * INTO problem FROM (VALUES
		(tbl <> t.relid, 'by way of a partition', 'Name the table, and give the partition''s bounds as a condition.'),
		(statement->>'command' = 'MERGE', 'with MERGE', 'Write an UPDATE, a DELETE and an INSERT.'),
		(key IS NOT NULL, format('with new values of column "%s", by which the nodes pair its rows', key), 'Update that column on one node.'),
		(NOT (statement->'only')::boolean AND EXISTS (SELECT FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid WHERE inhparent = tbl AND NOT relispartition),
			'along with the tables that inherit from it', 'Write a statement with ONLY for each.')) problems (applies, how, remedy)
	WHERE applies;
	IF FOUND THEN
		RAISE feature_not_supported USING MESSAGE = format('cannot change table %s everywhere %s', t.relid, problem.how), HINT = problem.remedy;
	END IF;
END
$$;

-- Send the functions and types that a statement uses, which pg_depend has under that address.  Refuse it if it needs what stays home.
CREATE FUNCTION repcoord.send_used_objects(user_class oid, "user" oid) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	sets CONSTANT text[] := '{repcoord_distributed}';
	lacking text;
	objects jsonb;
BEGIN
	WITH used AS MATERIALIZED (
		SELECT d.*, w.* FROM pg_depend d, repcoord.whole_object(refclassid, refobjid) w WHERE (classid, objid) = ($1, $2) AND refobjid >= 16384),
	sent AS MATERIALIZED (
		SELECT o.* FROM (SELECT array_agg(class), array_agg(object) FROM used WHERE NOT repcoord.is_table(class, object)) first (classes, objects),
			repcoord.with_used_objects(first.classes, first.objects, sets) o)
	SELECT (SELECT min(pg_describe_object(refclassid, refobjid, refobjsubid)) FROM used WHERE CASE WHEN repcoord.is_table(class, object)
				THEN repcoord.covering_table(object, sets) IS NULL OR object = refobjid AND refobjsubid > 0 AND refobjsubid <> ALL (repcoord.published_attnums(object, sets))
				ELSE (class, object) NOT IN (SELECT class, object FROM sent) AND NOT (class = 'pg_extension'::regclass AND repcoord.is_local_object(class, object)) END),
		(SELECT jsonb_agg(d ORDER BY object) FROM sent, repcoord.object_definition(class, object, sets, tables) d WHERE d IS NOT NULL)
	INTO lacking, objects;
	IF lacking IS NOT NULL THEN
		RAISE feature_not_supported USING MESSAGE = format('the workers cannot run this statement, as they do not have %s', lacking),
			HINT = 'Distribute the tables that it reads, with the columns that it needs, and call repcoord.wait_for_sync() first.';
	END IF;
	PERFORM repcoord.emit_objects(sets[1], jsonb_build_object('objects', objects)) WHERE objects IS NOT NULL;
END
$$;

-- Called just before the hub runs the statement.  Returns the time of its changes, as C has times.
CREATE FUNCTION repcoord.announce_statement(tbl oid, statement jsonb, user_class oid, "user" oid) RETURNS bigint
LANGUAGE plpgsql SET repcoord.replicate_ddl = on AS $$
DECLARE
	t repcoord.fleet_table := (SELECT f FROM repcoord.lineage(tbl) JOIN repcoord.fleet_table f USING (relid));
	step jsonb := jsonb_build_object('ran_at', clock_timestamp(), 'statement', statement - 'assigns' - 'only'
		|| jsonb_build_object('role', pg_get_userbyid(repcoord.principal()), 'by_superuser', repcoord.is_superuser(repcoord.principal())));
BEGIN
	PERFORM repcoord.require_not_worker(), repcoord.require_fleet();
	IF (repcoord.require_node()).role <> 'hub' THEN
		RAISE object_not_in_prerequisite_state USING MESSAGE = 'this node is not a hub',
			HINT = 'Run the statement as it is, and subscribers get the rows that it changes.';
	ELSIF NOT repcoord.is_table('pg_class', tbl) THEN
		RAISE wrong_object_type USING MESSAGE = format('%s is not a table', tbl::regclass), HINT = 'Name the table whose rows are to change.';
	END IF;

	IF t.relid IS NULL THEN
		PERFORM repcoord.emit_step('repcoord_distributed', 'run_statement', step || jsonb_build_object('on', tbl::regclass))
		WHERE NOT repcoord.is_local_object('pg_class', tbl);
	ELSIF t.kind <> 'distributed' AND statement->>'command' <> 'INSERT' THEN
		PERFORM repcoord.check_backfill(t, tbl, statement), repcoord.send_used_objects(user_class, "user");

		-- A row that came in between would be changed on both nodes, which only a counter minds.
		EXECUTE format('LOCK TABLE ONLY %s IN SHARE %s EXCLUSIVE MODE', t.relid, CASE WHEN t.kind = 'collected'
			AND EXISTS (SELECT FROM repcoord.conflict_policy WHERE relid = t.relid AND policy = 'counter') THEN 'ROW' ELSE 'UPDATE' END);
		step := step || repcoord.plan_backfill(tbl, statement->>'command' = 'DELETE');
		PERFORM repcoord.store_fleet_step(t, step || jsonb_build_object('table', tbl::bigint, 'definition', repcoord.fleet_definition(t)));
	END IF;
	RETURN 1000000 * extract(epoch FROM (step->>'ran_at')::timestamptz - '2000-01-01 00:00+00');
END
$$;
