-- Reading a DSN, and keeping it out of the logs.

CREATE FUNCTION repcoord.check_dsn(dsn text, confined boolean = false) RETURNS void
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_check_dsn';

CREATE FUNCTION repcoord.host_count(dsn text) RETURNS int
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_host_count';

-- For statements that hold a DSN, which the peer would log with an error.  A lesser role cannot
-- prevent that, so the function that it calls starts with check_dsn().
CREATE FUNCTION repcoord.unlogged(statements text) RETURNS text IMMUTABLE LANGUAGE sql AS $$
	SELECT $quiet$SELECT set_config('log_min_error_statement', 'panic', false)
		WHERE current_setting('is_superuser')::boolean; $quiet$ || statements
$$;
