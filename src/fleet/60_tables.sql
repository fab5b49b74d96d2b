-- The hub's rules for its fleet's tables.

-- Have every worker brought up to date after the commit.
CREATE FUNCTION repcoord.fleet_changed() RETURNS void LANGUAGE sql AS $$
	UPDATE repcoord.node SET fleet_version = fleet_version + 1 WHERE is_local AND role = 'hub'
$$;

-- A node becomes a hub with its first fleet call.
CREATE FUNCTION repcoord.begin_as_hub() RETURNS repcoord.local_node LANGUAGE plpgsql AS $$
DECLARE
	node repcoord.local_node := repcoord.begin_configuring();
BEGIN
	PERFORM repcoord.require_fleet();
	IF node.role = 'worker' THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = format('node "%s" is a worker, not a hub', node.name),
			HINT = format('Make this call on hub "%s".', (SELECT name FROM repcoord.node WHERE role = 'hub'));
	ELSIF node.role = 'peer' THEN
		UPDATE repcoord.node SET role = 'hub', node_id = 0 WHERE is_local;
		PERFORM repcoord.make_set('repcoord_distributed');
	END IF;
	RETURN node;
END
$$;

-- What a node column holds in a node's rows: its id, or its name.
CREATE FUNCTION repcoord.node_value(tbl regclass, node_column text, node text) RETURNS text
STRICT STABLE LANGUAGE plpgsql AS $$
DECLARE
	type regtype := (SELECT (repcoord.wire_type(atttypid, -1))[1]::oid FROM pg_attribute
					 WHERE attrelid = tbl AND attname = node_column);
BEGIN
	IF type IN ('int2', 'int4', 'int8') THEN
		RETURN (SELECT node_id FROM repcoord.node n WHERE name = node_value.node);
	ELSIF type IN ('text', 'varchar', 'bpchar', 'name') THEN
		RETURN node;
	END IF;
	RAISE datatype_mismatch USING
		MESSAGE = format('column "%s" of table %s cannot hold a node', node_column, tbl),
		HINT = 'Use an integer column of node ids, or a text column of node names.';
END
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

	IF old.kind = 'shared' AND t.kind <> 'shared' THEN
		PERFORM repcoord.replace_policies(t.relid, '{}');
	END IF;
	IF t IS DISTINCT FROM old THEN
		DELETE FROM repcoord.fleet_table WHERE relid = t.relid;
		INSERT INTO repcoord.fleet_table VALUES (t.*);
		PERFORM repcoord.record_fleet_step(t, '{}') WHERE t.kind <> 'distributed';
		PERFORM repcoord.fleet_changed(), repcoord.warn_of_heirs(t.relid);
	END IF;
END
$$;

CREATE FUNCTION repcoord.distribute(tbl regclass, route_by name = NULL, row_filter text = NULL,
	columns text[] = NULL, exclude_columns text[] = NULL)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	hub repcoord.local_node := repcoord.begin_as_hub();
BEGIN
	PERFORM repcoord.set_rule('repcoord_distributed', tbl, '{insert,update,delete,truncate}',
		row_filter, route_by, columns, exclude_columns);
	PERFORM repcoord.set_fleet_table(ROW(tbl, tbl, 'distributed', NULL, NULL));
	PERFORM repcoord.try_fleet_change(hub.fleet_version);
END
$$;

CREATE FUNCTION repcoord.manage_sequences_of(tbl regclass) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.start_managing(seq) FROM repcoord.column_sequences
	WHERE relid = tbl AND seq NOT IN (SELECT m.seq::oid FROM repcoord.managed_sequence m) ORDER BY seq
$$;

