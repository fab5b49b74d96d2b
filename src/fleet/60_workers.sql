-- Adding and removing workers.

-- Returns the id of the worker if it is there already.
CREATE FUNCTION repcoord.check_new_worker(name text, node_id int, system text) RETURNS int
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	other repcoord.node;
BEGIN
	IF system = repcoord.this_system() THEN
		RAISE invalid_parameter_value USING MESSAGE = 'a hub cannot be its own worker',
			DETAIL = 'The DSN reaches the hub itself.', HINT = 'Give the DSN of the worker''s database.';
	ELSIF node_id < 1 THEN
		RAISE invalid_parameter_value USING MESSAGE = format('invalid node_id %s', node_id),
			HINT = 'Workers'' ids count from 1.';
	END IF;

	FOR other IN SELECT * FROM repcoord.node n
			WHERE n.role <> 'peer' AND (n.name = name OR n.node_id = node_id OR n.system = system) LOOP
		IF (other.name, other.system, other.node_id) = (name, system, coalesce(node_id, other.node_id)) THEN
			RETURN other.node_id;
		END IF;
		RAISE duplicate_object USING
			MESSAGE = format('node "%s" already has that %s', other.name, CASE
				WHEN other.name = name AND other.system = system THEN 'database, with node_id ' || other.node_id
				WHEN other.name = name THEN 'name' WHEN other.system = system THEN 'database'
				ELSE 'node_id ' || node_id END),
			HINT = 'Each worker needs a name, a node_id and a database of its own.';
	END LOOP;
	RETURN NULL;
END
$$;

CREATE FUNCTION repcoord.add_worker_body(name text, dsn text, node_id int = NULL) RETURNS int
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	hub repcoord.local_node;
	reached jsonb;
	known int;
	uuid uuid := gen_random_uuid();
	s repcoord.subscription;
	used_ids jsonb;
BEGIN
	PERFORM repcoord.check_dsn(dsn), repcoord.require('dsn', dsn), repcoord.check_name('node', name);
	hub := repcoord.begin_as_hub();
	PERFORM repcoord.check_settings();

	reached := repcoord.probe(dsn, format('node "%s"', name));
	known := repcoord.check_new_worker(name, node_id, reached->>'system');
	IF known IS NOT NULL THEN
		PERFORM repcoord.set_connection(w.subscription, dsn) FROM repcoord.worker w WHERE w.name = name;
		RETURN known;
	END IF;

	PERFORM repcoord.check_worker_role(name, dsn, 0);

	-- This transaction may have just drained that database, and the trial would wait for its locks.
	PERFORM repcoord.release_remote(reached->>'system');

	-- A database that is a node already keeps its identity.
	IF (reached->'installed')::boolean THEN
		uuid := coalesce(repcoord.remote_value(dsn, format('node "%s"', name),
			$ask$SELECT d->>'uuid' FROM repcoord.describe_source(NULL) d WHERE d->>'standing' IN ('sound', 'frozen')$ask$)::uuid, uuid);
	END IF;

	-- An id is not given twice unasked, as the hub keeps a removed worker's rows.
	UPDATE repcoord.node SET last_worker_id = greatest(last_worker_id, coalesce(node_id, last_worker_id + 1))
	WHERE is_local RETURNING coalesce(node_id, last_worker_id) INTO node_id;

	PERFORM repcoord.remember_node(name, uuid, reached->>'system', 'worker', node_id);
	s := repcoord.new_subscription(gen_random_uuid(), name || '_to_' || hub.name, name, '{repcoord_collected}', true);
	s.create_tables := false;
	s.ddl := false;
	PERFORM repcoord.start_subscription(s, dsn);
	INSERT INTO repcoord.worker VALUES (name, s.id, gen_random_uuid());
	PERFORM repcoord.require_room();

	used_ids := repcoord.send_fleet_document(name, false, '10s', tables => repcoord.trial_tables(name, dsn));
	PERFORM repcoord.grant_first_ids(m, n, (SELECT max((u->>'highest')::bigint) FROM repcoord.elements(used_ids->m.seq::oid::text) u))
	FROM repcoord.managed_sequence m, repcoord.node n WHERE n.name = name ORDER BY m.seq;
	PERFORM repcoord.skip_taken_ids(m, name, taken) FROM repcoord.managed_sequence m, jsonb_path_query(used_ids->m.seq::oid::text, '$[*].taken[*] ? (@ != null)') taken;
	RETURN node_id;
