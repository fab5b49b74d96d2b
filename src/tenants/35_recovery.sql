-- Agreeing on tenants again, after a gap, a restore or a failover that lost commits.

-- For a worker: the orders that would bring it to where the hub has it.
CREATE FUNCTION repcoord.serve_tenants(node uuid) RETURNS jsonb STABLE SECURITY DEFINER LANGUAGE sql AS $$
	SELECT repcoord.require_peer();
	SELECT coalesce(jsonb_agg(o), '[]') FROM repcoord.node n, LATERAL (
		SELECT tenant, CASE WHEN next_node_id = n.node_id THEN 'arriving' WHEN m.phase = 'fence' THEN 'leaving' ELSE 'serving' END AS state,
			ordered_at, repcoord.fleet_node(m.target) AS other_node
		FROM repcoord.placement p LEFT JOIN repcoord.tenant_move m ON m.id = p.move WHERE n.node_id IN (p.node_id, next_node_id)
		UNION ALL
		SELECT tenant, 'left', ordered_at, repcoord.fleet_node(p.node_id)
		FROM repcoord.tenant_leftover l JOIN repcoord.placement p USING (tenant) WHERE l.node_id = n.node_id) o
	WHERE n.uuid = $1 AND n.role = 'worker';
$$;

-- A worker that has been promoted or restored may have forgotten that it has given tenants up.  So they are
-- all "leaving", for no other node, until it has asked its hub.
CREATE FUNCTION repcoord.on_node_taken_over_in_tenants() RETURNS void LANGUAGE sql AS $$
	UPDATE repcoord.held_tenant SET state = 'leaving', other_node = NULL WHERE state IN ('due', 'serving')
$$;

-- For such a worker: those of the tenants that it must not serve.  It has an order for each coming.
CREATE FUNCTION repcoord.serve_departures(node uuid, tenants text[]) RETURNS text[] STABLE SECURITY DEFINER LANGUAGE sql AS $$
	SELECT repcoord.require_peer();
	SELECT ARRAY(SELECT tenant FROM repcoord.placement p LEFT JOIN repcoord.tenant_move m ON m.id = p.move
		WHERE tenant = ANY ($2) AND (m.phase = 'fence' OR p.node_id IS DISTINCT FROM (SELECT node_id FROM repcoord.node WHERE uuid = $1)));
$$;

-- On a worker: a new slot lacks the orders from before its start.  The copies that follow bring those tenants' rows.
CREATE FUNCTION repcoord.on_hub_reached_in_tenants(subscription uuid) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	s repcoord.subscription := (SELECT s FROM repcoord.subscription s WHERE id = $1);
	node uuid := (SELECT uuid FROM repcoord.local_node);
	in_doubt text[] := ARRAY(SELECT tenant FROM repcoord.held_tenant WHERE state = 'leaving' AND other_node IS NULL);
BEGIN
	IF in_doubt <> '{}' THEN
		UPDATE repcoord.held_tenant SET state = 'due' WHERE tenant IN (SELECT unnest(in_doubt)
			EXCEPT SELECT unnest(repcoord.source_value(s, format('SELECT repcoord.serve_departures(%L, %L)', node, in_doubt))::text[]));
	END IF;
	IF EXISTS (SELECT FROM repcoord.tenant_listing WHERE start_lsn = s.start_lsn) THEN
		PERFORM repcoord.serve_due_tenants() WHERE in_doubt <> '{}';
		RETURN;
	END IF;
	PERFORM repcoord.hold_tenant(tenant, state, ordered_at, other_node)
	FROM jsonb_populate_recordset(NULL::repcoord.held_tenant, repcoord.source_value(s, format('SELECT repcoord.serve_tenants(%L)', node))::jsonb);
	DELETE FROM repcoord.tenant_listing;
	INSERT INTO repcoord.tenant_listing VALUES (s.start_lsn);
END
$$;

-- On a hub: a worker's record of an order that we have forgotten stands, since the nodes have acted on it.
CREATE FUNCTION repcoord.recall_order(worker int, h repcoord.held_tenant) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	old int := (SELECT node_id FROM repcoord.placement WHERE tenant = h.tenant);
	home int := CASE WHEN h.state IN ('due', 'serving', 'leaving') THEN worker
		ELSE coalesce((SELECT node_id FROM repcoord.node WHERE name = h.other_node AND role <> 'peer'), 0) END;
BEGIN
	INSERT INTO repcoord.placement VALUES (h.tenant, home, NULL, false, h.ordered_at)
	ON CONFLICT ON CONSTRAINT placement_pkey DO UPDATE SET node_id = home, next_node_id = NULL, move = NULL, ordered_at = h.ordered_at;
	DELETE FROM repcoord.tenant_leftover WHERE (node_id, tenant) = (home, h.tenant);

	-- It may have been handed over next, and that order must stay the later.
	PERFORM repcoord.write_order(worker, jsonb_build_object('kind', 'tenants', 'tenants', ARRAY[h.tenant], 'state', 'serving', 'at', h.ordered_at + interval '1 us')::text)
	WHERE h.state = 'leaving';
	UPDATE repcoord.placement SET ordered_at = h.ordered_at + interval '1 us' WHERE tenant = h.tenant AND h.state = 'leaving';
	INSERT INTO repcoord.tenant_leftover SELECT old, h.tenant WHERE old NOT IN (0, home) ON CONFLICT DO NOTHING;
	PERFORM repcoord.announce_tenants(ARRAY[h.tenant], home) WHERE old <> home;
END
$$;

-- This precedes any copy from that worker.  It gives no order for a leftover, which would hide a later one that another worker has.
CREATE FUNCTION repcoord.on_worker_in_doubt_in_tenants(name text) RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	worker int := (SELECT n.node_id FROM repcoord.node n WHERE n.name = name);
	held repcoord.held_tenant[];
BEGIN
	IF NOT EXISTS (SELECT FROM repcoord.colocated_tables) THEN
		RETURN;
	END IF;
	held := ARRAY(SELECT h FROM repcoord.worker w, jsonb_populate_recordset(NULL::repcoord.held_tenant,
		repcoord.remote_value(repcoord.dsn_of(w.subscription, name), format('node "%s"', name), 'SELECT repcoord.held_tenants()')::jsonb) h WHERE w.name = name);

	PERFORM repcoord.recall_order(worker, h) FROM unnest(held) h LEFT JOIN repcoord.placement p USING (tenant)
	WHERE h.state <> 'arriving' AND h.ordered_at > coalesce(p.ordered_at, '2000-01-01 00:00+00');
	INSERT INTO repcoord.tenant_leftover SELECT worker, h.tenant FROM unnest(held) h JOIN repcoord.placement p USING (tenant)
	WHERE h.state <> 'gone' AND worker NOT IN (p.node_id, coalesce(next_node_id, 0)) ON CONFLICT DO NOTHING;
END
$$;
