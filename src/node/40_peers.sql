-- Asking other nodes.  See node/peer.c.

CREATE FUNCTION repcoord.remote_value(dsn text, label text, sql text, timeout_ms int = 0,
	standby int = 0) RETURNS text
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_remote_value';

CREATE FUNCTION repcoord.remote_values(dsns text[], labels text[], statements text[], timeout_ms int)
RETURNS TABLE (value text, error text, asked_at timestamptz, answered_at timestamptz)
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_remote_values';

-- See remote/connection.c.
CREATE FUNCTION repcoord.survey(dsns text[], timeout_ms int = 2000) RETURNS void
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_survey';

-- For callers that must go on when a peer is down.
CREATE FUNCTION repcoord.try_remote(dsn text, node text, sql text, standby int = 0,
	OUT value text, OUT error text)
LANGUAGE plpgsql AS $$
BEGIN
	value := repcoord.remote_value(dsn, format('node "%s"', node), sql, 2000, standby);
EXCEPTION WHEN OTHERS THEN
	error := format('[%s] %s', SQLSTATE, regexp_replace(SQLERRM, '\s+', ' ', 'g'));
END
$$;

CREATE FUNCTION repcoord.try_replication(dsn text, label text) RETURNS void
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_try_replication';

-- Refuse a pooler that drops the request for replication.  A server that says no, to the
-- role or for want of a sender, is left to the checks that can name the remedy.
CREATE FUNCTION repcoord.require_direct(dsn text, label text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.try_replication(dsn, label);
EXCEPTION WHEN sqlclient_unable_to_establish_sqlconnection THEN
	NULL;
END
$$;

-- What can be learnt of a database that may not have the extension.  Each call that takes a DSN asks
-- this first, before any setting of ours could reach a session that a pooler shares.
CREATE FUNCTION repcoord.probe(dsn text, label text) RETURNS jsonb LANGUAGE sql AS $$
	SELECT repcoord.require_direct(dsn, label);
	SELECT repcoord.remote_value(dsn, label, $probe$
		SELECT jsonb_build_object(
			'system', system_identifier || '/' || d.oid,
			'database', d.datname,
			'installed', EXISTS (SELECT FROM pg_extension WHERE extname = 'repcoord'))
		FROM pg_control_system(), pg_database d WHERE d.datname = current_database()
	$probe$)::jsonb
$$;
