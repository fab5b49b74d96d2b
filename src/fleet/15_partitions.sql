-- The hub's partition for each worker.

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
