-- Declaring how conflicts are resolved.

CREATE FUNCTION repcoord.conflict_kinds() RETURNS text[] IMMUTABLE LANGUAGE sql AS $$
	SELECT '{insert_exists,update_origin_differs,update_exists,update_missing,
		delete_origin_differs,delete_missing,multiple_unique_conflicts,apply_error}'::text[]
$$;

-- The guard runs this after DDL too.
CREATE FUNCTION repcoord.check_policies(tbl regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	counter text := (SELECT min(p.subject) FROM repcoord.conflict_policy p
		WHERE p.relid = tbl AND p.policy = 'counter' AND NOT EXISTS (
			SELECT FROM pg_attribute a
			WHERE a.attrelid = tbl AND a.attname = p.subject AND a.attnotnull AND a.attgenerated = ''
				AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = tbl AND contype = 'n' AND conkey[1] = a.attnum AND NOT convalidated)
				AND (repcoord.wire_type(a.atttypid, -1))[1]::oid::regtype IN ('int2', 'int4', 'int8', 'numeric')
				AND a.attname <> ALL (coalesce(repcoord.published_key(tbl, NULL), '{}'))));
BEGIN
	IF counter IS NOT NULL THEN
		RAISE invalid_table_definition USING
			MESSAGE = format('counter column "%s" of table %s must be a NOT NULL integer or numeric '
				'column outside the key', counter, tbl),
			DETAIL = 'An increment of a null is lost, and sums of floats depend on their order.',
			HINT = 'Use such a column, or call repcoord.set_counter_column() with enable => false.';
	ELSIF repcoord.published_key(tbl, NULL) IS NULL AND (repcoord.is_versioned(tbl)
			OR EXISTS (SELECT FROM repcoord.conflict_policy WHERE relid = tbl AND policy = 'counter')) THEN
		RAISE invalid_table_definition USING
			MESSAGE = format('table %s needs a key to have several writers', tbl),
			HINT = 'Give it a primary key.';
	END IF;
END
$$;

-- Make these a table's policies.  Returns whether that changed anything.
CREATE FUNCTION repcoord.replace_policies(tbl regclass, wanted repcoord.conflict_policy[])
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
	IF ARRAY(SELECT p FROM repcoord.conflict_policy p WHERE relid = tbl ORDER BY p)
			= ARRAY(SELECT p FROM unnest(wanted) p ORDER BY p) THEN
		RETURN false;
	END IF;

	-- Each writer, apply workers among them, is then wholly before the change or wholly after.
	EXECUTE format('LOCK TABLE %s IN SHARE ROW EXCLUSIVE MODE', tbl);
	DELETE FROM repcoord.conflict_policy WHERE relid = tbl;
	INSERT INTO repcoord.conflict_policy SELECT * FROM unnest(wanted);
	PERFORM repcoord.check_policies(tbl);

	PERFORM repcoord.retrack(tbl);
	PERFORM repcoord.ensure_identity(tbl);
	RETURN true;
END
$$;

-- Replace the table's policies for some kinds, or its counters among some columns.
CREATE FUNCTION repcoord.amend_policies(tbl regclass, subjects text[], counters boolean,
	new_policy text, new_resolver text = NULL)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF repcoord.replace_policies(tbl, ARRAY(
			SELECT p FROM repcoord.conflict_policy p
			WHERE relid = tbl AND NOT (subject = ANY (subjects) AND (policy = 'counter') = counters)
			UNION ALL
			SELECT ROW(tbl, s, new_policy, new_resolver)::repcoord.conflict_policy
			FROM unnest(subjects) s WHERE new_policy IS NOT NULL)) THEN
		PERFORM repcoord.raise_event('policies_changed', tbl::oid::text);
	END IF;
END
$$;

