-- Making and dropping a node, and finding out about others.

-- What can be learnt of a database that may not have the extension.
CREATE FUNCTION repcoord.probe(dsn text, label text) RETURNS jsonb LANGUAGE sql AS $$
	SELECT repcoord.remote_value(dsn, label, $probe$
		SELECT jsonb_build_object(
			'system', system_identifier || '/' || d.oid,
			'database', d.datname,
			'installed', EXISTS (SELECT FROM pg_extension WHERE extname = 'repcoord'))
		FROM pg_control_system(), pg_database d WHERE d.datname = current_database()
	$probe$)::jsonb
$$;

-- For statements that hold a DSN, which the peer would log with an error.  A lesser role cannot
-- prevent that, so the function that it calls starts with check_dsn().
CREATE FUNCTION repcoord.unlogged(statements text) RETURNS text IMMUTABLE LANGUAGE sql AS $$
	SELECT $quiet$SELECT set_config('log_min_error_statement', 'panic', false)
		WHERE current_setting('is_superuser')::boolean; $quiet$ || statements
$$;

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

-- Subscribers call this when they subscribe.
CREATE FUNCTION repcoord.identify_node() RETURNS TABLE (name text, uuid uuid, system text)
SECURITY DEFINER LANGUAGE sql AS $$
	SELECT repcoord.require_peer();
	SELECT repcoord.check_settings();
	SELECT name, uuid, repcoord.this_system() FROM repcoord.node WHERE is_local;
$$;

CREATE FUNCTION repcoord.create_node(name text, dsn text, check_dsn boolean = true) RETURNS void
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	node repcoord.local_node;
	reached jsonb;
BEGIN
	PERFORM repcoord.check_dsn(dsn), repcoord.require('dsn', dsn),
		repcoord.check_name('node', name), repcoord.check_settings(),
		repcoord.lock_configuration();

	IF EXISTS (SELECT FROM repcoord.local_node) THEN
		node := repcoord.require_node();
		PERFORM repcoord.require_fleet();
		IF node.name <> name THEN
			RAISE duplicate_object USING
				MESSAGE = format('this database is already node "%s"', node.name),
				HINT = 'Call repcoord.drop_node() first to give it another name.';
		END IF;
	END IF;

	IF check_dsn THEN
		reached := repcoord.probe(dsn, format('node "%s"', name));
		IF reached->>'system' <> repcoord.this_system() THEN
			RAISE invalid_parameter_value USING
				MESSAGE = format('the DSN of node "%s" reaches another database than this one', name),
				DETAIL = format('It reaches a database named "%s".', reached->>'database'),
				HINT = 'Give the DSN by which other nodes reach this database. '
					'If it works only from there, pass check_dsn => false.';
		END IF;
	END IF;

	IF node.uuid IS NULL THEN
		node.uuid := gen_random_uuid();
		PERFORM repcoord.seal_node();
		INSERT INTO repcoord.node (name, uuid, node_id, role, is_local, system)
		VALUES (name, node.uuid, 0, 'peer', true, repcoord.this_system());
	ELSIF NOT EXISTS (SELECT FROM repcoord.connection c WHERE c.id = node.uuid AND c.dsn = dsn) THEN
		PERFORM repcoord.fleet_changed();
	END IF;
	PERFORM repcoord.set_connection(node.uuid, dsn);
END
$$;

-- Record another node under its own name.
CREATE FUNCTION repcoord.remember_node(name text, uuid uuid, system text, role text, node_id int)
RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
	IF EXISTS (SELECT FROM repcoord.node n WHERE n.name = name AND n.uuid <> uuid) THEN
		RAISE duplicate_object USING
			MESSAGE = format('another node is already known here as "%s"', name),
			HINT = 'Give each node a name of its own.';
	ELSIF EXISTS (SELECT FROM repcoord.node n
				  WHERE n.uuid = uuid AND (n.name, n.system) <> (name, system)) THEN
		RAISE duplicate_object USING
			MESSAGE = format('node "%s" is a copy of a node that is already known here', name),
			HINT = 'Call repcoord.drop_node() on the copy, and make it a node of its own.';
	END IF;

	INSERT INTO repcoord.node AS n (name, uuid, system, role, node_id)
	VALUES (name, uuid, system, role, node_id)
	ON CONFLICT ON CONSTRAINT node_pkey DO UPDATE SET role = role, node_id = node_id
	WHERE role <> 'peer' AND (n.role, n.node_id) IS DISTINCT FROM (role, node_id);
END
$$;

-- The slots that subscribers hold here.  Those of other consumers are their own.
CREATE VIEW repcoord.subscriber_slots AS
	SELECT slot_name::text FROM pg_catalog.pg_replication_slots
	WHERE database = pg_catalog.current_database() AND slot_name ~ '^repcoord_[0-9a-f]{32}$';

CREATE FUNCTION repcoord.drop_node() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	node repcoord.local_node;
	is_copy boolean;
BEGIN
	SELECT * INTO node FROM repcoord.local_node;
	IF NOT FOUND THEN
		RETURN;
	END IF;
	PERFORM repcoord.require_everything();
	is_copy := node.standing IN ('unconfirmed', 'restored');
	PERFORM repcoord.refuse_for_standing() WHERE NOT is_copy AND node.standing <> 'sound';

	PERFORM repcoord.drain_worker(name) FROM repcoord.worker WHERE NOT is_copy;
	PERFORM repcoord.lock_configuration();
	PERFORM repcoord.lock_sequence(seq) FROM repcoord.managed_sequence WHERE is_copy AND repcoord.qualified(seq) IS NOT NULL;
	PERFORM repcoord.seal_node();
	PERFORM repcoord.release_fleet_table(relid) FROM repcoord.fleet_table;
	PERFORM repcoord.end_subscription(id) FROM repcoord.subscription;

	-- All that a copy's records name belongs to the original.
	IF is_copy THEN
		DELETE FROM repcoord.cleanup;
	ELSE
		INSERT INTO repcoord.cleanup (id, local_slot)
		SELECT gen_random_uuid(), slot_name FROM repcoord.subscriber_slots
		WHERE NOT EXISTS (SELECT FROM repcoord.cleanup WHERE local_slot = slot_name);
	END IF;

	DELETE FROM repcoord.connection WHERE id NOT IN (SELECT id FROM repcoord.cleanup);
	DELETE FROM repcoord.rule;
	PERFORM repcoord.replace_policies(relid, '{}') FROM repcoord.conflict_policy GROUP BY relid;
	DELETE FROM repcoord.row_version;
	DELETE FROM repcoord.replication_set;
	DELETE FROM repcoord.published_schema;
	DELETE FROM repcoord.fleet_step;
	PERFORM repcoord.release_sequences();
	DELETE FROM repcoord.handover;
	DELETE FROM repcoord.node;
END
$$;
