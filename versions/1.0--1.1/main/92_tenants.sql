GRANT EXECUTE ON FUNCTION repcoord.serve_tenants, repcoord.serve_departures, repcoord.catalog_digest, repcoord.guard_tenant, repcoord.tenant_worker, repcoord.tenant_name, repcoord.is_served_by,
	repcoord.next_id, repcoord.next_identity, repcoord.current_id, repcoord.latest_id, repcoord.redirect_defaults TO PUBLIC;
GRANT EXECUTE ON FUNCTION repcoord.tenants_by_stream TO pg_monitor, repcoord_admin;
GRANT SELECT ON repcoord.tenants TO repcoord_admin;
GRANT EXECUTE ON ROUTINE repcoord.move_tenant, repcoord.rebalance, repcoord.drain_worker TO repcoord_admin;
