-- Tenants' names, and who is writing them.

CREATE FUNCTION repcoord.tenant_name(key anyelement) RETURNS text
	STRICT STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_tenant_name';

CREATE FUNCTION repcoord.is_served_by(tenant text, node_id int) RETURNS boolean
	STRICT STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_is_served_by';

CREATE VIEW repcoord.colocated_tables AS
	SELECT relid, tenant_column, lists_tenants, places_tenants FROM repcoord.tracked_table WHERE tenant_column IS NOT NULL;

CREATE FUNCTION repcoord.base_type(type oid) RETURNS regtype STABLE LANGUAGE plpgsql AS $$
BEGIN
	RETURN (SELECT CASE typtype WHEN 'd' THEN repcoord.base_type(typbasetype) ELSE type::regtype END FROM pg_type WHERE oid = type);
END
$$;

-- Columns of one kind give equal keys the same name.
CREATE FUNCTION repcoord.tenant_kind(tbl regclass, column_name text) RETURNS regtype STABLE LANGUAGE sql AS $$
	SELECT CASE WHEN type IN ('int2', 'int4') THEN 'int8' WHEN type = 'varchar'::regtype THEN 'text' ELSE type END
	FROM pg_attribute, repcoord.base_type(atttypid) type WHERE attrelid = tbl AND attname = column_name AND NOT attisdropped
$$;

-- The transactions here that began before a time, and may be writing those tenants.  See placement/writers.c.
CREATE FUNCTION repcoord.open_writers(tenants text[], before timestamptz) RETURNS TABLE (tenant text, writer text) LANGUAGE sql AS $$
	SELECT pg_stat_clear_snapshot();
	WITH locks AS MATERIALIZED (
		SELECT objid::bigint, objsubid, pid FROM pg_locks
		WHERE classid = 'repcoord.placement'::regclass AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))
	SELECT name, coalesce('the transaction of process ' || pid, 'a prepared transaction')
	FROM locks, unnest(tenants) name, hashtextextended(name COLLATE "C", 0) hash
	WHERE (objsubid = 0 OR (objid, objsubid) = (hash & 4294967295, 1 + (hash >> 32 & 16383)))
		AND (pid IS NULL OR (SELECT xact_start FROM pg_stat_get_activity(pid)) < before IS NOT FALSE);
$$;
