-- Setting a worker up, and keeping it up to date.
--
-- All that a worker needs travels in one document, which join_fleet() puts into effect.
-- add_worker() tries that in a transaction that it rolls back, so that mistakes show at
-- the call and leave nothing.  The real thing follows the commit, from the apply worker
-- of that node, and again whenever the fleet changes.

-- For a trial, it may describe just some of the fleet's tables.
CREATE FUNCTION repcoord.fleet_document(worker text, tables regclass[]) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_build_object(
		'hub', (SELECT jsonb_build_object('name', name, 'uuid', uuid, 'system', system, 'edition', edition, 'dsn', dsn)
				FROM repcoord.node JOIN repcoord.connection ON id = uuid WHERE is_local),
		'node', jsonb_build_object('name', n.name, 'uuid', n.uuid, 'node_id', n.node_id, 'dsn', c.dsn),
		'subscription', w.worker_subscription,
		'hub_slot', repcoord.slot_name(w.subscription),
		'rejoin', w.rejoin_version > w.pushed_version,
		'members', (SELECT jsonb_agg(worker_subscription) FROM repcoord.worker),
		'table_ids', (SELECT jsonb_agg(hub_relid::bigint) FROM repcoord.fleet_table),
		'schemas', ARRAY(SELECT schema FROM repcoord.published_schema WHERE set_name = 'repcoord_distributed'),
		'other_ids', ARRAY(SELECT oid::bigint FROM pg_class WHERE relkind IN ('r', 'p') AND oid >= 16384 AND NOT relispartition
			AND EXISTS (SELECT FROM repcoord.published_schema WHERE set_name = 'repcoord_distributed')
			EXCEPT SELECT hub_relid::bigint FROM repcoord.fleet_table),
		'tables', (SELECT coalesce(jsonb_agg(repcoord.table_entry(f.relid, '{repcoord_distributed}')
			|| jsonb_build_object('kind', f.kind, 'node_column', f.node_column, 'operations', f.operations,
				'first_serial', repcoord.first_serial(f.relid), 'turned_at', (SELECT max(turned_at) FROM repcoord.fleet_step WHERE relid = f.relid),
				'policies', (SELECT jsonb_agg(to_jsonb(p) - 'relid') FROM repcoord.conflict_policy p WHERE p.relid = f.relid))
			|| coalesce((SELECT to_jsonb(c) - 'relid' - 'places_tenants' FROM repcoord.colocated_tables c WHERE c.relid = f.relid), '{}')
			ORDER BY f.hub_relid), '[]') FROM repcoord.fleet_table f WHERE (f.relid = ANY (tables)) IS NOT FALSE),
		'definitions', (SELECT coalesce(jsonb_object_agg(f.hub_relid::text, repcoord.fleet_definition(f)), '{}')
						FROM repcoord.fleet_table f WHERE (f.relid = ANY (tables)) IS NOT FALSE),
		'objects', repcoord.object_list('{repcoord_distributed}', tables),
		'catalogs', CASE WHEN tables IS NULL AND w.pushed_version = 0 THEN repcoord.catalog_digest() END,
		'sequences', repcoord.sequence_documents(worker, tables))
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
	timeout_ms int = 0, tables regclass[] = NULL)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	dsn text := (SELECT c.dsn FROM repcoord.worker w JOIN repcoord.connection c ON c.id = w.subscription WHERE w.name = worker);
	as_of pg_lsn := repcoord.wal_end();
BEGIN
	PERFORM repcoord.check_worker_role(worker, dsn, timeout_ms) WHERE dsn IS NOT NULL;
	RETURN repcoord.remote_value(dsn, format('node "%s"', worker), repcoord.unlogged(format(
		'SET lock_timeout = %L; BEGIN; '
		'SET client_min_messages = warning; CREATE EXTENSION IF NOT EXISTS repcoord; '
		'SET client_min_messages = %s; SELECT repcoord.join_fleet(%L, %L); %s',
		lock_wait, CASE WHEN for_real OR tables IS NOT NULL THEN 'warning' ELSE 'notice' END,
		repcoord.fleet_document(worker, tables) || jsonb_build_object('as_of', as_of), NOT for_real,
		CASE WHEN for_real THEN 'COMMIT' ELSE 'ROLLBACK' END)), timeout_ms)::jsonb;
