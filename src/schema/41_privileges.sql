-- Following grants, row security, storage parameters and settings.  What the source has taken away since the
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
CREATE FUNCTION repcoord.follow_grants(object text, owner name, here jsonb, old jsonb, new jsonb) RETURNS text LANGUAGE sql AS $$
	SELECT repcoord.run_ddl(CASE WHEN gives THEN format('GRANT %s ON %s TO %s', privilege, object, grantee)
			|| CASE WHEN (g->'grantable')::boolean THEN ' WITH GRANT OPTION' ELSE '' END
		ELSE format('REVOKE %s ON %s FROM %s CASCADE', privilege, object, grantee) END)
	FROM (
		SELECT is_wanted <> g ? 'owner_lacks' AS gives, g, (g->>'privilege') || coalesce(' (' || quote_ident(g->>'column') || ')', '') AS privilege,
			coalesce(quote_ident(CASE WHEN g ? 'owner_lacks' THEN owner ELSE g->>'grantee' END), 'PUBLIC') AS grantee
		FROM (
			(SELECT false, repcoord.elements(here) INTERSECT SELECT false, repcoord.elements(old) EXCEPT SELECT false, repcoord.elements(new))
			UNION ALL

			-- To revoke a privilege on a table takes it from the columns too.
			SELECT true, g FROM repcoord.known_grants(new) g WHERE repcoord.missing_role(g->>'grantee') IS NULL
				AND (g NOT IN (SELECT repcoord.elements(here)) OR g ? 'column' AND old <> new)) changes (is_wanted, g)
		ORDER BY gives) ordered;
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

CREATE FUNCTION repcoord.has_setting(settings jsonb, pair jsonb) RETURNS boolean IMMUTABLE LANGUAGE sql AS $$
	SELECT EXISTS (SELECT FROM jsonb_array_elements(settings) other WHERE other->0 = pair->0)
$$;

-- Unless "insists", one that the source has had all along may have been taken away here on purpose.  "actor" is as for run_ddl().
CREATE FUNCTION repcoord.follow_settings(here jsonb, old jsonb, new jsonb, insists boolean, actor oid = 0) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	statement text;
	problem text;
BEGIN
	FOR statement IN
		SELECT pair->>1 FROM repcoord.elements(here) pair
		WHERE pair->>1 IS NOT NULL AND repcoord.has_setting(old, pair) AND NOT repcoord.has_setting(new, pair)
		UNION ALL
		SELECT pair->>0 FROM repcoord.elements(new) pair
		WHERE NOT repcoord.has_setting(here, pair) AND (insists OR old IS NOT NULL AND NOT repcoord.has_setting(old, pair))
	LOOP
		BEGIN
			PERFORM repcoord.run_ddl(statement, CASE WHEN statement ~ ' (ADD CONSTRAINT|SET EXPRESSION) ' THEN actor ELSE 0 END);
		EXCEPTION WHEN duplicate_object THEN
			NULL;
		WHEN syntax_error_or_access_rule_violation OR invalid_schema_name OR data_exception OR integrity_constraint_violation
				OR feature_not_supported OR object_not_in_prerequisite_state OR dependent_objects_still_exist THEN
			problem := coalesce(repcoord.missing_role(substring(SQLERRM FROM '^role "(.*)" does not exist')), SQLERRM);
		END;
	END LOOP;
	RETURN problem;
END
$$;

