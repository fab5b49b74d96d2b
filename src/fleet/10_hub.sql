-- What makes a node a hub, and has it bring its workers up to date.

-- Have every worker brought up to date after the commit.
CREATE FUNCTION repcoord.fleet_changed() RETURNS void LANGUAGE sql AS $$
	UPDATE repcoord.node SET fleet_version = fleet_version + 1 WHERE is_local AND role = 'hub'
$$;

-- A node becomes a hub with its first fleet call.
CREATE FUNCTION repcoord.begin_as_hub() RETURNS repcoord.local_node LANGUAGE plpgsql AS $$
DECLARE
	node repcoord.local_node := repcoord.begin_configuring();
BEGIN
	PERFORM repcoord.require_fleet(), repcoord.require_not_worker();
	IF node.role = 'peer' THEN
		UPDATE repcoord.node SET role = 'hub', node_id = 0 WHERE is_local;
		PERFORM repcoord.make_set('repcoord_distributed');
	END IF;
	RETURN node;
END
$$;
