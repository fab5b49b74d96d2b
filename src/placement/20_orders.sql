-- A hub's orders about tenants.  They travel in a worker's stream, so each takes effect at its place among the rows.
--
--   (none) --> arriving --> due --> serving <--> leaving
--     ^           |                    |            |
--     |           +--------------------+------------+--> left --> purging --> gone
--     +-----------------------------------------------------------------------+
--
-- Only "serving" lets the worker write.  A new tenant starts there.  One is "due" while a table's copy may
-- still bring its rows.  Orders about a tenant have rising times, and a worker passes over one that is
-- no later than the last, so it may be given them twice or by another way.

CREATE FUNCTION repcoord.write_order(node_id int, body text) RETURNS void
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_write_order';

CREATE FUNCTION repcoord.fleet_node(node_id int) RETURNS text STABLE LANGUAGE sql AS $$
	SELECT name FROM repcoord.node n WHERE n.node_id = $1 AND role <> 'peer'
$$;

-- "state" is one of the above, or 'new'.  "other" is the id of the node that serves them, or is about to.
CREATE FUNCTION repcoord.give_order(node_id int, tenants text[], state text, other int = NULL, after timestamptz = NULL) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
	at timestamptz;
BEGIN
	IF node_id = 0 OR tenants = '{}' THEN
		RETURN;
	END IF;
	SELECT greatest(clock_timestamp(), after, max(ordered_at) + interval '1 us') INTO at
	FROM (SELECT ordered_at FROM repcoord.placement WHERE tenant = ANY (tenants) ORDER BY tenant FOR UPDATE) ordered;
	UPDATE repcoord.placement SET ordered_at = at WHERE tenant = ANY (tenants);
	PERFORM repcoord.write_order(node_id, jsonb_build_object('kind', 'tenants', 'tenants', tenants, 'state', state, 'other_node', repcoord.fleet_node(other),
		'at', at)::text);
END
$$;

-- A worker that has served a tenant all along needs no copy.  "since" stays at the start of 2000 unless rows have had to come.
CREATE FUNCTION repcoord.hold_tenant(tenant text, state text, at timestamptz, other_node text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO repcoord.held_tenant AS h
	VALUES (tenant, CASE state WHEN 'new' THEN 'serving' WHEN 'serving' THEN 'due' ELSE state END,
		CASE state WHEN 'new' THEN '2000-01-01 00:00+00' ELSE clock_timestamp() END, at, other_node)
	ON CONFLICT ON CONSTRAINT held_tenant_pkey DO UPDATE SET ordered_at = at, other_node = coalesce(excluded.other_node, h.other_node),
		state = CASE WHEN excluded.state = 'due' AND h.state IN ('serving', 'leaving') THEN 'serving' ELSE excluded.state END,
		since = CASE WHEN excluded.state = 'arriving' AND h.state <> 'arriving' THEN excluded.since ELSE h.since END
	WHERE h.ordered_at < at AND (excluded.state <> 'leaving' OR h.state IN ('serving', 'leaving'));
END
$$;

CREATE FUNCTION repcoord.take_order(body jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.hold_tenant(tenant, body->>'state', (body->>'at')::timestamptz, body->>'other_node') FROM jsonb_array_elements_text(body->'tenants') tenant;
	PERFORM repcoord.serve_due_tenants() WHERE body->>'state' = 'serving';
END
$$;

-- A worker serves the tenants that are made on it, unless its hub says otherwise.
CREATE FUNCTION repcoord.hold_new_tenant(tenant text) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.hold_tenant(tenant, 'new', '2000-01-01 00:00+00', NULL)
$$;