-- A table takes its steps by itself, so it leaves its parents, its heirs and its type for that long.
CREATE FUNCTION repcoord.set_apart(tbl regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	tie record;
BEGIN
	FOR tie IN SELECT member, inhparent::regclass AS parent FROM (
				SELECT inhrelid::regclass, inhparent FROM pg_inherits WHERE inhrelid = tbl OR inhparent = tbl AND (SELECT relkind FROM pg_class WHERE oid = tbl) = 'r'
				UNION ALL
				SELECT tbl, NULL FROM pg_class WHERE oid = tbl AND reloftype <> 0) ties (member, inhparent)
			WHERE EXISTS (SELECT FROM repcoord.wanted_object WHERE (class, object) = ('pg_class'::regclass, member) AND CASE WHEN inhparent IS NULL THEN made::text ~ ' NOT OF"'
				ELSE made->'parents' @> (SELECT to_jsonb(min(source_id)::bigint) FROM repcoord.followed_table WHERE relid = inhparent::regclass) END) LOOP
		PERFORM repcoord.run_ddl(format('ALTER TABLE %s %s', tie.member, coalesce('NO INHERIT ' || tie.parent, 'NOT OF')));
		UPDATE repcoord.wanted_object SET is_due = true WHERE (class, object) = ('pg_class'::regclass, tie.member);
	END LOOP;
END
$$;

-- No statement makes a column or a check one that a table has only from its parents.  pg_upgrade does it in this way too.
CREATE FUNCTION repcoord.mark_inherited(tbl regclass, new jsonb) RETURNS void LANGUAGE sql AS $$
	UPDATE pg_attribute SET attislocal = NOT attislocal
	WHERE attrelid = tbl AND attinhcount > 0 AND attislocal = new->'inherited_columns' ? attname;
	UPDATE pg_constraint SET conislocal = NOT conislocal WHERE conrelid = tbl AND coninhcount > 0
		AND conislocal = new->'inherited_checks' ? CASE contype WHEN 'n' THEN 'NOT NULL ' || (repcoord.attribute_names(tbl, conkey))[1] ELSE conname END;
$$;

-- Name a partition's inherited parts as the source does.
CREATE FUNCTION repcoord.follow_part_names(tbl regclass, old jsonb, new jsonb) RETURNS text LANGUAGE sql AS $$
	SELECT repcoord.follow_settings('[]', NULL, jsonb_agg(jsonb_build_array(format('%s TO %I', renaming, wanted)) ORDER BY wanted = usual), true)
	FROM repcoord.inherited_parts(tbl, NULL), coalesce(new->>origin, CASE WHEN old->>origin = name THEN usual END) wanted
	WHERE wanted::name <> name
$$;

CREATE FUNCTION repcoord.follow_table_access(tbl regclass, old jsonb, new jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	here jsonb := repcoord.describe_object('pg_class', tbl, NULL);
	owner name := (SELECT pg_get_userbyid(relowner) FROM pg_class WHERE oid = tbl);
	is_secured boolean := new->'row_security';
	trouble text;
BEGIN
	IF here->'row_security' <> new->'row_security' AND (is_secured OR (old->'row_security')::boolean) THEN
		PERFORM repcoord.alter_table(tbl, CASE WHEN is_secured THEN 'ENABLE' ELSE 'DISABLE' END || ' ROW LEVEL SECURITY');
	END IF;
	trouble := (SELECT min(problem) FROM unnest(ARRAY[
		CASE WHEN new ? 'part_names' OR old ? 'part_names' THEN repcoord.follow_part_names(tbl, old->'part_names', new->'part_names') END,
		repcoord.follow_policies(tbl, here->'policies', old->'policies', new->'policies'),
		'its policies are left out, so that it shows no rows: ' || (new->>'withheld'),
		repcoord.follow_grants('TABLE ' || tbl, owner, here->'grants', old->'grants', (SELECT coalesce(jsonb_agg(g), '[]') FROM repcoord.elements(new->'grants') g
			WHERE NOT g ? 'column' OR repcoord.has_column(tbl, g->>'column'))),
		(SELECT format('column "%s" has yet to come', min(g->>'column')) FROM repcoord.elements(new->'grants') g
			WHERE g ? 'column' AND NOT repcoord.has_column(tbl, g->>'column') HAVING count(*) > 0),
		repcoord.follow_options(tbl, here->'options', old->'options', new->'options'),
		(SELECT min(repcoord.follow_grants('SEQUENCE ' || key, owner, grants, coalesce(old->'sequences'->key, grants), value))
			FROM jsonb_each(new->'sequences') JOIN repcoord.owned_sequences(tbl, NULL) s ON s.oid::regclass::text = key,
				repcoord.object_grants(relacl, 's', relowner) grants)]) problem);

	-- A policy that has been made again has lost its comment.
	trouble := concat_ws('; ', trouble, repcoord.follow_settings(CASE WHEN new->'policies' = '[]' THEN here ELSE repcoord.describe_object('pg_class', tbl, NULL) END->'settings',
		old->'settings', new->'settings', true, repcoord.actor(tbl, 'CREATE')));
	PERFORM repcoord.mark_inherited(tbl, new) WHERE new ? 'parents';
	RETURN nullif(trouble, '');
END
$$;
