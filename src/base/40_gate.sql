-- The calls that are open to repcoord_admin, and need our tables.
--
-- Such a call is written as NAME_body, and the gate of base/gate.c takes its name.  A body
-- runs as a superuser, and cannot qualify its arguments by its name.  It must pass what its
-- caller names to a check such as require_relation(), and leave SQL that holds a user's text
-- or reaches a user's code to run_ddl() or query_as().

-- For the scripts alone.  A gate that an update finds keeps its privileges.
CREATE FUNCTION repcoord.make_gate(name text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	body regproc := format('repcoord.%I', name || '_body');
	is_new boolean := to_regproc(format('repcoord.%I', name)) IS NULL;
BEGIN
	EXECUTE format('CREATE OR REPLACE FUNCTION repcoord.%I(%s) RETURNS %s LANGUAGE c AS %L, ''repcoord_gate''',
		name, pg_get_function_arguments(body), pg_get_function_result(body), 'MODULE_PATHNAME');
	IF is_new THEN
		EXECUTE format('REVOKE ALL ON FUNCTION repcoord.%1$I FROM PUBLIC; '
			'GRANT EXECUTE ON FUNCTION repcoord.%1$I TO repcoord_admin', name);
	END IF;
END
$$ SET search_path = pg_catalog, pg_temp;