CREATE FUNCTION repcoord.begin_policy_change(tbl regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	node repcoord.local_node := repcoord.begin_configuring();
	parent regclass;
BEGIN
	PERFORM repcoord.check_table(tbl, 'set a conflict policy on');
	PERFORM repcoord.require_fleet() FROM repcoord.fleet_table WHERE relid = tbl;
	SELECT l.relid INTO parent FROM repcoord.lineage(tbl) l
	WHERE l.relid <> tbl AND l.relid IN (SELECT target FROM repcoord.subscribed_table UNION ALL
		SELECT relid FROM repcoord.fleet_table UNION ALL SELECT relid FROM repcoord.rule);

	IF parent IS NOT NULL THEN
		RAISE wrong_object_type USING
			MESSAGE = format('table %s is replicated as a partition of %s', tbl, parent),
			HINT = format('Make this call for %s.', parent);
	ELSIF node.role = 'worker' AND EXISTS (SELECT FROM repcoord.fleet_table WHERE relid = tbl) THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = format('table %s takes its conflict policies from the hub', tbl),
			HINT = 'Make this call on the hub.';
	END IF;
END
$$;

CREATE FUNCTION repcoord.resolver_name(resolver regproc) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	name text := (SELECT format('%s.%I', pronamespace::regnamespace, proname) FROM pg_proc
		WHERE oid = resolver AND prokind = 'f' AND prorettype = 'jsonb'::regtype AND NOT proretset
			AND oidvectortypes(proargtypes) = 'text, jsonb, jsonb');
BEGIN
	IF name IS NULL THEN
		RAISE invalid_function_definition USING
			MESSAGE = format('function %s cannot be a resolver', resolver::regprocedure),
			HINT = 'A resolver takes (kind text, local_row jsonb, remote_row jsonb) and returns jsonb.';
	END IF;
	RETURN name;
END
$$;

CREATE FUNCTION repcoord.set_conflict_policy_body(tbl regclass, policy text, kind text = NULL,
	resolver regproc = NULL)
RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	policies CONSTANT text[] :=
		'{apply_remote,keep_local,last_update_wins,first_update_wins,park,error,custom,default}';
	kinds text[] := repcoord.conflict_kinds();
	was_colocated boolean := tbl IN (SELECT relid FROM repcoord.colocated_tables);
BEGIN
	PERFORM repcoord.require('policy', policy), repcoord.begin_policy_change(tbl);
	policy := lower(btrim(policy));
	kind := lower(btrim(kind));

	IF policy <> ALL (policies) THEN
		RAISE invalid_parameter_value USING MESSAGE = format('unknown conflict policy "%s"', policy),
			HINT = format('Choose from %s.', array_to_string(policies, ', '));
	ELSIF kind <> ALL (kinds) THEN
		RAISE invalid_parameter_value USING MESSAGE = format('unknown conflict kind "%s"', kind),
			HINT = format('Choose from %s.', array_to_string(kinds, ', '));
	ELSIF (policy = 'custom') <> (resolver IS NOT NULL) THEN
		RAISE invalid_parameter_value USING
			MESSAGE = 'the policy "custom" and a resolver go together',
			HINT = 'Give both, or neither.';
	ELSIF policy NOT IN ('park', 'error', 'default') AND (kind = 'apply_error' AND policy <> 'keep_local'
			OR kind IN ('update_exists', 'multiple_unique_conflicts') AND policy NOT IN ('keep_local', 'apply_remote')) THEN
		RAISE invalid_parameter_value USING
			MESSAGE = format('policy "%s" cannot settle a conflict of kind %s', policy, kind),
			HINT = 'Choose park, error or keep_local.';
	END IF;

	IF policy = 'default' THEN
		policy := (SELECT 'last_update_wins' FROM repcoord.fleet_table f WHERE relid = tbl AND f.kind = 'shared');
	END IF;
	PERFORM repcoord.amend_policies(tbl, CASE WHEN kind IS NULL THEN kinds ELSE ARRAY[kind] END, false,
		policy, CASE WHEN resolver IS NOT NULL THEN repcoord.resolver_name(resolver) END);

	IF was_colocated AND NOT repcoord.is_versioned(tbl) THEN
		RAISE invalid_parameter_value USING MESSAGE = format('colocated table %s needs a policy that compares times', tbl),
			HINT = 'Name the kind of conflict that this policy is for, and leave the others as they are.';
	END IF;

	-- Rows that a constraint refuses are dropped only where that kind is named.
	IF kind IS NULL AND policy = 'keep_local' THEN
		PERFORM repcoord.amend_policies(tbl, '{apply_error}', false, NULL);
	END IF;
END
$$;
SELECT repcoord.make_gate('set_conflict_policy');
COMMENT ON ROUTINE repcoord.set_conflict_policy IS 'choose how a table''s conflicts are decided';

CREATE FUNCTION repcoord.set_counter_column_body(tbl regclass, column_name name, enable boolean = true)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.require('column_name', column_name), repcoord.require('enable', enable),
		repcoord.begin_policy_change(tbl);
	PERFORM repcoord.amend_policies(tbl, ARRAY[repcoord.column_name(tbl, column_name)], true,
		CASE WHEN enable THEN 'counter' END);
END
$$;
SELECT repcoord.make_gate('set_counter_column');
COMMENT ON ROUTINE repcoord.set_counter_column IS 'let concurrent increments of a column add up';

CREATE VIEW repcoord.conflict_policies AS
	SELECT repcoord.qualified(relid) AS table_name, CASE WHEN policy <> 'counter' THEN subject END AS kind,
		policy, resolver, CASE WHEN policy = 'counter' THEN subject END AS column_name
	FROM repcoord.conflict_policy;
COMMENT ON VIEW repcoord.conflict_policies IS 'the policies that have been set';
