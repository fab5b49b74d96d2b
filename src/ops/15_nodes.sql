-- The calls that concern every feature of a node.

-- A database that was made from a template has the names of its original's slots.
CREATE VIEW repcoord.held_by_mirrors AS
	SELECT slot_name::text FROM pg_catalog.pg_replication_slots
	WHERE database = pg_catalog.current_database()
		AND pg_catalog.to_jsonb(slot_name) IN (SELECT repcoord.raise_event('slots_wanted'));

CREATE FUNCTION repcoord.set_dsn_body(node text, dsn text, check_dsn boolean = true) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	local repcoord.local_node;
	n repcoord.node;
	problem text;
BEGIN
	PERFORM repcoord.check_dsn(dsn), repcoord.require('dsn', dsn), repcoord.require('node', node),
		repcoord.require('check_dsn', check_dsn);
	SELECT * INTO local FROM repcoord.local_node;
	PERFORM repcoord.require_node() WHERE NOT FOUND OR local.standing = 'standby';
	PERFORM repcoord.lock_configuration();

	SELECT * INTO n FROM repcoord.node x WHERE x.name IN ($1, btrim($1)) ORDER BY x.name <> $1;
	IF NOT FOUND THEN
		RAISE undefined_object USING MESSAGE = format('node "%s" is not known here', node),
			HINT = format('The nodes are: %s.', (SELECT string_agg(name, ', ' ORDER BY name) FROM repcoord.node));
	END IF;
	PERFORM repcoord.check_new_dsn(n, dsn) WHERE check_dsn;
	PERFORM repcoord.store_dsn(n, dsn);

	-- A worker that waits for rejoin() takes nothing else from its hub, and a dump has left it no DSN.
	IF local.role = 'hub' AND local.is_active AND n.role = 'worker' THEN
		PERFORM repcoord.try_remote(dsn, n.name, repcoord.unlogged(format(
			'SELECT repcoord.learn_dsns(%L, %L, %L)', n.uuid, dsn, repcoord.dsn_of(local.uuid, local.name))));
	ELSIF local.role = 'worker' AND n.is_local THEN
		problem := repcoord.tell_hub(dsn, false);
	END IF;
	IF problem IS NOT NULL THEN
		RAISE WARNING 'the hub has not been told: %', problem USING HINT = 'Call repcoord.set_dsn() on the hub too.';
	END IF;
END
$$;
SELECT repcoord.make_gate('set_dsn');
COMMENT ON ROUTINE repcoord.set_dsn IS 'change how a node is reached';

CREATE FUNCTION repcoord.reassign_owned_body(old_role regrole, new_role regrole) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.require('old_role', old_role), repcoord.require('new_role', new_role), repcoord.lock_configuration();
	IF repcoord.owner_problem(new_role) IS NOT NULL THEN
		RAISE invalid_parameter_value USING
			MESSAGE = format('role %s is neither a superuser nor a member of repcoord_admin', new_role),
			HINT = 'Grant repcoord_admin to it first.';
	END IF;

	UPDATE repcoord.subscription SET owner = new_role, resumes = resumes + 1 WHERE owner = old_role;
	UPDATE repcoord.connection SET owner = new_role WHERE owner = old_role;
	PERFORM repcoord.raise_event('role_reassigned', old_role::oid::text, new_role::oid::text);
	PERFORM repcoord.confine(dsn) FROM repcoord.connection WHERE owner = new_role AND NOT repcoord.is_superuser(owner);
	PERFORM repcoord.check_source_owners();
END
$$;
SELECT repcoord.make_gate('reassign_owned');
COMMENT ON ROUTINE repcoord.reassign_owned IS 'give one role''s subscriptions, mirrors and DSNs to another';

CREATE FUNCTION repcoord.drop_node_body() RETURNS void LANGUAGE plpgsql AS $$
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

	PERFORM repcoord.take_last_rows(name) FROM repcoord.worker WHERE NOT is_copy;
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
	DELETE FROM repcoord.refusal;
	DELETE FROM repcoord.replication_set;
	DELETE FROM repcoord.published_schema;
	DELETE FROM repcoord.vacated_name;
	DELETE FROM repcoord.fleet_step;
	DELETE FROM repcoord.own_rule;
	PERFORM repcoord.release_sequences(), repcoord.forget_tenants();
	DELETE FROM repcoord.handover;
	DELETE FROM repcoord.node;
	PERFORM repcoord.retrack(relid) FROM repcoord.tracked_table;
	PERFORM repcoord.forget_peers(relid) FROM repcoord.table_peer;
END
$$;
SELECT repcoord.make_gate('drop_node');
COMMENT ON ROUTINE repcoord.drop_node IS 'end this node''s subscriptions, rules and fleet';
