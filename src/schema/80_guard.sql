-- What the DDL guard does to our tables, and asks of them.  See schema/guard.c.

CREATE FUNCTION repcoord.forget_relation(dropped oid) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.emit_table_drop(set_name, dropped) FROM repcoord.rule WHERE relid = dropped;
	SELECT repcoord.raise_event('relation_dropped', dropped::text);
	DELETE FROM repcoord.followed_table WHERE relid = dropped;
	DELETE FROM repcoord.rule WHERE relid = dropped;
	DELETE FROM repcoord.conflict_policy WHERE relid = dropped;
	DELETE FROM repcoord.neutral_xid WHERE relid = dropped;
	DELETE FROM repcoord.created_table WHERE relid = dropped;
$$;

-- A listed column may be dropped, but not one that decides where a row goes.
CREATE FUNCTION repcoord.table_altered(tbl oid) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	present text[] := repcoord.published_columns(tbl, NULL);
	named record;
BEGIN
	SELECT * INTO named FROM (
		SELECT route_by, format('routes the rows of set "%s"', set_name) FROM repcoord.rule WHERE relid = tbl
		UNION ALL
		SELECT node_column, 'is the node column' FROM repcoord.fleet_table WHERE relid = tbl) names (name, purpose)
	WHERE name <> ALL (present);

	IF FOUND THEN
		RAISE dependent_objects_still_exist USING
			MESSAGE = format('cannot drop column "%s" of table %s, because it %s',
				named.name, tbl::regclass, named.purpose),
			HINT = 'Change the table''s rule first.';
	END IF;
	PERFORM repcoord.check_policies(tbl);
END
$$;

-- A rewrite gives every row the statement's own commit time and origin.
CREATE FUNCTION repcoord.table_rewritten(tbl oid, xid bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF EXISTS (SELECT FROM repcoord.lineage(tbl) WHERE repcoord.is_versioned(relid)) THEN
		RAISE feature_not_supported USING
			MESSAGE = format('cannot rewrite table %s, whose conflict policy compares the times of its rows', tbl::regclass),
			DETAIL = 'Every row would look newer than the changes that are on their way.',
			HINT = 'Take three steps for a new column: add it with no default, set its default, and fill it with UPDATE. '
				'For another change, stop the writers, wait for sync, and give the table the policy "park" meanwhile.';
	END IF;
	INSERT INTO repcoord.neutral_xid
	SELECT relid, xid FROM repcoord.lineage(tbl) WHERE relid IN (SELECT target FROM repcoord.subscribed_table);
END
$$;

-- Attaching or removing a partition moves rows without a word in the WAL, so subscribers
-- must read the table again.  Removed rows matter only where deletes are replicated.
CREATE FUNCTION repcoord.partitions_changed(parent oid, gained boolean) RETURNS void LANGUAGE sql AS $$
	UPDATE repcoord.rule SET version = gen_random_uuid()
	WHERE relid IN (SELECT relid FROM repcoord.lineage(parent))
		AND (gained OR 'delete' = ANY (operations))
$$;

-- One that has never held a row, nor been published by itself, is no more than a new one.
CREATE FUNCTION repcoord.partition_attached(attached oid) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.partitions_changed(inhparent, true) FROM pg_inherits
	WHERE inhrelid = attached AND EXISTS (SELECT FROM repcoord.tree(attached) t
		WHERE pg_relation_size(t) > 0 OR t IN (SELECT relid FROM repcoord.rule))
$$;
