-- Every table's rule, whether it is the fleet's or a set's.

CREATE FUNCTION repcoord.rule_columns(tbl regclass, set_name text) RETURNS text[] STABLE SECURITY DEFINER LANGUAGE sql AS $$
	SELECT repcoord.published_columns(tbl, CASE WHEN set_name IS NOT NULL THEN ARRAY[set_name] END)
$$;

CREATE VIEW repcoord.rules AS
	SELECT CASE f.kind WHEN 'collected' THEN 'repcoord_collected' ELSE 'repcoord_distributed' END AS set_name,
		repcoord.qualified(relid) AS table_name,
		CASE f.kind WHEN 'distributed' THEN 'distribute' WHEN 'collected' THEN 'collect'
			ELSE CASE WHEN f.operations @> '{by_tenant}' THEN 'colocate' ELSE 'share' END END AS direction,
		coalesce(f.node_column, c.tenant_column, r.route_by) AS route_by, r.row_filter, repcoord.rule_columns(relid, r.set_name) AS columns,
		CASE f.kind WHEN 'collected' THEN f.operations ELSE '{delete,insert,truncate,update}' END AS operations
	FROM repcoord.fleet_table f LEFT JOIN repcoord.colocated_tables c USING (relid)
	LEFT JOIN (SELECT * FROM repcoord.rule WHERE set_name = 'repcoord_distributed') r USING (relid)
	UNION ALL
	SELECT set_name, repcoord.qualified(relid), 'publish', route_by, row_filter, repcoord.rule_columns(relid, set_name), operations
	FROM repcoord.rule WHERE set_name NOT IN ('repcoord_distributed', 'repcoord_collected');
COMMENT ON VIEW repcoord.rules IS 'which tables are replicated, how, and with which rows and columns';
