-- The hub's side of adding, updating and removing workers.
--
-- All that a worker needs travels in one document, which join_fleet() puts into effect.
-- add_worker() tries that in a transaction that it rolls back, so that mistakes show at
-- the call and leave nothing.  The real thing follows the commit, from the apply worker
-- of that node, and again whenever the fleet changes.

-- On a worker, a table that the hub splits by node is a plain one.  A foreign key from the
-- hub's rows to the worker's own stays behind, as it would fail the worker's deletes.
CREATE FUNCTION repcoord.fleet_definition(t repcoord.fleet_table) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT definition - CASE WHEN repcoord.is_split_by(t.relid, t.node_column) THEN 'tree' ELSE '' END
		|| jsonb_build_object('constraints', (
			SELECT jsonb_agg(c) FROM repcoord.elements(definition->'constraints') c
			WHERE t.kind = 'collected' OR NOT EXISTS (SELECT FROM repcoord.fleet_table
				WHERE relid = (c->>'references')::oid AND kind = 'collected')))
	FROM repcoord.table_definition(t.relid, '{repcoord_distributed}') definition
$$;

-- For a trial, it may describe just one of the fleet's tables.
CREATE FUNCTION repcoord.fleet_document(worker text, tbl regclass = NULL) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_build_object(
		'hub', (SELECT jsonb_build_object('name', name, 'uuid', uuid, 'system', system, 'edition', edition, 'dsn', dsn)
				FROM repcoord.node JOIN repcoord.connection ON id = uuid WHERE is_local),
		'node', jsonb_build_object('name', n.name, 'uuid', n.uuid, 'node_id', n.node_id, 'dsn', c.dsn),
		'subscription', w.worker_subscription,
		'hub_slot', repcoord.slot_name(w.subscription),
		'rejoin', w.rejoin_version > w.pushed_version,
		'members', (SELECT jsonb_agg(worker_subscription) FROM repcoord.worker),
		'table_ids', (SELECT jsonb_agg(hub_relid::bigint) FROM repcoord.fleet_table),
		'tables', (SELECT coalesce(jsonb_agg(repcoord.table_entry(f.relid, '{repcoord_distributed}')
			|| jsonb_build_object('kind', f.kind, 'node_column', f.node_column, 'operations', f.operations,
				'first_serial', repcoord.first_serial(f.relid),
				'policies', (SELECT jsonb_agg(to_jsonb(p) - 'relid') FROM repcoord.conflict_policy p WHERE p.relid = f.relid))
			ORDER BY f.hub_relid), '[]') FROM repcoord.fleet_table f WHERE f.relid = coalesce(tbl, f.relid)),
		'definitions', (SELECT coalesce(jsonb_object_agg(f.hub_relid::text, repcoord.fleet_definition(f)), '{}')
						FROM repcoord.fleet_table f WHERE f.relid = coalesce(tbl, f.relid)),
		'sequences', repcoord.sequence_documents(worker, tbl))
	FROM repcoord.worker w
	JOIN repcoord.node n USING (name)
	JOIN repcoord.connection c ON c.id = w.subscription
	WHERE w.name = worker
$$;

-- A worker that refused the document outright would log it, DSNs and all.
CREATE FUNCTION repcoord.check_worker_role(worker text, dsn text, timeout_ms int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	lack jsonb := repcoord.remote_value(dsn, format('node "%s"', worker), $ask$
		SELECT CASE WHEN NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'repcoord')
				THEN jsonb_build_array(rolname, 'cannot create the extension', 'CREATE EXTENSION repcoord')
			WHEN NOT pg_has_role('repcoord_admin', 'USAGE')
				THEN jsonb_build_array(rolname, 'is not a member of repcoord_admin', format('GRANT repcoord_admin TO %I', rolname))
			WHEN NOT rolreplication
				THEN jsonb_build_array(rolname, 'may not replicate', format('ALTER ROLE %I REPLICATION', rolname)) END
		FROM pg_roles WHERE rolname = current_user AND NOT rolsuper
	$ask$, timeout_ms);
