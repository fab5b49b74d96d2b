-- What becomes of rows that come or go with their partition.  See conflict/bulk.c and apply/clearing.c.

CREATE FUNCTION repcoord.partition_condition(partition regclass) RETURNS text
	STRICT STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_partition_condition';

CREATE FUNCTION repcoord.without_table_oid(condition text) RETURNS text IMMUTABLE LANGUAGE sql AS $$
	SELECT regexp_replace(condition, '(satisfies_hash_partition\().\d+.', '\1', 'g')
$$;

-- How a subscriber finds the rows of a source's partition, and whether none of another source can be among them.
CREATE FUNCTION repcoord.plan_clearing(subscription uuid, tbl oid, condition text,
	OUT filter text, OUT partition oid, OUT is_ours boolean)
LANGUAGE sql AS $$
	SELECT repcoord.as_filter(tbl, condition),
		(SELECT member::oid FROM repcoord.tree(tbl) member
			WHERE member <> tbl AND repcoord.without_table_oid(repcoord.partition_condition(member)) = repcoord.without_table_oid(condition)
			LIMIT 1),
		NOT EXISTS (SELECT FROM repcoord.subscribed_table t WHERE target = tbl AND t.subscription <> $1 AND scope_column IS NULL)
$$;

-- The leaves of a partition of a collected table.
CREATE FUNCTION repcoord.collected_leaves(parent oid, partition oid) RETURNS TABLE (relid regclass, leaf oid)
STABLE LANGUAGE sql AS $$
	SELECT relid, c.oid FROM repcoord.lineage(parent) JOIN repcoord.tracked_table USING (relid),
		repcoord.tree(partition) member JOIN pg_class c ON c.oid = member
	WHERE kind = 'edits' AND relkind = 'r'
$$;

-- The guard calls this for a partition that has been dropped or detached.
CREATE FUNCTION repcoord.partition_removed(parent oid, partition oid) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.mark_pruned(parent);
	INSERT INTO repcoord.moved_partition (relid, partition, left_at)
	SELECT relid, leaf, clock_timestamp() FROM repcoord.collected_leaves(parent, $2)
	ON CONFLICT ON CONSTRAINT moved_partition_pkey DO UPDATE SET left_at = excluded.left_at;
	SELECT repcoord.set_triggers($2, NULL)
	WHERE repcoord.qualified($2) IS NOT NULL AND NOT EXISTS (SELECT FROM repcoord.tracked_table WHERE relid = $2::regclass);
$$;

-- Returns whether it may bring rows.  One that has never held any, nor been published by itself, is no more than a new one.
CREATE FUNCTION repcoord.partition_attached(attached oid) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
	IF NOT EXISTS (SELECT FROM repcoord.tree(attached) t WHERE pg_relation_size(t) > 0 OR t IN (SELECT relid FROM repcoord.rule)) THEN
		RETURN false;
	END IF;
	INSERT INTO repcoord.moved_partition (relid, partition, joined_at)
	SELECT relid, leaf, clock_timestamp() FROM repcoord.collected_leaves(attached, attached)
	ON CONFLICT ON CONSTRAINT moved_partition_pkey DO UPDATE SET joined_at = excluded.joined_at;
	RETURN true;
END
$$;
