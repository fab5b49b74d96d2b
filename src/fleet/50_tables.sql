-- The hub's rules for its fleet's tables.

-- Whether a trigger or a rule is enabled on a worker goes by the directions of its table and of those that it writes.
CREATE FUNCTION repcoord.resend_triggers(tbl regclass) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.capture_objects(array_agg(class), array_agg(object), '{}', false, '{}') FROM (
		SELECT g.tableoid, g.oid FROM pg_trigger g JOIN pg_proc p ON p.oid = tgfoid
		WHERE NOT tgisinternal AND pronamespace <> 'repcoord'::regnamespace
			AND (tgrelid IN (SELECT repcoord.tree(tbl)) OR strpos(lower(prosrc), lower((repcoord.home_of(tbl))[2])) > 0)
		UNION ALL
		SELECT tableoid, oid FROM pg_rewrite WHERE ev_class = tbl) changed (class, object)
	HAVING count(*) > 0
$$;

CREATE FUNCTION repcoord.set_fleet_table(t repcoord.fleet_table) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	old repcoord.fleet_table := (SELECT f FROM repcoord.fleet_table f WHERE relid = t.relid);
	relative regclass := (SELECT f.relid FROM repcoord.fleet_table f
		WHERE f.relid <> t.relid AND f.relid IN (
			SELECT repcoord.tree(t.relid) UNION SELECT relid FROM repcoord.lineage(t.relid)) LIMIT 1);
BEGIN
	IF relative IS NOT NULL THEN
		RAISE duplicate_object USING
			MESSAGE = format('table %s shares rows with %s, which the fleet already has', t.relid, relative),
			HINT = 'A partitioned table and its partitions take one rule between them.';
	END IF;

	-- Each side would be sent the rows that it has, and could not tell them from new ones.
	IF old.kind <> t.kind AND EXISTS (SELECT FROM repcoord.worker)
			AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = t.relid AND indisprimary) THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = format('table %s is %s, and cannot change direction without a primary key', t.relid, old.kind),
			HINT = 'Add a primary key on every node first.';
	END IF;

	PERFORM repcoord.claim_name('repcoord_distributed', t.relid);
	IF t IS DISTINCT FROM old THEN
		DELETE FROM repcoord.fleet_table WHERE relid = t.relid;
		INSERT INTO repcoord.fleet_table VALUES (t.*);
		PERFORM repcoord.amend_policies(t.relid, repcoord.conflict_kinds(), false, NULL) WHERE old.kind = 'shared' AND t.kind <> 'shared';
		PERFORM repcoord.record_fleet_step(t, '{}', CASE WHEN t.kind IS DISTINCT FROM old.kind THEN pg_current_wal_insert_lsn() END)
		WHERE t.kind <> 'distributed';
		PERFORM repcoord.retrack(t.relid), repcoord.fleet_changed(), repcoord.warn_of_heirs(t.relid);
		PERFORM repcoord.resend_triggers(t.relid), repcoord.raise_event('rule_changed', t.relid::oid::text) WHERE old.kind <> t.kind;
	END IF;

	PERFORM repcoord.forget_peers(t.relid) WHERE t.kind = 'distributed' AND NOT repcoord.is_versioned(t.relid);

	-- The workers' rows are the hub's, so one that only a worker has is one that the hub has deleted.
	IF old.kind = 'distributed' AND t.kind = 'collected' THEN
		UPDATE repcoord.tracked_table SET distributed_to = (SELECT last_worker_id FROM repcoord.node WHERE is_local) WHERE relid = t.relid;
	ELSIF old.kind = 'distributed' AND t.kind = 'shared' THEN
		UPDATE repcoord.tracked_table SET settled_at = since WHERE relid = t.relid;
		PERFORM repcoord.note_seen(t.relid, n.uuid, jsonb_build_object('time', x.since, 'xid', 0))
		FROM repcoord.node n, repcoord.tracked_table x WHERE n.role = 'worker' AND x.relid = t.relid;
	END IF;
END
$$;

-- A person gives a table a rule, or none, other than colocate().
CREATE FUNCTION repcoord.take_own_rule(tbl regclass) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.raise_event('table_leaves_tenants', tbl::oid::text) FROM repcoord.colocated_tables WHERE relid = tbl;
	INSERT INTO repcoord.own_rule VALUES (tbl) ON CONFLICT DO NOTHING;
$$;

CREATE FUNCTION repcoord.distribute_body(tbl regclass, route_by name = NULL, row_filter text = NULL,
	columns text[] = NULL, exclude_columns text[] = NULL)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	hub repcoord.local_node := repcoord.begin_as_hub();
BEGIN
	PERFORM repcoord.set_rule('repcoord_distributed', tbl, '{insert,update,delete,truncate}',
		row_filter, route_by, columns, exclude_columns);
	PERFORM repcoord.take_own_rule(tbl);
	PERFORM repcoord.set_fleet_table(ROW(tbl, tbl, 'distributed', NULL, NULL));
	PERFORM repcoord.try_fleet_change(hub.fleet_version, tbl);
END
$$;
SELECT repcoord.make_gate('distribute');
COMMENT ON ROUTINE repcoord.distribute IS 'send a table from the hub to its workers';

