-- What the fleet does when a lower feature has something to say.  See base/70_events.sql.

CREATE FUNCTION repcoord.on_dsn_changed_in_fleet(node text) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.fleet_changed() FROM repcoord.node WHERE name = $1 AND role <> 'peer'
$$;

CREATE FUNCTION repcoord.on_policies_changed_in_fleet(tbl oid) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.fleet_changed() FROM repcoord.fleet_table WHERE relid = tbl
$$;

CREATE FUNCTION repcoord.on_ids_granted_in_fleet() RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.fleet_changed()
$$;

CREATE FUNCTION repcoord.on_sequence_declared_in_fleet(since bigint) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.try_fleet_change(since)
$$;

-- A worker that was promoted or restored may lack what it was last sent.
CREATE FUNCTION repcoord.on_source_replaced_in_fleet(subscription uuid) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.fleet_changed() FROM repcoord.worker WHERE subscription = $1
$$;

-- A table from the hub is read-only from the start, although the hub's document may come later.
CREATE FUNCTION repcoord.on_tables_provided_in_fleet(subscription uuid, entries jsonb) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.protect_table(repcoord.target_of(e), s.source, e->>'fleet_kind')
	FROM repcoord.subscription s, repcoord.elements(entries) e WHERE s.id = $1 AND s.in_fleet AND e->>'fleet_kind' <> 'collected'
$$;

CREATE FUNCTION repcoord.on_partitions_followed_in_fleet(tbl oid, subscription uuid) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.protect_table(tbl, s.source, f.kind) FROM repcoord.subscription s, repcoord.fleet_table f
	WHERE s.id = $2 AND s.in_fleet AND f.relid = tbl AND f.kind <> 'collected'
$$;

CREATE FUNCTION repcoord.on_tables_altered_in_fleet(tables regclass[], facts jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.record_fleet_step(f, facts) FROM repcoord.fleet_table f, repcoord.local_node l
	WHERE l.role = 'hub' AND f.relid = ANY (tables) AND f.kind <> 'distributed';
	PERFORM repcoord.check_former_writers(relid, facts) FROM repcoord.fleet_table
	WHERE relid = ANY (tables) AND kind = 'distributed';
END
$$;

-- A collected table without write_back has no rule on the hub, through which its drop would have travelled.
CREATE FUNCTION repcoord.on_relation_dropped_in_fleet(dropped oid) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.emit_table_drop('repcoord_distributed', dropped) FROM repcoord.fleet_table, repcoord.local_node
	WHERE relid = dropped AND role = 'hub' AND kind = 'collected'
		AND NOT EXISTS (SELECT FROM repcoord.rule WHERE relid = dropped AND set_name = 'repcoord_distributed');
	SELECT repcoord.fleet_changed() FROM repcoord.fleet_table WHERE relid = dropped;
	SELECT repcoord.forget_table(subscription, source_id)
	FROM repcoord.subscribed_table JOIN repcoord.worker USING (subscription) WHERE target = dropped;
	DELETE FROM repcoord.fleet_step WHERE relid = dropped;
	DELETE FROM repcoord.fleet_table WHERE relid = dropped;
	DELETE FROM repcoord.fleet_history WHERE relid = dropped;
$$;
