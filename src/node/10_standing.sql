-- Whether this database may work as its node.  See node/standing.c.

CREATE FUNCTION repcoord.standing() RETURNS text
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_standing';

CREATE FUNCTION repcoord.require_library() RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_require_library';

CREATE FUNCTION repcoord.seal() RETURNS uuid
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_seal';

CREATE FUNCTION repcoord.sealed_at() RETURNS pg_lsn
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_sealed_at';

-- What tells this database from a copy of it that has the same node.
CREATE FUNCTION repcoord.this_system() RETURNS text STABLE LANGUAGE sql AS $$
	SELECT system_identifier || '/' || d.oid
	FROM pg_control_system(), pg_database d WHERE d.datname = current_database()
$$;

CREATE VIEW repcoord.local_node AS
	SELECT name, uuid, node_id, role, fleet_version, edition, standing,
		standing IN ('sound', 'frozen') AS is_active
	FROM repcoord.node, repcoord.standing() standing WHERE is_local;

-- Why the node does not work as one, and the remedy.  Null if it does.
CREATE FUNCTION repcoord.hindrance(OUT problem text, OUT fix text) LANGUAGE sql AS $$
	SELECT format(problem, name), fix FROM repcoord.local_node JOIN (VALUES
		('standby', 'this server is a standby of node "%s"', 'Connect to the primary.'),
		('frozen', 'node "%s" is being prepared for an upgrade',
			'Call repcoord.prepare_upgrade() again, or repcoord.finish_upgrade() to give up.'),
		('upgrading', 'node "%s" is prepared for an upgrade', 'Call repcoord.finish_upgrade().'),
		('mismatched', 'the extension on node "%s" does not match the loaded library',
			'Restart the server if repcoord was installed since its start, and run ALTER EXTENSION repcoord UPDATE.'),
		('unconfirmed', 'this server is a promoted or restored copy of node "%s", whose DSN does not lead here yet',
			'If it is to replace the original, call repcoord.set_dsn() and repcoord.rejoin(). '
			'Otherwise call repcoord.drop_node().'),
		('restored', 'this database is a restored copy of node "%s"',
			'If it is to replace the original, call repcoord.set_dsn() and repcoord.rejoin(). '
			'Otherwise call repcoord.drop_node().')) cases (standing, problem, fix) USING (standing)
$$;

-- Declare this database, on this server, to be the node.
CREATE FUNCTION repcoord.seal_node() RETURNS void LANGUAGE sql AS $$
	WITH old AS (DELETE FROM repcoord.incarnation RETURNING restored_at)
	INSERT INTO repcoord.incarnation SELECT repcoord.this_system(), repcoord.seal(), NULL, max(restored_at) FROM old;
	UPDATE repcoord.node SET system = repcoord.this_system() WHERE is_local AND system <> repcoord.this_system();
$$;

CREATE FUNCTION repcoord.lock_configuration() RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.require_library();
	LOCK TABLE repcoord.configuration_lock IN EXCLUSIVE MODE;
$$;

CREATE FUNCTION repcoord.refuse_for_standing() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	hindrance record := repcoord.hindrance();
BEGIN
	RAISE object_not_in_prerequisite_state USING MESSAGE = hindrance.problem, HINT = hindrance.fix;
END
$$;

CREATE FUNCTION repcoord.require_node() RETURNS repcoord.local_node LANGUAGE plpgsql AS $$
DECLARE
	node repcoord.local_node;
BEGIN
	SELECT * INTO node FROM repcoord.local_node;
	IF NOT FOUND THEN
		PERFORM repcoord.check_settings();
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = 'this database is not a repcoord node',
			HINT = 'Call repcoord.create_node() first.';
	ELSIF NOT node.is_active THEN
		PERFORM repcoord.refuse_for_standing();
	END IF;
	RETURN node;
END
$$;

-- How every configuring call starts.
CREATE FUNCTION repcoord.begin_configuring() RETURNS repcoord.local_node LANGUAGE sql AS $$
	SELECT repcoord.refuse_for_standing() FROM repcoord.local_node WHERE standing = 'standby';
	SELECT repcoord.lock_configuration();
	SELECT repcoord.refuse_for_standing() FROM repcoord.local_node WHERE standing = 'frozen';
	SELECT repcoord.require_node();
$$;