BEGIN
	IF lack IS NOT NULL THEN
		RAISE insufficient_privilege USING
			MESSAGE = format('on node "%s", role "%s" %s', worker, lack->>0, lack->>1),
			HINT = format('Have a superuser run %s in that database.', lack->>2);
	END IF;
END
$$;

-- A worker's tables may be in use, and nobody should queue behind us there for long.
CREATE FUNCTION repcoord.send_fleet_document(worker text, for_real boolean, lock_wait text = '1s',
	timeout_ms int = 0, tbl regclass = NULL)
RETURNS jsonb LANGUAGE sql AS $$
	SELECT repcoord.check_worker_role(worker, c.dsn, timeout_ms)
	FROM repcoord.worker w JOIN repcoord.connection c ON c.id = w.subscription WHERE w.name = worker;
	SELECT repcoord.remote_value(c.dsn, format('node "%s"', worker), repcoord.unlogged(format(
		'SET lock_timeout = %L; BEGIN; '
		'SET client_min_messages = warning; CREATE EXTENSION IF NOT EXISTS repcoord; '
		'SET client_min_messages = %s; SELECT repcoord.join_fleet(%L, %L); %s',
		lock_wait, CASE WHEN for_real THEN 'warning' ELSE 'notice' END,
		repcoord.fleet_document(worker, tbl), NOT for_real,
		CASE WHEN for_real THEN 'COMMIT' ELSE 'ROLLBACK' END)), timeout_ms)::jsonb
	FROM repcoord.worker w JOIN repcoord.connection c ON c.id = w.subscription WHERE w.name = worker
$$;

-- A table that the workers cannot take would hold up all of their streams, so a change
-- of the fleet is tried first.  The caller holds locks, so one worker stands for all,
-- and one that is away or busy is no reason to refuse.
CREATE FUNCTION repcoord.try_fleet_change(since bigint, tbl regclass = NULL) RETURNS void
LANGUAGE plpgsql SET client_min_messages = warning AS $$
BEGIN
	PERFORM repcoord.send_fleet_document(name, false, timeout_ms => 5000, tbl => tbl) FROM (
		SELECT w.name FROM repcoord.worker w, repcoord.local_node l, repcoord.stream_status(w.subscription) s
		WHERE l.fleet_version <> since AND w.pushed_version > 0 AND s.state NOT IN ('retrying', 'stopped')
		ORDER BY w.name LIMIT 1) healthy;
EXCEPTION WHEN connection_exception OR lock_not_available OR transaction_rollback
		OR insufficient_resources OR operator_intervention THEN
	NULL;
END
$$;

-- The hub may have lost grants since the last time, so the worker's ranges are checked too.
CREATE FUNCTION repcoord.update_worker(subscription uuid) RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	version bigint := (SELECT fleet_version FROM repcoord.local_node);
	w repcoord.worker := (SELECT w FROM repcoord.worker w WHERE w.subscription = subscription AND pushed_version < version);
	dsn text := (SELECT c.dsn FROM repcoord.connection c WHERE c.id = subscription);
	label text := format('node "%s"', w.name);
	held jsonb;
BEGIN
	IF w.name IS NULL THEN
		RETURN;
	END IF;

	-- A range must be on disk here before anything draws from it.
	PERFORM repcoord.mark_position();
	PERFORM repcoord.send_fleet_document(w.name, true);
	held := repcoord.remote_value(dsn, label, 'SELECT repcoord.held_ranges()');
	PERFORM repcoord.remote_value(dsn, label, format('SET lock_timeout = ''1s''; SELECT repcoord.abandon_ranges(%L)', seq))
	FROM (SELECT DISTINCT repcoord.reclaim_ranges(w.name, held)) clashes (seq);
	UPDATE repcoord.worker SET pushed_version = version, seal = (held->>'seal')::uuid WHERE name = w.name;
END
$$;