CREATE FUNCTION repcoord.share_body(tbl regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	hub repcoord.local_node := repcoord.begin_as_hub();
BEGIN
	PERFORM repcoord.check_table(tbl, 'share'), repcoord.take_own_rule(tbl);
	IF NOT EXISTS (SELECT FROM repcoord.fleet_table WHERE relid = tbl AND kind = 'shared') THEN
		PERFORM repcoord.amend_policies(tbl, repcoord.conflict_kinds(), false, 'last_update_wins');
	END IF;
	PERFORM repcoord.set_rule('repcoord_distributed', tbl, '{insert,update,delete,truncate}');
	PERFORM repcoord.set_fleet_table(ROW(tbl, tbl, 'shared', NULL, '{delete,insert,update}'));
	PERFORM repcoord.manage_sequences_of(tbl);
	PERFORM repcoord.try_fleet_change(hub.fleet_version, tbl);
END
$$;
SELECT repcoord.make_gate('share');
COMMENT ON ROUTINE repcoord.share IS 'let every node of the fleet write a table';

-- The rule by which the hub's updates of a collected table reach the workers.
CREATE FUNCTION repcoord.start_write_back(tbl regclass, node_column text) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.set_rule('repcoord_distributed', tbl, '{write_back}', route_by => node_column);
	UPDATE repcoord.rule SET serial = latest FROM (SELECT max(serial) FROM repcoord.fleet_step WHERE relid = tbl) steps (latest)
	WHERE relid = tbl AND set_name = 'repcoord_distributed' AND serial <> latest;
$$;

-- Track the tables of a node that release 1.0 has left, in its catalog or in a dump.  A hub may have deleted rows by then.
CREATE FUNCTION repcoord.track_released_tables() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	tbl regclass;
BEGIN
	FOR tbl IN SELECT relid FROM repcoord.fleet_table UNION SELECT relid FROM repcoord.conflict_policy
			EXCEPT SELECT relid FROM repcoord.tracked_table ORDER BY 1 LOOP
		CONTINUE WHEN repcoord.qualified(tbl) IS NULL;
		PERFORM repcoord.retrack(tbl);
		PERFORM repcoord.start_write_back(tbl, node_column), repcoord.mark_pruned(tbl)
		FROM repcoord.fleet_table, repcoord.node n WHERE relid = tbl AND kind = 'collected' AND n.is_local AND n.role = 'hub';
	END LOOP;

	-- That release kept the foreign keys that were waiting elsewhere.
	WITH waiting AS (DELETE FROM repcoord.followed_object WHERE kind = 'FOREIGN KEY' RETURNING *)
	INSERT INTO repcoord.unmade_part SELECT relid, source, 'constraints', key->>'name', (key->>'references')::oid
	FROM waiting JOIN repcoord.followed_table USING (source), repcoord.elements(definition->'constraints') key
	WHERE (key->>'id')::oid = waiting.source_id ON CONFLICT DO NOTHING;
END
$$;

CREATE FUNCTION repcoord.collect_body(tbl regclass, node_column name = NULL,
	operations text[] = '{insert,update}', write_back boolean = true)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	hub repcoord.local_node := repcoord.begin_as_hub();
BEGIN
	PERFORM repcoord.check_table(tbl, 'collect'), repcoord.require('write_back', write_back), repcoord.take_own_rule(tbl);
	operations := repcoord.operation_names(operations);
	IF node_column IS NOT NULL THEN
		node_column := repcoord.column_name(tbl, node_column);
		PERFORM repcoord.node_value(tbl, node_column, hub.name);
		IF EXISTS (SELECT FROM pg_attribute WHERE attrelid = tbl AND attname = node_column
				   AND (attgenerated <> '' OR attidentity <> '')) THEN
			RAISE generated_always USING
				MESSAGE = format('node column "%s" of table %s is generated', node_column, tbl),
				HINT = 'Use an ordinary column, which each worker can give its own default.';
		END IF;
	ELSIF operations && '{delete,truncate}' THEN
		RAISE invalid_parameter_value USING
			MESSAGE = 'collecting deletes or truncates needs a node_column',
			DETAIL = 'Without one, a worker could remove the rows of others.',
			HINT = 'Name the column that says which worker a row is from.';
	END IF;

	DELETE FROM repcoord.rule r WHERE relid = tbl AND set_name = 'repcoord_distributed' AND NOT (write_back AND r.operations = '{write_back}');
	PERFORM repcoord.set_fleet_table(ROW(tbl, tbl, 'collected', node_column, operations));
	PERFORM repcoord.start_write_back(tbl, node_column) WHERE write_back;
	PERFORM repcoord.manage_sequences_of(tbl);
	PERFORM repcoord.try_fleet_change(hub.fleet_version, tbl);
END
$$;
SELECT repcoord.make_gate('collect');
COMMENT ON ROUTINE repcoord.collect IS 'bring a table''s rows from the workers to the hub';

-- The table's sequences keep their ranges, since the workers' rows keep their ids.  Returns whether it was the fleet's.
CREATE FUNCTION repcoord.remove_fleet_table(tbl regclass) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.claim_name('repcoord_distributed', tbl);
	DELETE FROM repcoord.rule WHERE relid = tbl AND set_name = 'repcoord_distributed';
	PERFORM repcoord.replace_policies(tbl, '{}') FROM repcoord.fleet_table WHERE relid = tbl AND kind = 'shared';
	DELETE FROM repcoord.fleet_table WHERE relid = tbl;
	IF NOT FOUND THEN
		RETURN false;
	END IF;
	PERFORM repcoord.retrack(tbl), repcoord.fleet_changed(), repcoord.raise_event('rule_changed', tbl::oid::text);
	RETURN true;
END
$$;

CREATE FUNCTION repcoord.unmanage_body(tbl regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.require('tbl', tbl), repcoord.begin_as_hub(), repcoord.require_relation(tbl), repcoord.take_own_rule(tbl);
	IF NOT repcoord.remove_fleet_table(tbl) THEN
		RAISE NOTICE 'table % is not a table of the fleet', tbl;
	END IF;
END
$$;
SELECT repcoord.make_gate('unmanage');
COMMENT ON ROUTINE repcoord.unmanage IS 'take a table out of the fleet';