END
$$;
SELECT repcoord.make_gate('add_worker');
COMMENT ON ROUTINE repcoord.add_worker IS 'set up a database as a worker of this hub';

-- Wait until the hub has all that the worker has committed.
CREATE FUNCTION repcoord.await_worker(name text, subscription uuid, patience interval) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	problem text := repcoord.catch_up(subscription, patience);
BEGIN
	problem := coalesce(problem, (
		SELECT format('%s of its changes are parked', n) FROM repcoord.parked_count(subscription) n WHERE n > 0));
	IF problem IS NOT NULL THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = format('cannot drain worker "%s": %s', name, problem),
			HINT = 'Mend that, or call remove_worker() with drain => false to give up the rows '
				'that have not arrived.';
	END IF;
END
$$;

-- Take all that the worker writes before this transaction ends.  See fleet/55_draining.sql.
CREATE FUNCTION repcoord.take_last_rows(name text) RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	s repcoord.connection;
BEGIN
	SELECT c.* INTO s FROM repcoord.worker w JOIN repcoord.connection c ON c.id = w.subscription
	WHERE w.name = name AND w.pushed_version > 0;
	IF NOT FOUND THEN
		RETURN;
	END IF;

	-- Pending set-up could not finish behind our own lock, nor be seen to under a fixed snapshot.
	IF (current_setting('transaction_isolation') IN ('repeatable read', 'serializable')
			OR EXISTS (SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND mode = 'ExclusiveLock'
					   AND relation = 'repcoord.configuration_lock'::regclass))
		AND (EXISTS (SELECT FROM repcoord.subscription_detail WHERE id = s.id AND worker_outdated)
			OR EXISTS (SELECT FROM repcoord.subscribed_table
					   WHERE subscription = s.id AND published AND state <> 'ready')) THEN
		RAISE active_sql_transaction USING
			MESSAGE = format('cannot drain worker "%s" in this transaction, as its set-up is pending', name),
			HINT = 'Make this call in a READ COMMITTED transaction of its own.';
	END IF;

	-- The worker's writes wait only for what is left after the backlog.
	PERFORM repcoord.await_worker(name, s.id, NULL);
	PERFORM repcoord.hold_remote(n.system, s.dsn, format('node "%s"', name),
		'SELECT repcoord.hold_writes()', 'SELECT repcoord.cancel_held_writes()')
	FROM repcoord.node n WHERE n.name = name;
	PERFORM repcoord.await_worker(name, s.id, '1 min');
END
$$;

CREATE FUNCTION repcoord.remove_worker_body(name text, drain boolean = true) RETURNS void
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
	PERFORM repcoord.require('name', name), repcoord.require('drain', drain), repcoord.require_node(), repcoord.require_fleet();
	PERFORM repcoord.raise_event('worker_leaving', name, 'false');

	-- The stream may need the configuration lock on its way, so we take that afterwards.
	PERFORM repcoord.take_last_rows(name) WHERE drain;
	PERFORM repcoord.begin_as_hub(), repcoord.raise_event('worker_leaving', name, 'true'), repcoord.warn_of_routed_rows(name);
	PERFORM repcoord.end_subscription(w.subscription) FROM repcoord.worker w WHERE w.name = name;
	IF NOT FOUND THEN
		RAISE NOTICE 'worker "%" does not exist', name;
	END IF;
	UPDATE repcoord.id_range SET state = 'spent'
	WHERE node = name AND state <> 'allocated' AND name NOT IN (SELECT l.name FROM repcoord.local_node l);
END
$$;
SELECT repcoord.make_gate('remove_worker');
COMMENT ON ROUTINE repcoord.remove_worker IS 'take a worker out of the fleet, and keep its rows';