-- Only the hub's TRUNCATE travels: one that crossed a write could not be put in order.
CREATE FUNCTION repcoord.share(tbl regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	hub repcoord.local_node := repcoord.begin_as_hub();
BEGIN
	PERFORM repcoord.check_table(tbl, 'share');
	IF NOT EXISTS (SELECT FROM repcoord.fleet_table WHERE relid = tbl AND kind = 'shared') THEN
		PERFORM repcoord.amend_policies(tbl, repcoord.conflict_kinds(), false, 'last_update_wins');
	END IF;
	PERFORM repcoord.set_rule('repcoord_distributed', tbl, '{insert,update,delete,truncate}');
	PERFORM repcoord.set_fleet_table(ROW(tbl, tbl, 'shared', NULL, '{delete,insert,update}'));
	PERFORM repcoord.manage_sequences_of(tbl);
	PERFORM repcoord.try_fleet_change(hub.fleet_version);
END
$$;

CREATE FUNCTION repcoord.collect(tbl regclass, node_column name = NULL,
	operations text[] = '{insert,update}')
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	hub repcoord.local_node := repcoord.begin_as_hub();
BEGIN
	PERFORM repcoord.check_table(tbl, 'collect');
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

	DELETE FROM repcoord.rule WHERE relid = tbl AND set_name = 'repcoord_distributed';
	PERFORM repcoord.set_fleet_table(ROW(tbl, tbl, 'collected', node_column, operations));
	PERFORM repcoord.manage_sequences_of(tbl);
	PERFORM repcoord.try_fleet_change(hub.fleet_version);
END
$$;

-- The table's sequences keep their ranges, since the workers' rows keep their ids.
CREATE FUNCTION repcoord.unmanage(tbl regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.require('tbl', tbl), repcoord.begin_as_hub(), repcoord.require_relation(tbl);
	DELETE FROM repcoord.rule WHERE relid = tbl AND set_name = 'repcoord_distributed';
	PERFORM repcoord.replace_policies(tbl, '{}') FROM repcoord.fleet_table WHERE relid = tbl AND kind = 'shared';
	DELETE FROM repcoord.fleet_table WHERE relid = tbl;
	IF FOUND THEN
		PERFORM repcoord.fleet_changed();
	ELSE
		RAISE NOTICE 'table % is not a table of the fleet', tbl;
	END IF;
END
$$;

-- Is the table list-partitioned by this column alone?
CREATE FUNCTION repcoord.is_split_by(tbl regclass, node_column text) RETURNS boolean
STABLE LANGUAGE sql AS $$
	SELECT EXISTS (SELECT FROM pg_partitioned_table p
		JOIN pg_attribute a ON (a.attrelid, a.attnum) = (p.partrelid, p.partattrs[0])
		WHERE p.partrelid = tbl AND p.partstrat = 'l' AND a.attname = node_column)
$$;

CREATE FUNCTION repcoord.has_partition_for(tbl regclass, node_column text, value text) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
	covered boolean;
BEGIN
	covered := repcoord.query_as(format('SELECT %s FROM (SELECT %L::%s AS %I) node',
		(SELECT coalesce(string_agg(pg_get_partition_constraintdef(i.inhrelid), ' OR '), 'false')
		 FROM pg_inherits i JOIN pg_partitioned_table p ON p.partrelid = i.inhparent
		 WHERE i.inhparent = tbl AND i.inhrelid <> p.partdefid),
		value, (SELECT format_type(atttypid, atttypmod) FROM pg_attribute
				WHERE attrelid = tbl AND attname = node_column), node_column), repcoord.actor(tbl));
	RETURN covered;
END
$$;

-- Attach one partition that a worker lacks.  Returns false once there are none left.
--
-- ATTACH PARTITION lets the parent's readers and writers go on, but a foreign key or a
-- default partition needs stronger locks.  We give up on those at once rather than have
-- anyone queue behind us, and the apply worker tries again.
CREATE FUNCTION repcoord.attach_worker_partition(subscription uuid) RETURNS boolean
LANGUAGE plpgsql SET lock_timeout = '100ms' AS $$
#variable_conflict use_variable
DECLARE
	worker text := (SELECT name FROM repcoord.worker w WHERE w.subscription = subscription);
	t record;
	partition text;
BEGIN
	FOR t IN
		SELECT f.relid, f.node_column, repcoord.node_value(f.relid, f.node_column, worker) AS value,
			n.nspname, c.relname, c.relowner::regrole AS owner
		FROM repcoord.fleet_table f JOIN pg_class c ON c.oid = f.relid
		JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE worker IS NOT NULL AND repcoord.is_split_by(f.relid, f.node_column)
	LOOP
		CONTINUE WHEN repcoord.has_partition_for(t.relid, t.node_column, t.value);

		partition := format('%I.%I', t.nspname, repcoord.free_name(t.nspname, t.relname || '_' || worker));
		BEGIN
			PERFORM repcoord.run_ddl(format('CREATE TABLE %s (LIKE %s INCLUDING CONSTRAINTS INCLUDING DEFAULTS '
				'INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION)', partition, t.relid));
			EXECUTE format('ALTER TABLE %s OWNER TO %s', partition, t.owner);
			PERFORM repcoord.run_ddl(format('ALTER TABLE %s ATTACH PARTITION %s FOR VALUES IN (%L)',
				t.relid, partition, t.value), repcoord.actor(t.relid, 'CREATE'));
		EXCEPTION WHEN lock_not_available THEN
			RAISE lock_not_available USING MESSAGE = format(
				'attaching partition %s has to wait for a lock on %s or a table linked to it', partition, t.relid);
		END;
		RETURN true;
	END LOOP;

	UPDATE repcoord.worker w SET ready_version = pushed_version WHERE w.subscription = subscription;
	RETURN false;
END
$$;
