-- The rows that route_by sends to a given worker, or to nobody.

CREATE VIEW repcoord.routed_tables AS
	SELECT relid, route_by, (SELECT typcategory = 'N' FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_type t ON t.oid = atttypid
		WHERE attrelid = relid AND attname = route_by) AS by_id
	FROM repcoord.rule JOIN repcoord.fleet_table USING (relid) WHERE set_name = 'repcoord_distributed' AND kind = 'distributed' AND route_by IS NOT NULL;

-- As text, or null for none.  Of a large table, a sample will do.
CREATE FUNCTION repcoord.count_rows(tbl regclass, condition text) RETURNS text LANGUAGE sql AS $$
	SELECT CASE WHEN share < 1 THEN 'about ' || round(found / share) ELSE found::text END
	FROM (SELECT least(1, 67108864 / greatest(sum(pg_relation_size(member)), 1)) FROM repcoord.tree(tbl) member) sample (share),
		CAST(repcoord.query_as(format('SELECT count(*) FROM %s TABLESAMPLE system (%s) WHERE %s', repcoord.own_rows(tbl), 100 * share, condition),
			repcoord.reader(tbl)) AS bigint) found
	WHERE found > 0
$$;

CREATE FUNCTION repcoord.warn_of_routed_rows(worker text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	t record;
BEGIN
	FOR t IN SELECT relid, route_by, rows FROM repcoord.routed_tables, repcoord.node n,
				repcoord.count_rows(relid, format('%I = %L', route_by, CASE WHEN by_id THEN n.node_id::text ELSE n.name END)) rows
			WHERE (n.name, n.role) = (worker, 'worker') AND rows IS NOT NULL ORDER BY relid LOOP
		RAISE WARNING '% rows of table % are still routed to worker "%", and will reach nobody', t.rows, t.relid, worker
			USING HINT = format('Set their column "%s" to another worker.', t.route_by);
	END LOOP;
END
$$;

-- A null, or the hub's own name or id, keeps a row home on purpose.  The list is hashed only if the column has its type.
CREATE VIEW repcoord.misrouted_rows AS
	SELECT relid, route_by, rows FROM repcoord.routed_tables, repcoord.count_rows(relid, pg_catalog.format('%1$I::%3$s <> ALL (%2$L::%3$s[])', route_by,
		ARRAY(SELECT CASE WHEN by_id THEN node_id::text ELSE name END FROM repcoord.node WHERE role <> 'peer'), CASE WHEN by_id THEN 'bigint' ELSE 'text' END)) rows
	WHERE rows IS NOT NULL;
