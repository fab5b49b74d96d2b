-- Making a node, and recording the others that it knows.

CREATE FUNCTION repcoord.create_node_body(name text, dsn text, check_dsn boolean = true) RETURNS void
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
		PERFORM repcoord.raise_event('dsn_changed', name);
	END IF;
	PERFORM repcoord.set_connection(node.uuid, dsn);
END
$$;
SELECT repcoord.make_gate('create_node');
COMMENT ON ROUTINE repcoord.create_node IS 'make this database a node';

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

CREATE VIEW repcoord.nodes AS SELECT name, node_id, role FROM repcoord.node;
COMMENT ON VIEW repcoord.nodes IS 'this node, and those that it knows';

-- What a node column holds in a node's rows: its id, or its name.
CREATE FUNCTION repcoord.node_value(tbl regclass, node_column text, node text) RETURNS text
STRICT STABLE LANGUAGE plpgsql AS $$
DECLARE
	type regtype := (SELECT (repcoord.wire_type(atttypid, -1))[1]::oid FROM pg_attribute
					 WHERE attrelid = tbl AND attname = node_column);
BEGIN
	IF type IN ('int2', 'int4', 'int8') THEN
		RETURN (SELECT node_id FROM repcoord.node n WHERE name = node_value.node);
	ELSIF type IN ('text', 'varchar', 'bpchar', 'name') THEN
		RETURN node;
	END IF;
	RAISE datatype_mismatch USING
		MESSAGE = format('column "%s" of table %s cannot hold a node', node_column, tbl),
		HINT = 'Use an integer column of node ids, or a text column of node names.';
END
$$;
