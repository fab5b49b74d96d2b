-- Views and small functions over our tables and the system catalogs.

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

CREATE FUNCTION repcoord.qualified(relid oid) RETURNS text STRICT STABLE LANGUAGE sql AS $$
	SELECT oid::regclass::text FROM pg_class WHERE oid = relid
$$;

-- A table and its partitions, level by level.  This runs for every table, and neither it nor a
-- query that joins it may scan a whole catalog.  Hence ROWS, and a lookup for each child.
CREATE FUNCTION repcoord.tree(tbl regclass) RETURNS SETOF regclass ROWS 1 STABLE LANGUAGE plpgsql AS $$
DECLARE
	parents oid[] := ARRAY[tbl];
	child record;
BEGIN
	RETURN NEXT tbl;
	WHILE parents <> '{}' LOOP
		FOR child IN SELECT inhrelid, (SELECT relkind FROM pg_class WHERE oid = inhrelid AND relispartition) AS kind
				FROM pg_inherits WHERE inhparent = parents[1] LOOP
			CONTINUE WHEN child.kind IS NULL;
			RETURN NEXT child.inhrelid;
			IF child.kind IN ('p', 'I') THEN
				parents := parents || child.inhrelid;
			END IF;
		END LOOP;
		parents := parents[2:];
	END LOOP;
END
$$;

-- A table and the tables that it is a partition of, with their distance from it.
CREATE FUNCTION repcoord.lineage(tbl regclass) RETURNS TABLE (relid regclass, height bigint)
ROWS 1 STABLE LANGUAGE sql AS $$
	SELECT tbl, 1 UNION SELECT * FROM pg_partition_ancestors(tbl) WITH ORDINALITY
$$;

-- Whom to act as on a table: its owner or, if that lacks the privilege on the schema, 0.
CREATE FUNCTION repcoord.actor(tbl regclass, privilege text = 'USAGE', schema oid = NULL) RETURNS oid
STABLE LANGUAGE sql AS $$
	SELECT CASE WHEN has_schema_privilege(relowner, relnamespace, 'USAGE')
		AND has_schema_privilege(relowner, coalesce(schema, relnamespace), 'USAGE')
		AND has_schema_privilege(relowner, coalesce(schema, relnamespace), privilege) THEN relowner ELSE 0 END
	FROM pg_class WHERE oid = tbl
$$;

CREATE FUNCTION repcoord.slot_name(subscription uuid) RETURNS text STRICT IMMUTABLE LANGUAGE sql AS $$
	SELECT 'repcoord_' || replace(subscription::text, '-', '')
$$;

-- As apply workers read it.
CREATE VIEW repcoord.subscription_detail AS
	SELECT s.id, s.name, s.owner, s.enabled, s.ddl, s.resumes, s.source, n.uuid AS source_uuid,
		s.history->>'seal' AS source_seal, s.may_rejoin, s.slot_name, s.start_lsn, s.skip_lsn, s.sets,
		ARRAY['sets', (SELECT string_agg('"' || replace(x, '"', '""') || '"', ',')
					   FROM unnest(s.sets) x),
			  'origin', s.origin, 'node_uuid', l.uuid::text, 'node_name', l.name]
			|| CASE WHEN l.role = 'worker' THEN ARRAY['node_id', l.node_id::text] END AS options,
		coalesce(w.ready_version < l.fleet_version, false) AS worker_outdated
	FROM repcoord.subscription s
	JOIN repcoord.node n ON n.name = s.source
	JOIN repcoord.node l ON l.is_local
	LEFT JOIN repcoord.worker w ON w.subscription = s.id;

-- The extension may never have been created there.
CREATE FUNCTION repcoord.leave_command(worker_subscription uuid) RETURNS text
STRICT IMMUTABLE LANGUAGE sql AS $$
	SELECT format($do$DO 'BEGIN
		IF EXISTS (SELECT FROM pg_extension WHERE extname = ''repcoord'') THEN
			PERFORM repcoord.leave_fleet(''%s'');
			COMMIT;
			PERFORM repcoord.await_settled();
		END IF;
	END'$do$, worker_subscription)
$$;

-- The cleanups that are due, and those that live subscriptions would need.
CREATE VIEW repcoord.cleanup_plan AS
	SELECT id, due, retry_at, failures, node, remote_slot,
		repcoord.leave_command(worker_subscription) AS leave_command, local_slot
	FROM (
		SELECT id, true AS due, retry_at, failures, node, remote_slot, worker_subscription,
			local_slot
		FROM repcoord.cleanup
		UNION ALL
		SELECT s.id, false, NULL, 0, s.source, s.slot_name, w.worker_subscription, NULL
		FROM repcoord.subscription s LEFT JOIN repcoord.worker w ON w.subscription = s.id) plan
	WHERE NOT EXISTS (SELECT FROM repcoord.local_node WHERE NOT is_active);

-- On a worker, what the tables were when it last belonged to its present hub.
CREATE VIEW repcoord.former_fleet_table AS
	SELECT h.relid, h.hub_relid, h.kind
	FROM repcoord.fleet_history h
	JOIN repcoord.node n ON n.role = 'hub' AND n.system = h.hub_system
	WHERE h.subscription NOT IN (SELECT id FROM repcoord.subscription);

-- Is this subscription all that we know to write the rows in its scope?
CREATE FUNCTION repcoord.is_sole_writer(t repcoord.subscribed_table) RETURNS boolean
STABLE LANGUAGE sql AS $$
	SELECT t.scope_column IS NOT NULL OR NOT (
		EXISTS (SELECT FROM repcoord.subscribed_table other
				WHERE other.target = t.target AND other.subscription <> t.subscription)
		OR EXISTS (SELECT FROM repcoord.rule r JOIN repcoord.lineage(t.target) USING (relid))
		OR EXISTS (SELECT FROM repcoord.fleet_table
				   WHERE relid = t.target AND kind = 'collected'))
$$;
