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
		((statement->'varies')::boolean AND statement->>'command' = 'UPDATE' AND NOT repcoord.writes_back(t.relid),
			'with values that differ from run to run, as the hub''s updates do not reach the workers', 'Write constants in their place.'),
		(key IS NOT NULL, format('with new values of column "%s", by which the nodes pair its rows', key), 'Update that column on one node.'),
		(NOT (statement->'only')::boolean AND EXISTS (SELECT FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid WHERE inhparent = tbl AND NOT relispartition),
			'along with the tables that inherit from it', 'Write a statement with ONLY for each.')) problems (applies, how, remedy)
	WHERE applies;
	IF FOUND THEN
		RAISE feature_not_supported USING MESSAGE = format('cannot change table %s everywhere %s', t.relid, problem.how), HINT = problem.remedy;
	END IF;
END
$$;

-- A worker must find in the tables that a statement reads what the hub does.  Where it merely joins one that it has a part of, it passes over
-- the rows that have no partner there.  "searched" are the others.
CREATE FUNCTION repcoord.check_reads(target regclass, reads oid[], searched oid[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	sets CONSTANT text[] := '{repcoord_distributed}';
	partial regclass := (SELECT min(tbl) FROM unnest(searched) tbl
		WHERE repcoord.is_table('pg_class', tbl) AND (NOT repcoord.goes_whole(tbl, sets) OR repcoord.covering_table(tbl, sets) = target));
	absent text;
BEGIN
	IF partial IS NOT NULL THEN
		RAISE feature_not_supported USING
			MESSAGE = format('the workers cannot run this statement, as they have other rows of table %s than the hub', partial),
			HINT = 'Read such a table only by an inner join in FROM or USING, and not in a subquery, a view or a function.';
	END IF;

	SELECT min(relid::text) INTO absent FROM repcoord.rule WHERE relid::oid = ANY (reads) AND set_name = sets[1] AND operations <> '{write_back}' AND age(xmin) <= 0;
	IF absent IS NULL AND reads <> '{}' THEN
		SELECT min(nullif(value::oid, 0)::regclass::text) INTO absent FROM repcoord.worker w JOIN repcoord.connection c ON c.id = w.subscription,
			repcoord.try_remote(c.dsn, w.name, format('SELECT repcoord.first_absent(%L)', ARRAY(
				SELECT relid::oid FROM repcoord.rule WHERE relid::oid = ANY (reads) AND set_name = sets[1] AND operations <> '{write_back}')))
		WHERE w.pushed_version > 0;
	END IF;
	IF absent IS NOT NULL THEN
		RAISE object_not_in_prerequisite_state USING MESSAGE = format('the workers cannot run this statement, as table %s has yet to reach them', absent),
			HINT = 'Commit what has made or distributed it, and call repcoord.wait_for_sync() first.';
	END IF;
END
$$;

-- On a worker: one of those tables of its hub's that has yet to be copied, or null.
CREATE FUNCTION repcoord.first_absent_body(tables oid[]) RETURNS oid STABLE LANGUAGE sql AS $$
	SELECT min(id) FROM unnest(tables) hubs (id) WHERE NOT EXISTS (SELECT FROM repcoord.subscription s JOIN repcoord.subscribed_table t ON t.subscription = s.id
		WHERE s.in_fleet AND t.source_id = hubs.id AND t.state <> 'waiting')
$$;
SELECT repcoord.make_gate('first_absent');

-- Send the functions and types that a statement uses, which pg_depend has under that address.  Refuse it if it needs what stays home.
-- Returns the other tables that it reads.
CREATE FUNCTION repcoord.send_used_objects(target regclass, statement jsonb, user_class oid, "user" oid) RETURNS oid[] LANGUAGE plpgsql AS $$
DECLARE
	sets CONSTANT text[] := '{repcoord_distributed}';
	lacking text;
	objects jsonb;
	searched oid[];
	reads oid[];
BEGIN
	WITH used AS MATERIALIZED (
		SELECT d.*, w.* FROM pg_depend d, repcoord.whole_object(refclassid, refobjid) w WHERE (classid, objid) = ($3, $4) AND refobjid >= 16384),
	sent AS MATERIALIZED (
		SELECT o.* FROM (SELECT array_agg(class), array_agg(object) FROM used WHERE NOT repcoord.is_table(class, object)) first (classes, objects),
			repcoord.with_used_objects(first.classes, first.objects, sets) o)
	SELECT (SELECT min(pg_describe_object(refclassid, refobjid, refobjsubid)) FROM used WHERE CASE WHEN repcoord.is_table(class, object)
				THEN repcoord.covering_table(object, sets) IS NULL OR object = refobjid AND refobjsubid > 0 AND refobjsubid <> ALL (repcoord.published_attnums(object, sets))
				WHEN (SELECT relkind FROM pg_class WHERE (tableoid, oid) = (class, object)) = 'S' THEN object::regclass NOT IN (SELECT seq FROM repcoord.managed_sequence)
				ELSE (class, object) NOT IN (SELECT class, object FROM sent) AND NOT (class = 'pg_extension'::regclass AND repcoord.is_local_object(class, object)) END),
		(SELECT jsonb_agg(d ORDER BY object) FROM sent, repcoord.object_definition(class, object, sets, tables) d WHERE d IS NOT NULL),
		ARRAY(SELECT jsonb_array_elements_text(statement->'searched')::oid
			UNION SELECT jsonb_object_keys(tables)::regclass::oid FROM sent
			UNION SELECT b.relid FROM sent, repcoord.body_tables(object) b WHERE class = 'pg_proc'::regclass),
		ARRAY(SELECT object FROM used WHERE repcoord.is_table(class, object))
	INTO lacking, objects, searched, reads;
	IF lacking IS NOT NULL THEN
		RAISE feature_not_supported USING MESSAGE = format('the workers cannot run this statement, as they do not have %s', lacking),
			HINT = 'Distribute the tables that it reads, with the columns that it needs, manage its sequences, and call repcoord.wait_for_sync() first.';
	END IF;
	reads := ARRAY(SELECT DISTINCT root FROM unnest(reads || searched) tbl, repcoord.covering_table(tbl, sets) root WHERE root <> target);
	PERFORM repcoord.check_reads(target, reads, searched);
	PERFORM repcoord.emit_objects(sets[1], jsonb_build_object('objects', objects)) WHERE objects IS NOT NULL;
	RETURN reads;
END
$$;

-- Called just before the hub runs the statement.  Returns the time of its changes, as C has times.
CREATE FUNCTION repcoord.announce_statement(tbl oid, statement jsonb, user_class oid, "user" oid) RETURNS bigint
LANGUAGE plpgsql SET repcoord.replicate_ddl = on AS $$
DECLARE
	t repcoord.fleet_table := (SELECT f FROM repcoord.lineage(tbl) JOIN repcoord.fleet_table f USING (relid));
	step jsonb := jsonb_build_object('ran_at', clock_timestamp(), 'statement', statement - '{assigns,only,searched,varies}'::text[]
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
		PERFORM repcoord.check_backfill(t, tbl, statement);
		step := step || jsonb_build_object('reads', repcoord.send_used_objects(t.relid, statement, user_class, "user")::bigint[]);

		-- A row that came in between would be changed on both nodes, which only a counter minds.
		EXECUTE format('LOCK TABLE ONLY %s IN SHARE %s EXCLUSIVE MODE', t.relid, CASE WHEN t.kind = 'collected'
			AND EXISTS (SELECT FROM repcoord.conflict_policy WHERE relid = t.relid AND policy = 'counter') THEN 'ROW' ELSE 'UPDATE' END);
		step := step || repcoord.plan_backfill(tbl, statement->>'command' = 'DELETE');
		PERFORM repcoord.store_fleet_step(t, step || jsonb_build_object('table', tbl::bigint, 'definition', repcoord.fleet_definition(t)));
	END IF;
	RETURN 1000000 * extract(epoch FROM (step->>'ran_at')::timestamptz - '2000-01-01 00:00+00');
END
$$;