END
$$;

-- The tables that a new worker's trial has to make, or null for all.  In an empty database, a table can fail only
-- for its schema, its owner or a type that is not ours to make.  So in a large fleet, one of each kind will do.
CREATE FUNCTION repcoord.trial_tables(worker text, dsn text) RETURNS regclass[] LANGUAGE sql AS $$
	SELECT ARRAY(SELECT DISTINCT min(relid::oid)::regclass FROM repcoord.fleet_table JOIN pg_class c ON c.oid = relid
		JOIN pg_attribute ON attrelid = relid JOIN pg_type t ON t.oid = atttypid
		GROUP BY relnamespace, relowner, kind, CASE WHEN t.oid >= 16384 AND typtype <> 'e' THEN t.oid END)
	WHERE CASE WHEN (SELECT count(*) FROM repcoord.fleet_table) > 100 THEN repcoord.remote_value(dsn, format('node "%s"', worker), $ask$
		SELECT NOT EXISTS (SELECT FROM pg_class WHERE oid >= 16384 AND relnamespace::regnamespace::text !~ '^(pg_|repcoord$)')$ask$)::boolean END
$$;

-- A table that the workers cannot take would hold up all of their streams, so a change
-- of the fleet is tried first.  The caller holds locks, so one worker stands for all,
-- and one that is away or busy is no reason to refuse.
CREATE FUNCTION repcoord.try_fleet_change(since bigint, tbl regclass = NULL) RETURNS void
LANGUAGE plpgsql SET client_min_messages = warning AS $$
BEGIN
	PERFORM repcoord.send_fleet_document(name, false, timeout_ms => 5000, tables => CASE WHEN tbl IS NOT NULL THEN ARRAY[tbl] END) FROM (
		SELECT w.name FROM repcoord.worker w, repcoord.local_node l, repcoord.stream_status(w.subscription) s
		WHERE l.fleet_version <> since AND w.pushed_version > 0 AND s.state NOT IN ('retrying', 'stopped')
		ORDER BY w.name LIMIT 1) healthy;
EXCEPTION WHEN connection_exception OR lock_not_available OR transaction_rollback
		OR insufficient_resources OR admin_shutdown OR crash_shutdown OR cannot_connect_now THEN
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
	left_out regclass;
	held jsonb;
BEGIN
	IF w.name IS NULL THEN
		RETURN;
	END IF;

	-- A range must be on disk here before anything draws from it.
	PERFORM repcoord.mark_for(uuid) FROM repcoord.node WHERE name = w.name;
	left_out := (repcoord.send_fleet_document(w.name, true)->>'left_out')::oid;
	IF left_out IS NOT NULL THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = format('worker "%s" cannot write table %s until it has the hub''s last changes of it', w.name, left_out),
			HINT = 'Get the stream from the hub to that worker going.';
	END IF;
	PERFORM repcoord.raise_event('worker_in_doubt', w.name) WHERE w.pushed_version = 0 OR w.rejoin_version > w.pushed_version;
	held := repcoord.remote_value(dsn, label, 'SELECT repcoord.held_ranges()');
	PERFORM repcoord.remote_value(dsn, label, format('SET lock_timeout = ''1s''; SELECT repcoord.abandon_ranges(%L)', seq))
	FROM (SELECT DISTINCT repcoord.reclaim_ranges(w.name, held)) clashes (seq);
	UPDATE repcoord.worker SET pushed_version = version, seal = (held->>'seal')::uuid WHERE name = w.name;
END
$$;

-- This precedes update_worker(), and must commit by itself.
CREATE FUNCTION repcoord.check_worker_shares(subscription uuid) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.replace_lost_shares(w, held), (SELECT count(*) FROM repcoord.raise_event('worker_in_doubt', w.name) WHERE w.seal::text <> held->>'seal')
	FROM repcoord.worker w JOIN repcoord.connection c ON c.id = w.subscription, repcoord.local_node l,
		LATERAL (SELECT repcoord.remote_value(c.dsn, format('node "%s"', w.name), 'SELECT repcoord.held_ranges()')::jsonb
			WHERE w.subscription = check_worker_shares.subscription AND w.pushed_version BETWEEN 1 AND l.fleet_version - 1 OFFSET 0) asked (held)
$$;
