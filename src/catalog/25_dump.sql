-- A dump has all that says what the node is to do.  It has no DSNs, and nothing that
-- describes the server.

DO $$
DECLARE
	name text;
BEGIN
	FOREACH name IN ARRAY '{node, replication_set, rule, published_schema, vacated_name, subscription, subscribed_table,
		created_table, worker, fleet_table, fleet_history, fleet_step, fleet_step_recorded_seq,
		managed_sequence, id_range, id_stripe, accepted_share,
		conflict_policy, conflict, conflict_id_seq, parked_key,
			tracked_table, row_version, table_peer, cleared_rows, received_commits, pruned_table,
		followed_table, followed_object, unmade_part, ddl_entry, ddl_entry_id_seq,
		placement, tenant_leftover, tenant_move, held_tenant}'::text[] LOOP
		PERFORM pg_catalog.pg_extension_config_dump(('repcoord.' || name)::regclass, '');
	END LOOP;
END
$$;

SELECT pg_catalog.pg_extension_config_dump('repcoord.own_rule', 'WHERE relid IN (SELECT oid FROM pg_catalog.pg_class)');
