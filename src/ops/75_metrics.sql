-- metrics() and topology().

CREATE TYPE repcoord.sample AS (name text, kind text, help text, labels jsonb, value float8);

CREATE FUNCTION repcoord.stream_samples(r repcoord.stream_row) RETURNS SETOF repcoord.sample LANGUAGE sql AS $$
	SELECT 'repcoord_stream_' || name, 'gauge', help,
		jsonb_build_object('subscription', r.subscription, 'source', r.source, 'target', r.target) || more, value
	FROM (
		SELECT name, help, '{}'::jsonb, value::float8 FROM (VALUES
			('lag_seconds', 'How long the oldest commit that is still to be applied has waited.', extract(epoch FROM r.lag)),
			('lag_bytes', 'WAL of the source past the applied position.', r.lag_bytes),
			('retained_wal_bytes', 'WAL that the slot keeps on the source.', r.retained_wal),
			('parked_changes', 'Changes that wait for resolve_conflict().', r.parked),
			('failover_ready', 'Whether the slot would survive a failover of the source.', r.failover_ready::int)) v (name, help, value)
		UNION ALL
		SELECT 'state', 'Whether the stream is in this state.', jsonb_build_object('state', state), (state = r.state)::int
		FROM unnest('{starting,copying,streaming,paused,retrying,stopped}'::text[]) state) samples (name, help, more, value)
$$;

CREATE FUNCTION repcoord.samples() RETURNS SETOF repcoord.sample LANGUAGE sql AS $$
	WITH found AS MATERIALIZED (SELECT * FROM repcoord.problems())
	SELECT 'repcoord_node_active', 'gauge', 'Whether this database works as its node.',
		jsonb_build_object('node', name, 'role', role), is_active::int::float8 FROM repcoord.local_node
	UNION ALL
	SELECT s.* FROM found, unnest(streams) r, repcoord.stream_samples(r) s
	UNION ALL
	SELECT 'repcoord_outbox_bytes', 'gauge', 'What the hub''s outbox keeps for a worker.', jsonb_build_object('node', name), bytes
	FROM repcoord.outbox_shares JOIN repcoord.node USING (node_id) WHERE role = 'worker'
	UNION ALL
	SELECT 'repcoord_health_problems', 'gauge', 'Rows of health().',
		jsonb_build_object('severity', severity, 'check', check_name), count(DISTINCT p)
	FROM found, unnest(problems) p GROUP BY severity, check_name
	UNION ALL
	SELECT 'repcoord_conflicts_total', 'counter', 'Conflicts met on this node.',
		jsonb_build_object('subscription', subscription, 'table', coalesce(table_name, ''), 'kind', kind), sum(count)
	FROM repcoord.conflict_stats() GROUP BY subscription, table_name, kind
	UNION ALL
	SELECT 'repcoord_tables', 'gauge', 'Subscribed tables in this state.',
		jsonb_build_object('subscription', subscription, 'state', state), count(*)
	FROM repcoord.tables GROUP BY subscription, state
	UNION ALL
	SELECT 'repcoord_ids_remaining', 'gauge', 'Ids that this node can issue without its hub.',
		jsonb_build_object('sequence', repcoord.qualified(seq)), repcoord.ids_left(seq)::float8 + spare_ids
	FROM repcoord.managed_sequence, repcoord.local_node WHERE is_active
	UNION ALL
	SELECT 'repcoord_tenants', 'gauge', 'Tenants that this node serves, by their state.', jsonb_build_object('node', node, 'state', state), tenants
	FROM repcoord.tenants_by_node
	UNION ALL
	SELECT s.* FROM repcoord.raise_event('metrics_wanted') r, jsonb_populate_record(NULL::repcoord.sample, r) s
$$;

-- A standby has none, as its streams are its primary's to answer for.
CREATE FUNCTION repcoord.metrics() RETURNS text SECURITY DEFINER LANGUAGE sql AS $$
	SELECT coalesce(string_agg(family, '' ORDER BY name), '') FROM (
		SELECT name, format(E'# HELP %1$s %2$s\n# TYPE %1$s %3$s\n', name, min(help), min(kind))
			|| string_agg(format(E'%s%s %s\n', name, text, value), '' ORDER BY text)
		FROM repcoord.samples(), LATERAL (
			SELECT '{' || string_agg(format('%s="%s"', key,
				replace(replace(replace(l.value, '\', '\\'), '"', '\"'), E'\n', '\n')), ',' ORDER BY key) || '}'
			FROM jsonb_each_text(labels) l) formatted (text)
		WHERE value IS NOT NULL AND NOT pg_is_in_recovery() GROUP BY name) families (name, family)
$$;
COMMENT ON ROUTINE repcoord.metrics IS 'figures in the Prometheus text format';

-- Mermaid reads "#" and a number as a character.
CREATE FUNCTION repcoord.mermaid_text(plain text) RETURNS text IMMUTABLE LANGUAGE sql AS $$
	SELECT '"' || string_agg(CASE WHEN c ~ '["#<>&|`]' THEN format('#%s;', ascii(c)) ELSE c END, '' ORDER BY n) || '"'
	FROM string_to_table(plain, NULL) WITH ORDINALITY chars (c, n)
$$;

CREATE FUNCTION repcoord.topology() RETURNS text SECURITY DEFINER LANGUAGE sql AS $$
	WITH shown AS (SELECT name, role, 'n' || row_number() OVER (ORDER BY NOT is_local, name) AS id FROM repcoord.node)
	SELECT concat(E'graph LR\n',
		(SELECT string_agg(format(E'    %s[%s]\n', id, repcoord.mermaid_text(format('%s (%s)', name, role))), '' ORDER BY length(id), id)
		 FROM shown),
		(SELECT string_agg(format(E'    %s %s|%s| %s\n', source.id, CASE s.state WHEN 'streaming' THEN '-->' ELSE '-.->' END,
			repcoord.mermaid_text(concat_ws(', ', nullif(s.state, 'streaming'),
				'lag ' || round(extract(epoch FROM s.lag), 1) || ' s') || CASE WHEN s.lag IS NULL AND s.state = 'streaming' THEN 'lag unknown' ELSE '' END), target.id), '' ORDER BY s.subscription)
		 FROM repcoord.status s JOIN shown source ON source.name = s.source JOIN shown target ON target.name = s.target))
$$;
COMMENT ON ROUTINE repcoord.topology IS 'the nodes and streams as a Mermaid graph';
