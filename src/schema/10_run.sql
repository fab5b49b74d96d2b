-- Running statements that hold a user's or a peer's text.

-- An actor of 0 is the principal.  See schema/trust.c.
CREATE FUNCTION repcoord.run_ddl(statement text, actor oid = 0) RETURNS void
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_run_ddl';

CREATE FUNCTION repcoord.query_as(query text, actor oid) RETURNS text
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_query_as';

CREATE FUNCTION repcoord.in_step() RETURNS boolean
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_in_step';

-- For parts that may need a function, role or feature that this server lacks.  A stream
-- has nobody to tell, so there it is an error.
CREATE FUNCTION repcoord.try_ddl(statement text, part text, actor oid = 0) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.run_ddl(statement, actor);
	RETURN true;
EXCEPTION WHEN syntax_error_or_access_rule_violation OR invalid_schema_name
		OR feature_not_supported THEN
	IF repcoord.in_step() THEN
		RAISE;
	END IF;
	RAISE NOTICE 'left out %: %', part, SQLERRM;
	RETURN false;
END
$$;

CREATE FUNCTION repcoord.alter_table(tbl regclass, command text, privilege text = 'USAGE') RETURNS void
LANGUAGE sql AS $$
	SELECT repcoord.run_ddl(format('ALTER TABLE %s %s', tbl, command), repcoord.actor(tbl, privilege))
$$;
