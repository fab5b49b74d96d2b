-- Where tenants are, for people and applications.

CREATE FUNCTION repcoord.tenant_worker(tenant text) RETURNS text SECURITY DEFINER LANGUAGE plpgsql AS $$
DECLARE
	node repcoord.node := (SELECT n FROM repcoord.node n WHERE is_local);
	name text;
BEGIN
	IF node.role IS DISTINCT FROM 'worker' THEN
		name := repcoord.known_tenant(tenant);
		RETURN (SELECT repcoord.fleet_node(node_id) FROM repcoord.placement p WHERE p.tenant = name);
	END IF;

	PERFORM repcoord.require('tenant', tenant);
	SELECT CASE WHEN state IN ('due', 'serving', 'leaving') THEN node.name ELSE other_node END INTO name
	FROM repcoord.parse_tenant($1) parsed JOIN repcoord.held_tenant h ON h.tenant = parsed WHERE state <> 'arriving';
	IF name IS NULL THEN
		RAISE undefined_object USING MESSAGE = format('tenant "%s" is not known on this worker', tenant), HINT = 'Make this call on the hub.';
	END IF;
	RETURN name;
END
$$;
COMMENT ON ROUTINE repcoord.tenant_worker IS 'the node that serves a tenant';

CREATE VIEW repcoord.tenants AS
	SELECT tenant COLLATE pg_catalog."default", n.name AS worker, CASE WHEN t.name IS NULL THEN 'placed' ELSE 'moving' END AS state, t.name AS moving_to
	FROM repcoord.placement p JOIN repcoord.node n ON n.node_id = p.node_id AND n.role <> 'peer'
	LEFT JOIN (repcoord.tenant_move m JOIN repcoord.node t ON t.node_id = m.target AND t.role <> 'peer') ON m.id = p.move AND m.target <> p.node_id
	WHERE is_live
	UNION ALL
	SELECT tenant COLLATE pg_catalog."default", n.name, CASE state WHEN 'leaving' THEN 'moving' ELSE 'placed' END, CASE state WHEN 'leaving' THEN other_node END
	FROM repcoord.held_tenant, repcoord.node n WHERE is_local AND state IN ('due', 'serving', 'leaving');
COMMENT ON VIEW repcoord.tenants IS 'each tenant, and the node that serves it';

CREATE VIEW repcoord.tenants_by_node AS
	SELECT n.name AS node, s.state, coalesce(c.tenants, 0) AS tenants FROM repcoord.node n CROSS JOIN (VALUES ('placed'), ('moving')) s (state)
	LEFT JOIN (SELECT worker, state, count(*) FROM repcoord.tenants GROUP BY 1, 2) c (name, state, tenants) USING (name, state)
	WHERE (n.is_local OR n.role = 'worker') AND EXISTS (SELECT FROM repcoord.colocated_tables);

-- For each stream of the fleet, by its name: how many tenants its worker serves.
CREATE FUNCTION repcoord.tenants_by_stream() RETURNS jsonb SECURITY DEFINER LANGUAGE sql AS $$
	SELECT jsonb_object_agg(stream, tenants) FROM (SELECT node, sum(tenants) FROM repcoord.tenants_by_node GROUP BY node) counts (node, tenants),
		repcoord.node hub, unnest(ARRAY[node || '_to_' || hub.name, hub.name || '_to_' || node]) stream
	WHERE hub.role = 'hub' AND node <> hub.name
$$;

-- For health().
CREATE FUNCTION repcoord.tenant_problems() RETURNS TABLE (check_name text, object text, problem text, fix text) LANGUAGE sql AS $$
	SELECT 'table_left_out', relid::text, 'it stays on the hub: ' || problem, fix FROM repcoord.unplaced_tables
	UNION ALL
	SELECT check_name, relid::text, problem, fix FROM repcoord.tenant_hazards
	UNION ALL
	SELECT 'tenant_index_missing', relid::text, format('no index starts with its tenant column "%s", so each move reads all of it', tenant_column),
		format('Run CREATE INDEX ON %s (%I).', relid, tenant_column)
	FROM repcoord.colocated_tables, repcoord.local_node WHERE CASE role WHEN 'hub' THEN repcoord.lacks_tenant_index(relid, tenant_column, 8 * 1024 * 1024) END
	UNION ALL
	SELECT 'move_waiting', repcoord.describe_move(m), 'the move is waiting: ' || delay, 'Mend the cause. Otherwise the move is undone at its timeout.'
	FROM repcoord.tenant_move m WHERE phase NOT IN ('done', 'undone') AND delayed_at < clock_timestamp() - interval '5 s'
	UNION ALL
	SELECT 'tenant_leftover', repcoord.fleet_node(node_id), format('the worker still has rows of %s tenants that live elsewhere', count(*)),
		'It removes them once its streams run and no transaction writes them. If it is gone for good, call repcoord.remove_worker().'
	FROM repcoord.tenant_leftover GROUP BY node_id
$$;
