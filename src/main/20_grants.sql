-- Who may call and read what.  Gates and the mirror grant their own.

-- What subscribers call.  Nothing can be granted to the attribute REPLICATION, so each checks for it.
GRANT USAGE ON SCHEMA repcoord TO PUBLIC;
GRANT EXECUTE ON FUNCTION repcoord.identify_node, repcoord.manifest, repcoord.definitions, repcoord.objects,
	repcoord.await_rules, repcoord.read_table, repcoord.storage_changed, repcoord.mark_position,
	repcoord.serve_wal_end, repcoord.slot_state, repcoord.comparison, repcoord.published_digest,
	repcoord.fleet_steps, repcoord.signature, repcoord.serve_ids, repcoord.try_reserve, repcoord.serve_id_owner,
	repcoord.describe_source, repcoord.serve_progress, repcoord.worker_returns, repcoord.highest_id, repcoord.sequence_positions,
	repcoord.copy_blockers, repcoord.report_rollback, repcoord.serve_share, repcoord.fence_tables, repcoord.serve_tenants,
	repcoord.serve_departures, repcoord.catalog_digest TO PUBLIC;
GRANT EXECUTE ON ROUTINE repcoord.inspect_reader, repcoord.open_reader, repcoord.await_snapshot_turn, repcoord.feed TO PUBLIC;

-- What applications call.  Each checks the privileges on its sequence.
GRANT EXECUTE ON FUNCTION repcoord.allocate_range, repcoord.reserve_ids, repcoord.id_owner, repcoord.uuidv7,
	repcoord.next_id, repcoord.next_identity, repcoord.current_id, repcoord.latest_id, repcoord.redirect_defaults,
	repcoord.checked_setval(regclass, bigint), repcoord.checked_setval(regclass, bigint, boolean) TO PUBLIC;

-- Applications find their tenants with the first.  A table's owner runs the others, when its rows are compared.
GRANT EXECUTE ON FUNCTION repcoord.tenant_worker, repcoord.tenant_name, repcoord.is_served_by TO PUBLIC;

-- For the owners of fenced tables.
GRANT EXECUTE ON FUNCTION repcoord.lift_fence TO PUBLIC;

-- Whoever adds a partition gives it its parent's row triggers.
GRANT EXECUTE ON FUNCTION repcoord.track_write, repcoord.track_edit, repcoord.guard_tenant TO PUBLIC;

-- A worker adds this to a statement that runs as the role that called run_everywhere().
GRANT EXECUTE ON FUNCTION repcoord.is_unsent TO PUBLIC;

-- How things stand, with no row data and no DSN.
GRANT SELECT ON repcoord.status, repcoord.tables, repcoord.nodes, repcoord.leftovers, repcoord.id_ranges
	TO pg_monitor, repcoord_admin;
GRANT EXECUTE ON FUNCTION repcoord.health, repcoord.metrics, repcoord.topology, repcoord.conflict_stats,
	repcoord.stream_rows, repcoord.table_rows, repcoord.range_rows, repcoord.redact, repcoord.tenants_by_stream TO pg_monitor, repcoord_admin;

-- For administrators, beside the gates.  The views show only what belongs to a role that they can act as.
GRANT SELECT ON repcoord.conflicts, repcoord.conflict_policies, repcoord.ddl_log, repcoord.rules, repcoord.tenants TO repcoord_admin;
GRANT EXECUTE ON ROUTINE repcoord.wait_for_sync, repcoord.wait_for_sync_poll, repcoord.cut_over, repcoord.run_everywhere,
	repcoord.move_tenant, repcoord.rebalance, repcoord.drain_worker,
	repcoord.reset_conflict_stats, repcoord.report_stream, repcoord.report_problems,
	repcoord.qualified, repcoord.rule_columns, repcoord.principal, repcoord.can_act_as TO repcoord_admin;
