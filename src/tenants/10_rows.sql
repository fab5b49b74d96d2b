-- Finding tenants' rows, and the tenants of rows.

-- The name of the tenant whose key a person has typed, or null if that is no key.
CREATE FUNCTION repcoord.parse_tenant(key text) RETURNS text STRICT LANGUAGE plpgsql AS $$
BEGIN
	RETURN (SELECT repcoord.query_as(format('SELECT repcoord.tenant_name(%L::%s)', CASE WHEN type = 'uuid'::regtype THEN btrim(key) ELSE key END,
		format_type(type, -1)), repcoord.actor(relid))
		FROM repcoord.colocated_tables, repcoord.tenant_kind(relid, tenant_column) type WHERE lists_tenants);
EXCEPTION WHEN data_exception THEN
	RETURN NULL;
END
$$;

-- What follows FROM in a query for those tenants' rows.
CREATE FUNCTION repcoord.rows_of(tbl regclass, tenants text[]) RETURNS text STABLE LANGUAGE sql AS $$
	SELECT format('%s WHERE %I OPERATOR(%s.=) ANY (VALUES %s)', repcoord.own_rows(tbl), tenant_column,
		coalesce((SELECT min(oprnamespace)::regnamespace FROM pg_operator WHERE (oprname, oprleft, oprright) = ('=', type, type)
			AND oprnamespace = (SELECT typnamespace FROM pg_type WHERE oid = type)), 'pg_catalog'),
		(SELECT string_agg(format('(%L::%s)', name, format_type(type, -1)), ', ') FROM unnest(tenants) name))
	FROM repcoord.colocated_tables, repcoord.tenant_kind(tbl, tenant_column) type WHERE relid = tbl
$$;

-- The tenants that a table's column names.
CREATE FUNCTION repcoord.tenants_in(tbl regclass, column_name text) RETURNS SETOF text LANGUAGE sql AS $$
	SELECT unnest(repcoord.query_as(format('SELECT array_agg(repcoord.tenant_name(key)) FROM (SELECT DISTINCT %I FROM %s) keys (key) WHERE num_nulls(key) = 0',
		column_name, repcoord.own_rows(tbl)), repcoord.actor(tbl))::text[])
$$;

CREATE FUNCTION repcoord.on_tenant_rows_sought_in_tenants(tenant text) RETURNS boolean LANGUAGE sql AS $$
	SELECT EXISTS (SELECT FROM repcoord.colocated_tables
		WHERE repcoord.query_as(format('SELECT EXISTS (SELECT FROM %s)', repcoord.rows_of(relid, ARRAY[tenant])), repcoord.reader(relid))::boolean)
$$;

-- The tenants' table, or a partition of it, is about to be truncated.
CREATE FUNCTION repcoord.on_tenants_truncating_in_tenants(leaf oid, key_column text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	UPDATE repcoord.placement SET is_live = false WHERE is_live AND tenant IN (SELECT repcoord.tenants_in(leaf, key_column));
END
$$;