-- The step before, which must commit by itself.
CREATE FUNCTION repcoord.check_worker_shares(subscription uuid) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.replace_lost_shares(w, repcoord.remote_value(c.dsn, format('node "%s"', w.name),
		'SELECT repcoord.held_ranges()')::jsonb)
	FROM repcoord.worker w JOIN repcoord.connection c ON c.id = w.subscription, repcoord.local_node l
	WHERE w.subscription = check_worker_shares.subscription AND w.pushed_version BETWEEN 1 AND l.fleet_version - 1
$$;

-- A worker has been restored, or has moved.  Only the owner of its link may say where to.
CREATE FUNCTION repcoord.worker_returns(node uuid, dsn text, rejoin boolean) RETURNS void
SECURITY DEFINER LANGUAGE plpgsql SET lock_timeout = '1500ms' AS $$
DECLARE
	n repcoord.node;
BEGIN
	PERFORM repcoord.check_dsn(dsn), repcoord.require_peer(), repcoord.require_node();
	SELECT * INTO n FROM repcoord.node WHERE uuid = worker_returns.node AND role = 'worker';
	IF NOT FOUND THEN
		RAISE undefined_object USING MESSAGE = 'this node is not a worker of the hub',
			HINT = 'Call repcoord.drop_node() on it, and repcoord.add_worker() on the hub.';
	ELSIF dsn <> (SELECT c.dsn FROM repcoord.worker w JOIN repcoord.connection c ON c.id = w.subscription WHERE w.name = n.name) THEN
		IF NOT repcoord.can_act_as((SELECT s.owner FROM repcoord.worker w JOIN repcoord.subscription s ON s.id = w.subscription
				WHERE w.name = n.name), repcoord.session_caller()) THEN
			RAISE insufficient_privilege USING MESSAGE = format('the hub has another DSN for node "%s"', n.name),
				HINT = 'Call repcoord.set_dsn() on the hub.';
		END IF;
		PERFORM repcoord.store_dsn(n, dsn);
	END IF;
	PERFORM repcoord.allow_rejoin(n.name), repcoord.fleet_changed() WHERE rejoin;
END
$$;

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

CREATE FUNCTION repcoord.add_worker(name text, dsn text, node_id int = NULL) RETURNS int
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	hub repcoord.local_node;
	reached jsonb;
	known int;
	uuid uuid := gen_random_uuid();
	s repcoord.subscription;
	highest_ids jsonb;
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

	highest_ids := repcoord.send_fleet_document(name, false, '10s');
	PERFORM repcoord.grant_first_ids(m, n, (highest_ids->>m.seq::oid::text)::bigint)
	FROM repcoord.managed_sequence m, repcoord.node n WHERE n.name = name ORDER BY m.seq;
	RETURN node_id;
END
$$;

-- Wait until the hub has all that the worker has committed.
CREATE FUNCTION repcoord.drain_worker(name text) RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	s repcoord.connection;
	problem text;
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

	problem := coalesce(repcoord.catch_up(s.id), (
		SELECT format('%s of its changes are parked', n) FROM repcoord.parked_count(s.id) n WHERE n > 0));
	IF problem IS NULL THEN
		RETURN;
	END IF;
	RAISE object_not_in_prerequisite_state USING
		MESSAGE = format('cannot drain worker "%s": %s', name, problem),
		HINT = 'Mend that, or call remove_worker() with drain => false to give up the rows '
			'that have not arrived.';
END
$$;

CREATE FUNCTION repcoord.remove_worker(name text, drain boolean = true) RETURNS void
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
	PERFORM repcoord.require('name', name), repcoord.require('drain', drain), repcoord.require_node(), repcoord.require_fleet();

	-- The stream may need the configuration lock on its way, so we take that afterwards.
	PERFORM repcoord.drain_worker(name) WHERE drain;
	PERFORM repcoord.begin_as_hub();
	PERFORM repcoord.end_subscription(w.subscription) FROM repcoord.worker w WHERE w.name = name;
	IF NOT FOUND THEN
		RAISE NOTICE 'worker "%" does not exist', name;
	END IF;
	UPDATE repcoord.id_range SET state = 'spent'
	WHERE node = name AND state <> 'allocated' AND name NOT IN (SELECT l.name FROM repcoord.local_node l);
END
$$;
