-- Where a hub puts tenants.  See placement/route.c.

CREATE FUNCTION repcoord.announce(payload text) RETURNS void
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_announce';

CREATE FUNCTION repcoord.announce_tenants(tenants text[], node_id int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.announce(jsonb_build_object('tenant', tenant, 'worker', worker)::text) FROM unnest(tenants) tenant, repcoord.fleet_node(node_id) worker;
END
$$;

-- A tenant that is on its way counts for where it is going.
CREATE VIEW repcoord.tenant_counts AS
	SELECT id AS node_id, pg_catalog.sum(n)::bigint AS tenants FROM (
		SELECT node_id, count(*) FROM repcoord.placement WHERE is_live GROUP BY node_id
		UNION ALL
		SELECT id, n FROM (SELECT node_id, (SELECT target FROM repcoord.tenant_move WHERE id = move) FROM repcoord.placement WHERE move IS NOT NULL AND is_live) p,
			LATERAL (VALUES (node_id, -1), (target, 1)) shift (id, n)) counts (id, n)
	GROUP BY id;

-- Returns the id of the working worker with fewest tenants and, if they are more than "many", the survey to give next time.
CREATE FUNCTION repcoord.choose_node(survey jsonb, many int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	counts jsonb := coalesce(survey->'counts', (SELECT jsonb_object_agg(node_id, tenants) FROM repcoord.tenant_counts), '{}');
	failing jsonb := coalesce(survey->'failing', (SELECT jsonb_agg(name) FROM repcoord.raise_event('failing_workers_wanted') name), '[]');
	chosen int;
BEGIN
	SELECT n.node_id INTO chosen FROM repcoord.worker w JOIN repcoord.node n USING (name) WHERE NOT w.is_drained
	ORDER BY failing ? name, coalesce((counts->n.node_id::text)::bigint, 0), n.node_id LIMIT 1 FOR KEY SHARE OF w;
	chosen := coalesce(chosen, 0);
	RETURN concat(chosen, (SELECT jsonb_build_object('failing', failing, 'counts', counts || jsonb_build_object(chosen, coalesce((counts->chosen::text)::bigint, 0) + 1))
		FROM jsonb_each_text(counts) HAVING sum(value::bigint) > many));
END
$$;

-- Have a worker stop serving tenants that live elsewhere, and remove their rows in time.
CREATE FUNCTION repcoord.dismiss_tenants(node_id int, tenants text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	home record;
BEGIN
	FOR home IN WITH noted AS (
				INSERT INTO repcoord.tenant_leftover SELECT $1, tenant FROM repcoord.placement p
				WHERE tenant = ANY ($2) AND $1 NOT IN (0, p.node_id, coalesce(next_node_id, 0)) ON CONFLICT DO NOTHING RETURNING tenant)
			SELECT p.node_id, array_agg(tenant) AS tenants FROM noted JOIN repcoord.placement p USING (tenant) GROUP BY p.node_id LOOP
		PERFORM repcoord.give_order(node_id, home.tenants, 'left', home.node_id);
	END LOOP;
END
$$;

-- A tenant that has been deleted with all of its rows may be made again elsewhere.
CREATE FUNCTION repcoord.place_tenant(name text, node int, is_live boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	old repcoord.placement;
BEGIN
	INSERT INTO repcoord.placement VALUES (name, node, NULL, is_live, clock_timestamp()) ON CONFLICT DO NOTHING;
	IF NOT FOUND THEN
		SELECT * INTO old FROM repcoord.placement p WHERE tenant = name AND NOT p.is_live AND move IS NULL FOR UPDATE;
		IF NOT FOUND OR NOT is_live OR EXISTS (SELECT FROM repcoord.tenant_leftover WHERE (node_id, tenant) = (node, name))
				OR old.node_id <> node AND 'true' IN (SELECT repcoord.raise_event('tenant_rows_sought', name)) THEN
			RETURN;
		END IF;
		UPDATE repcoord.placement SET node_id = node, is_live = true WHERE tenant = name;
		PERFORM repcoord.dismiss_tenants(old.node_id, ARRAY[name]);
	END IF;
	PERFORM repcoord.give_order(node, ARRAY[name], 'new');
	PERFORM repcoord.announce_tenants(ARRAY[name], node) WHERE is_live;
END
$$;

CREATE FUNCTION repcoord.forget_tenants() RETURNS void LANGUAGE sql AS $$
	DELETE FROM repcoord.placement;
	DELETE FROM repcoord.tenant_leftover;
	DELETE FROM repcoord.tenant_move;
	DELETE FROM repcoord.held_tenant;
	DELETE FROM repcoord.tenant_listing;
$$;
