-- Taking up a node's work on a promoted or restored server.

-- A dump has given every object another OID, and the guard has been off since.
CREATE FUNCTION repcoord.rebind_locally() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	tables repcoord.fleet_table[] := ARRAY(SELECT f FROM repcoord.fleet_table f);
BEGIN
	UPDATE repcoord.node SET edition = gen_random_uuid() WHERE is_local;
	UPDATE repcoord.rule SET since = '0/0';
	UPDATE repcoord.managed_sequence SET hub_seq = seq WHERE next_id IS NOT NULL;
	PERFORM repcoord.ensure_identity(relid) FROM repcoord.rule GROUP BY relid;

	IF (SELECT role FROM repcoord.local_node) = 'hub' THEN
		DELETE FROM repcoord.fleet_table;
		INSERT INTO repcoord.fleet_table SELECT relid, relid, kind, node_column, operations FROM unnest(tables);
		PERFORM repcoord.record_fleet_step(f, '{}', '0/0') FROM repcoord.fleet_table f WHERE kind <> 'distributed';
		DELETE FROM repcoord.fleet_step s WHERE serial < (SELECT max(serial) FROM repcoord.fleet_step WHERE relid = s.relid);
	END IF;
	PERFORM repcoord.rekey_entries(relid) FROM repcoord.tracked_table WHERE repcoord.entry_key(relid) = key_columns;
	PERFORM repcoord.track_released_tables();
END
$$;

CREATE FUNCTION repcoord.take_over() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	was text := repcoord.standing();
	from_dump boolean := NOT EXISTS (SELECT FROM repcoord.incarnation);
BEGIN
	PERFORM repcoord.forget_relation(relid) FROM (
		SELECT relid FROM repcoord.rule UNION SELECT relid FROM repcoord.fleet_table
		UNION SELECT relid FROM repcoord.conflict_policy UNION SELECT relid FROM repcoord.tracked_table
		UNION SELECT seq FROM repcoord.managed_sequence) known
	WHERE repcoord.qualified(relid) IS NULL;

	PERFORM repcoord.recover_ledger();
	PERFORM repcoord.lock_sequence(seq) FROM repcoord.managed_sequence ORDER BY seq;
	PERFORM repcoord.seal_node();
	UPDATE repcoord.incarnation SET restored_at = clock_timestamp() WHERE from_dump;
	PERFORM repcoord.rebind_locally() WHERE was = 'restored';
	PERFORM repcoord.renew_ranges(), repcoord.fleet_changed(), repcoord.raise_event('node_taken_over');
END
$$;

-- The coordinator's attempt, which gives way before a deadlock could cost a user's call.
-- Returns null if it has worked, or else why not.
CREATE FUNCTION repcoord.take_over_if_reached() RETURNS text LANGUAGE plpgsql SET lock_timeout = '500ms' AS $$
DECLARE
	problem text := (SELECT (repcoord.misdirection(c.dsn)).problem
		FROM repcoord.local_node l LEFT JOIN repcoord.connection c ON c.id = l.uuid);
BEGIN
	IF problem IS NULL THEN
		PERFORM repcoord.lock_configuration();
		PERFORM repcoord.take_over() WHERE repcoord.standing() = 'unconfirmed';
	END IF;
	RETURN problem;
END
$$;

-- A copy of a node that is in no fleet can run beside its original, as a node of its own.
CREATE FUNCTION repcoord.part_from_original() RETURNS void LANGUAGE sql AS $$
	DELETE FROM repcoord.connection
	WHERE id IN (SELECT id FROM repcoord.cleanup UNION ALL SELECT uuid FROM repcoord.local_node);
	DELETE FROM repcoord.cleanup;
	UPDATE repcoord.node SET uuid = gen_random_uuid() WHERE is_local;
	UPDATE repcoord.subscription SET slot_name = repcoord.slot_name(gen_random_uuid());
$$;

CREATE FUNCTION repcoord.rejoin_body() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	node repcoord.local_node;
	own_dsn text;
	reach record;
	problem text;
BEGIN
	SELECT * INTO node FROM repcoord.local_node;
	PERFORM repcoord.require_node() WHERE NOT FOUND;
	PERFORM repcoord.refuse_for_standing() WHERE node.standing IN ('standby', 'frozen', 'upgrading');
	PERFORM repcoord.check_settings(), repcoord.lock_configuration(), repcoord.require_everything();
	SELECT * INTO node FROM repcoord.local_node;

	PERFORM repcoord.dsn_of(id, source) FROM repcoord.subscription ORDER BY source;
	PERFORM repcoord.dsn_of(node.uuid, node.name) WHERE node.role <> 'peer';
	SELECT dsn INTO own_dsn FROM repcoord.connection WHERE id = node.uuid;
	SELECT * INTO reach FROM repcoord.misdirection(own_dsn);

	IF node.standing <> 'sound' THEN
		IF reach.reaches_original AND node.role <> 'peer' THEN
			RAISE object_in_use USING MESSAGE = format('node "%s" is still running where its DSN leads', node.name),
				DETAIL = 'A fleet can have only one of the two.',
				HINT = 'To replace the original, stop it, and call repcoord.set_dsn() with the DSN of this database. '
					'To keep both, call repcoord.drop_node() here.';
		ELSIF reach.problem IS NOT NULL THEN
			RAISE WARNING 'other nodes may not reach this one: %', reach.problem USING HINT = 'Call repcoord.set_dsn().';
		END IF;

		-- With no DSN of its own, it cannot tell whether the original still uses the slots.
		PERFORM repcoord.part_from_original() WHERE reach.reaches_original;
		UPDATE repcoord.subscription SET slot_name = repcoord.slot_name(gen_random_uuid()) WHERE own_dsn IS NULL;
		PERFORM repcoord.take_over();
	END IF;

	PERFORM repcoord.allow_rejoin(NULL), repcoord.fleet_changed();
	UPDATE repcoord.worker SET rejoin_version = (SELECT fleet_version FROM repcoord.local_node);
	IF node.role = 'worker' THEN
		problem := repcoord.tell_hub(CASE WHEN reach.problem IS NULL THEN own_dsn END, true);
	END IF;
	IF problem IS NOT NULL THEN
		RAISE WARNING 'the hub has not been told: %', problem USING HINT = 'Call repcoord.rejoin() on the hub too.';
	END IF;
	PERFORM repcoord.raise_event('node_rejoined');
END
$$;
SELECT repcoord.make_gate('rejoin');
COMMENT ON ROUTINE repcoord.rejoin IS 'take up work after a restore, or after a stream has lost its place';
