-- Following grants, row security and storage parameters.  What the source has taken away since the
-- last definition goes, and what it has comes.  The rest is this node's own, and stays.
--
-- Each function returns what it had to leave out and why, or null.  That never leaves more open.

CREATE FUNCTION repcoord.missing_role(role text) RETURNS text STABLE LANGUAGE sql AS $$
	SELECT format('role "%1$s" does not exist here. Run CREATE ROLE %1$I.', role) WHERE to_regrole(quote_ident(role)) IS NULL AND role IS NOT NULL
$$;

-- MAINTAIN is a privilege only from 17 on.
CREATE FUNCTION repcoord.known_grants(grants jsonb) RETURNS SETOF jsonb STABLE LANGUAGE sql AS $$
	SELECT g FROM repcoord.elements(grants) g WHERE g->>'privilege' <> 'MAINTAIN' OR current_setting('server_version_num')::int >= 170000
$$;

-- "object" is as in GRANT, and "here" has its grants.  A grant that rests on a revoked one goes with it.
CREATE FUNCTION repcoord.follow_grants(object text, here jsonb, old jsonb, new jsonb) RETURNS text LANGUAGE sql AS $$
	SELECT repcoord.run_ddl(CASE WHEN is_wanted THEN format('GRANT %s ON %s TO %s', privilege, object, grantee)
			|| CASE WHEN (g->'grantable')::boolean THEN ' WITH GRANT OPTION' ELSE '' END
		ELSE format('REVOKE %s ON %s FROM %s CASCADE', privilege, object, grantee) END)
	FROM (
		SELECT is_wanted, g, (g->>'privilege') || coalesce(' (' || quote_ident(g->>'column') || ')', '') AS privilege,
			coalesce(quote_ident(g->>'grantee'), 'PUBLIC') AS grantee
		FROM (
			(SELECT false, repcoord.elements(here) INTERSECT SELECT false, repcoord.elements(old) EXCEPT SELECT false, repcoord.elements(new))
			UNION ALL

			-- To revoke a privilege on a table takes it from the columns too.
			SELECT true, g FROM repcoord.known_grants(new) g WHERE repcoord.missing_role(g->>'grantee') IS NULL
				AND (g NOT IN (SELECT repcoord.elements(here)) OR g ? 'column' AND old <> new)) changes (is_wanted, g)
		ORDER BY is_wanted) ordered;
	SELECT min(repcoord.missing_role(g->>'grantee')) FROM repcoord.elements(new) g;
$$;

-- Drop a table's policies that have those definitions' names.
CREATE FUNCTION repcoord.drop_policies(tbl regclass, policies jsonb) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.run_ddl(format('DROP POLICY %I ON %s', polname, tbl)) FROM pg_policy
	WHERE polrelid = tbl AND policies @> jsonb_build_array(jsonb_build_object('name', polname))
$$;

-- If one policy cannot come, none does.
CREATE FUNCTION repcoord.follow_policies(tbl regclass, here jsonb, old jsonb, new jsonb) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	IF here @> new AND NOT EXISTS (SELECT FROM repcoord.elements(old) p WHERE here @> jsonb_build_array(p) AND NOT new @> jsonb_build_array(p)) THEN
		RETURN NULL;
	END IF;

	-- One that was here first gives way to the source's of its name, unless that would open the table.
	PERFORM repcoord.drop_policies(tbl, jsonb_agg(p)) FROM repcoord.elements(here) p
	WHERE EXISTS (SELECT FROM repcoord.elements(coalesce(old, '[]') || new) theirs
		WHERE theirs->'name' = p->'name' AND (theirs->'restrictive')::boolean >= (p->'restrictive')::boolean);
	BEGIN
		PERFORM repcoord.run_ddl(format('CREATE POLICY %I ON %s %s', p->>'name', tbl, p->>'body')) FROM repcoord.elements(new) p;
		RETURN NULL;
	EXCEPTION WHEN syntax_error_or_access_rule_violation OR invalid_schema_name OR data_exception THEN
		RETURN 'its policies are left out, so that it shows no rows: ' || coalesce(repcoord.missing_role(substring(SQLERRM FROM '^role "(.*)"')), SQLERRM);
	END;
END
$$;

-- A server may not know a newer one's parameter.
CREATE FUNCTION repcoord.follow_options(tbl regclass, here jsonb, old jsonb, new jsonb) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.alter_table(tbl, format('RESET (%I)', key)) FROM jsonb_object_keys(old) key WHERE here ? key AND NOT new ? key;
	PERFORM repcoord.alter_table(tbl, format('SET (%I = %L)', key, value)) FROM jsonb_each_text(new), pg_class
	WHERE here->>key IS DISTINCT FROM value AND oid = tbl AND relkind = 'r';
	RETURN NULL;
EXCEPTION WHEN invalid_parameter_value THEN
	RETURN SQLERRM;
END
$$;

CREATE FUNCTION repcoord.follow_table_access(tbl regclass, old jsonb, new jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	here jsonb := repcoord.describe_object('pg_class', tbl, NULL);
	is_secured boolean := new->'row_security';
BEGIN
	IF here->'row_security' <> new->'row_security' AND (is_secured OR (old->'row_security')::boolean) THEN
		PERFORM repcoord.alter_table(tbl, CASE WHEN is_secured THEN 'ENABLE' ELSE 'DISABLE' END || ' ROW LEVEL SECURITY');
	END IF;
	RETURN (SELECT min(problem) FROM unnest(ARRAY[
		repcoord.follow_policies(tbl, here->'policies', old->'policies', new->'policies'),
		repcoord.follow_grants('TABLE ' || tbl, here->'grants', old->'grants', (SELECT coalesce(jsonb_agg(g), '[]') FROM repcoord.elements(new->'grants') g
			WHERE NOT g ? 'column' OR repcoord.has_column(tbl, g->>'column'))),
		(SELECT format('column "%s" has yet to come', min(g->>'column')) FROM repcoord.elements(new->'grants') g
			WHERE g ? 'column' AND NOT repcoord.has_column(tbl, g->>'column') HAVING count(*) > 0),
		repcoord.follow_options(tbl, here->'options', old->'options', new->'options'),
		CASE WHEN is_secured AND (new->'forced')::boolean AND NOT (here->'forced')::boolean
			THEN 'FORCE ROW LEVEL SECURITY would hold the stream, so the table''s owner sees all of its rows here' END]) problem);
END
$$;
