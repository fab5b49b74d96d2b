-- The definitions that a worker's tables have, which only the hub may change.

CREATE FUNCTION repcoord.fleet_definition(t repcoord.fleet_table) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT repcoord.table_definition(t.relid, '{repcoord_distributed}')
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

-- Old rows of a collected table are each node's own to purge.
CREATE FUNCTION repcoord.on_partition_removed_in_fleet(parent oid) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.on_table_restructured_in_fleet(parent)
	FROM repcoord.lineage(parent) JOIN repcoord.fleet_table USING (relid) WHERE kind <> 'collected'
$$;
