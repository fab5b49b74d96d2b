-- health(): each check is a function that returns the problems that it finds.

CREATE TYPE repcoord.problem AS (severity text, check_name text, object text, problem text, fix text);

-- The checks of a stream that need its source's view.  A hub makes them for its workers too.
CREATE FUNCTION repcoord.stream_problems(r repcoord.stream_row, source jsonb, dsn text, skew interval)
RETURNS SETOF repcoord.problem LANGUAGE sql AS $$
	SELECT severity, check_name, r.subscription, problem, fix FROM (VALUES
		(r.state = 'stopped', 'error', 'stream_stopped', 'the stream has stopped: ' || r.reason,
			format('Do as the reason says. On node "%s", repcoord.resume() tries again, and repcoord.rejoin() reconciles the data.', r.target)),
		(r.state = 'retrying' AND r.reason NOT LIKE 'waiting for standby%', 'error', 'stream_retrying',
			'the stream keeps failing: ' || r.reason, 'Mend the cause, and it goes on by itself.'),
		(r.state = 'paused', 'warning', 'stream_paused', 'the stream is paused, and its source keeps its changes for it',
			format('Call repcoord.resume() on node "%s".', r.target)),
		(r.state = 'streaming' AND r.lag > current_setting('repcoord.max_lag')::interval, 'warning', 'stream_lagging',
			format('the stream is %s and %s behind', date_trunc('second', r.lag), pg_size_pretty(r.lag_bytes)),
			format('Look in pg_stat_activity on node "%s" for what its apply worker waits for.', r.target)),
		(source #>> '{standby,problem}' = 'does not exist', 'error', 'standby_missing',
			'the stream is ' || repcoord.describe_standby(source->'standby'),
			format('On node "%s", create that physical slot, or take it out of synchronized_standby_slots.', r.source)),
		(source #>> '{standby,problem}' <> 'does not exist', 'error', 'standby_wait',
			'the stream is ' || repcoord.describe_standby(source->'standby'),
			format('Start that standby, or take it out of %s on node "%s".', repcoord.standby_setting(source->'standby'), r.source)),
		(r.state = 'streaming' AND repcoord.host_count(dsn) > 1 AND NOT r.failover_ready AND source->'slot' ? 'failover',
			'warning', 'failover_not_ready', 'the stream would not survive a failover of its source: ' || r.failover_reason,
			'Do as the reason says, or call repcoord.rejoin() after the failover.'),
		(r.parked > 0, 'warning', 'parked_rows', format('%s changes are parked', r.parked),
			format('On node "%s", read repcoord.conflicts, and call repcoord.resolve_conflict().', r.target)),
		(skew > current_setting('repcoord.max_clock_skew')::interval, 'warning', 'clock_skew',
			format('the clocks of nodes "%s" and "%s" differ by %s', r.source, r.target, date_trunc('second', skew)),
			'Have both servers keep time by NTP.')) checks (applies, severity, check_name, problem, fix)
	WHERE applies
$$;

CREATE FUNCTION repcoord.check_standing() RETURNS SETOF repcoord.problem LANGUAGE sql AS $$
	SELECT 'error', 'node_' || standing, name, problem, fix FROM repcoord.local_node, repcoord.hindrance()
	WHERE standing NOT IN ('sound', 'standby')
	UNION ALL
	SELECT 'warning', 'update_available', l.name,
		format('the extension is at version %s, and the server has the files of %s', installed_version, default_version),
		'Restart the server if repcoord was installed since its start, and run ALTER EXTENSION repcoord UPDATE.'
	FROM repcoord.local_node l, pg_available_extensions e
	WHERE standing = 'sound' AND e.name = 'repcoord' AND installed_version <> default_version
	UNION ALL
	SELECT 'error', 'coordinator_failing', name, 'the coordinator keeps failing: ' || failure,
		'Mend the cause. Until then no stream or mirror starts, and no ID range is refilled.'
	FROM repcoord.local_node, repcoord.coordinator_failure() failure WHERE failure IS NOT NULL
$$;

CREATE FUNCTION repcoord.check_outbox() RETURNS SETOF repcoord.problem LANGUAGE sql AS $$
	SELECT 'error', 'dispatcher_failing', name, 'the dispatcher keeps failing: ' || failure, 'Mend the cause. Until then the workers get no changes.'
	FROM repcoord.local_node, repcoord.dispatcher_failure() failure WHERE failure IS NOT NULL
	UNION ALL
	SELECT 'warning', 'outbox_retention', name,
		format('the outbox keeps %s for the worker, and repcoord.max_outbox_size is %s', pg_size_pretty(bytes), bound),
		'Get its stream going, or raise repcoord.max_outbox_size. Past that it has to reconcile its tables.'
	FROM repcoord.outbox_shares JOIN repcoord.node USING (node_id), current_setting('repcoord.max_outbox_size') bound
	WHERE role = 'worker' AND bytes > pg_size_bytes(bound) / 2
	UNION ALL
	SELECT 'warning', 'outbox_retention', name, 'the hub no longer keeps the worker''s changes, as ' || lost, 'It reconciles its tables when it is back.'
	FROM repcoord.outbox_reader JOIN repcoord.node USING (node_id) WHERE role = 'worker' AND is_given_up
$$;

CREATE FUNCTION repcoord.check_wal_retention() RETURNS SETOF repcoord.problem LANGUAGE sql AS $$
	SELECT severity, 'wal_retention', slot, problem, fix FROM repcoord.endangered_slots(repcoord.wal_space())
$$;

-- Outside a fleet, a source knows its subscribers only by their being connected.
CREATE VIEW repcoord.unclaimed_slots AS
	SELECT slot_name::text FROM pg_catalog.pg_replication_slots
	WHERE database = pg_catalog.current_database() AND plugin = 'repcoord' AND NOT active AND slot_name ~ '^repcoord_'
	EXCEPT TABLE repcoord.held_by_mirrors
	EXCEPT SELECT unnest(ARRAY[repcoord.outbox_slot(), repcoord.slot_name(worker_subscription)]) FROM repcoord.worker
	EXCEPT SELECT slot_name FROM repcoord.node WHERE role = 'hub'
	EXCEPT SELECT local_slot FROM repcoord.cleanup;

CREATE FUNCTION repcoord.check_slot_owners() RETURNS SETOF repcoord.problem LANGUAGE plpgsql AS $$
DECLARE
	suspects text[] := ARRAY(TABLE repcoord.unclaimed_slots);
BEGIN
	-- A subscriber reconnects between its rounds.
	FOR look IN 1..10 LOOP
		EXIT WHEN suspects = '{}';
		PERFORM pg_sleep(0.05);
		suspects := ARRAY(SELECT unnest(suspects) INTERSECT TABLE repcoord.unclaimed_slots);
	END LOOP;

	RETURN QUERY SELECT 'warning', 'orphan_slot', slot, 'no subscriber is connected to the slot, which retains WAL',
		format('If its subscriber is gone for good, run SELECT pg_drop_replication_slot(%L).', slot)
	FROM unnest(suspects) slot
	UNION ALL
	SELECT 'warning', 'orphan_slot', slot_name, format('the slot of an ended subscription is still on %s: %s',
		coalesce('node "' || node || '"', 'this node'), error), 'It is dropped once that node answers.'
	FROM repcoord.leftovers WHERE error IS NOT NULL;
END
$$;

-- Patroni gives cluster_name on the command line, and keeps a copy of its cluster's configuration in the data
-- directory.  An entry of ignore_slots that gives a name cannot cover the slots that are still to be made.
CREATE FUNCTION repcoord.check_patroni() RETURNS SETOF repcoord.problem LANGUAGE sql AS $$
	SELECT 'warning', 'slots_unprotected', l.name,
		'Patroni runs this server, and may drop repcoord''s slots, as its ignore_slots does not cover them',
		'Run patronictl edit-config, and add "plugin: repcoord" to the list ignore_slots.'
	FROM repcoord.local_node l, pg_settings s, pg_read_file('patroni.dynamic.json', 0, 1000000, true) config
	WHERE s.name = 'cluster_name' AND s.source = 'command line' AND config IS NOT NULL
		AND (l.role <> 'peer' OR EXISTS (SELECT FROM repcoord.rule))
		AND NOT EXISTS (
			SELECT FROM jsonb_path_query(config::jsonb, '$.ignore_slots[*] ? (@.type() == "object")') entry
			WHERE entry->>'name' IS NULL AND coalesce(entry->>'plugin', '') IN ('', 'repcoord')
				AND coalesce(entry->>'type', '') IN ('', 'logical') AND coalesce(entry->>'database', '') IN ('', current_database()))
$$;

-- A stream that is merely behind may have an object's change still to come.
CREATE FUNCTION repcoord.check_objects() RETURNS SETOF repcoord.problem LANGUAGE sql AS $$
	SELECT 'warning', 'schema_drift', object, format('it is not as on node "%s": %s', source, problem),
		'Mend the cause, and call repcoord.repair_schema(). repcoord.schema_diff() compares all.'
	FROM repcoord.unsettled_objects JOIN repcoord.subscription ON id = subscription
	UNION ALL
	SELECT 'warning', 'schema_drift', object, format('it %s node "%s"',
		CASE problem WHEN 'missing' THEN 'is missing here, but is on' WHEN 'extra' THEN 'is gone from' ELSE 'is not as on' END, s.source), fix
	FROM repcoord.subscription s, LATERAL (
		SELECT * FROM repcoord.tables_differences(s) WHERE repcoord.follows_objects(s)
		UNION ALL
		SELECT * FROM repcoord.object_differences(s) d
		WHERE repcoord.follows_objects(s) AND (SELECT caught_up FROM repcoord.local_streams l WHERE l.id = s.id) AND repcoord.has_changed_objects(s)
			AND d.object NOT IN (SELECT u.object FROM repcoord.unsettled_objects u)) differences
	UNION ALL
	SELECT 'warning', 'table_left_out', tbl::text, 'it has the name of a table that was replicated, but not its rule',
		repcoord.successor_advice(tbl, set_name)
	FROM repcoord.left_out_successors
	UNION ALL
	SELECT 'warning', 'table_left_out', inhrelid::regclass::text, format('it inherits from %s, but only this worker has it, so its rows do not reach the hub', f.relid),
		'Make it on the hub, and collect or share it there; or run ALTER TABLE ... NO INHERIT if it is to stay here.'
	FROM repcoord.local_node, repcoord.fleet_table f JOIN pg_inherits ON inhparent = f.relid
	WHERE role = 'worker' AND inhrelid::regclass NOT IN (SELECT relid FROM repcoord.fleet_table UNION ALL SELECT relid FROM repcoord.followed_table)
		AND (SELECT NOT relispartition AND relpersistence = 'p' FROM pg_class WHERE oid = inhrelid)
	UNION ALL
	SELECT 'warning', 'values_kept', format('%s.%I', relid, attname), 'the source no longer has this column, and its values may be the only copy',
		format('Save what you need of them, and run ALTER TABLE %s DROP %I.', relid, attname)
	FROM repcoord.followed_table JOIN pg_attribute ON attrelid = relid WHERE attname >= 'repcoord_kept_' AND attname < 'repcoord_kept`'
	UNION ALL
	SELECT 'warning', 'values_kept', relid::text, 'the hub has dropped this table, and may never have had some of its rows', 'Save what you need of them, and drop it.'
	FROM repcoord.followed_object JOIN repcoord.followed_table USING (source, source_id) WHERE kind = 'KEPT TABLE'
$$;

-- Where several nodes write a table, these kinds are expected.
CREATE FUNCTION repcoord.check_drift() RETURNS SETOF repcoord.problem LANGUAGE sql AS $$
	SELECT 'warning', 'drift_conflicts', coalesce(repcoord.qualified(c.relid), s.name),
		format('subscription "%s" has met %s, the last at %s', s.name, string_agg(c.count || ' ' || c.kind, ', ' ORDER BY c.kind),
			date_trunc('second', max(c.last_at))),
		'See repcoord.conflicts. Unless a rejoin replaced those rows, find what else writes the table. Check it with repcoord.verify(), and call repcoord.reset_conflict_stats().'
	FROM repcoord.conflict_counters() c JOIN repcoord.subscription s ON s.id = c.subscription
	WHERE c.kind ~ '_(missing|origin_differs)$' AND c.last_at > now() - interval '1 day' AND (c.relid = 0 OR repcoord.qualified(c.relid) IS NOT NULL)
		AND NOT EXISTS (SELECT FROM repcoord.tracked_table x WHERE x.relid = c.relid)
	GROUP BY s.name, c.relid
$$;

-- What the comparison in the background has found.  A slice can fail by chance, as on a lock.
CREATE FUNCTION repcoord.check_rows() RETURNS SETOF repcoord.problem LANGUAGE sql AS $$
	SELECT 'warning', check_name, repcoord.qualified(t.target), problem, fix
	FROM repcoord.verification v JOIN repcoord.subscribed_table t USING (subscription, source_id, target)
	JOIN repcoord.subscription s ON s.id = t.subscription,
		LATERAL (VALUES
			(v.differing > 0, 'rows_differ',
				format('%s rows differ from those of node "%s"', v.differing, s.source),
				format('List them with repcoord.verify(%L), and call repcoord.repair() on the node that is wrong.', t.target)),
			(v.failures >= 3 AND current_setting('repcoord.verify_interval') <> '0', 'verify_failing',
				format('comparing the table with node "%s" keeps failing: %s', s.source, v.error),
				'Mend the cause, and call repcoord.verify() or wait for the next attempt.')) checks (applies, check_name, problem, fix)
	WHERE applies AND t.published AND (v.worked_at < t.synced_at) IS NOT TRUE
$$;

CREATE FUNCTION repcoord.check_id_space() RETURNS SETOF repcoord.problem LANGUAGE sql AS $$
	SELECT CASE WHEN used > 0.99 THEN 'error' ELSE 'warning' END, 'id_space_low', repcoord.qualified(seq),
		format('%s%% of the sequence''s ids have been given out', least(floor(100 * used), 100)),
		'Change the sequence and its columns to bigint, or use a new sequence.'
	FROM repcoord.managed_sequence m JOIN pg_sequence s ON s.seqrelid = m.seq,
		LATERAL (SELECT CASE method WHEN 'range' THEN next_id / greatest(repcoord.last_id(m), 1)
			ELSE repcoord.next_value(seq) / greatest(seqmax, 1) END) u (used)
	WHERE used > 0.8
$$;

-- A node rolls over with 15% of a range left.
CREATE FUNCTION repcoord.check_id_ranges() RETURNS SETOF repcoord.problem LANGUAGE sql AS $$
	SELECT CASE WHEN ids = 0 THEN 'error' ELSE 'warning' END, 'id_range_low', repcoord.qualified(seq),
		format('%s ids are left in this node''s range, and it has no spare', ids), 'Let the node reach its hub, and see that the hub has ids left.'
	FROM repcoord.managed_sequence m JOIN pg_sequence s ON s.seqrelid = m.seq CROSS JOIN repcoord.ids_left(m.seq) ids
	WHERE method = 'range' AND spare_ids = 0 AND ids <= 0.15 * (seqmax::numeric - seqmin + 1) / seqincrement
$$;

CREATE FUNCTION repcoord.check_identities() RETURNS SETOF repcoord.problem LANGUAGE sql AS $$
	SELECT DISTINCT CASE WHEN serves THEN 'warning' ELSE 'error' END, 'weak_identity', repcoord.qualified(leaf.oid),
		CASE WHEN serves THEN 'the table has no key, so its updates and deletes must be matched by the whole row'
			ELSE format('the replica identity does not serve the rule in set "%s"', r.set_name) END,
		CASE WHEN serves THEN 'Give it a primary key.' ELSE format('Run ALTER TABLE %s REPLICA IDENTITY FULL.', leaf.oid::regclass) END
	FROM repcoord.rule r CROSS JOIN repcoord.tree(r.relid) member JOIN pg_class leaf ON leaf.oid = member,
		repcoord.identity_serves(CASE leaf.relkind WHEN 'r' THEN member END, ARRAY[r.set_name]) serves
	WHERE leaf.relkind = 'r' AND r.operations && '{update,delete}'
		AND (NOT serves OR NOT EXISTS (SELECT FROM pg_index WHERE indrelid = leaf.oid AND indisunique))
$$;

CREATE FUNCTION repcoord.target_problem(entry jsonb, OUT problem text, OUT fix text) LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.check_target(entry);
EXCEPTION WHEN OTHERS THEN
	GET STACKED DIAGNOSTICS problem = MESSAGE_TEXT, fix = PG_EXCEPTION_HINT;
END
$$;

CREATE FUNCTION repcoord.check_schemas() RETURNS SETOF repcoord.problem LANGUAGE sql AS $$
	SELECT 'error', 'schema_drift', coalesce(table_name, subscription), 'a change of the schema has failed: ' || error,
		format('Mend the cause, or call repcoord.skip_ddl(%s).', id)
	FROM repcoord.ddl_entry WHERE state = 'failed'
$$;

CREATE FUNCTION repcoord.check_capacity() RETURNS SETOF repcoord.problem LANGUAGE sql AS $$
	SELECT 'warning', 'too_few_slots', setting, format('all %s %s are in use', current_setting(setting), what),
		format('Raise %s, and restart the server.', setting)
	FROM (VALUES
		('max_worker_processes', 'background worker slots', (SELECT count(*) FROM pg_stat_activity
			WHERE backend_type ~ '^(repcoord|logical replication|parallel worker)' OR backend_type !~
				'^(autovacuum|background writer|checkpointer|client|archiver|startup|wal|io worker|slotsync|standalone)')),
		('max_wal_senders', 'WAL senders', (SELECT count(*) FROM pg_stat_replication)),
		('max_replication_slots', 'replication slots', (SELECT count(*) FROM pg_replication_slots)),
		(repcoord.origins_setting(), 'replication origins', (SELECT count(*) FROM pg_replication_origin)))
		kinds (setting, what, used)
	WHERE used >= current_setting(setting)::int
$$;

-- On a source: a new slot, and so a copy, waits for every transaction that has written.
CREATE FUNCTION repcoord.copy_blockers() RETURNS SETOF repcoord.problem SECURITY DEFINER LANGUAGE sql AS $$
	SELECT repcoord.require_peer() WHERE NOT pg_has_role(session_user, 'pg_monitor', 'MEMBER');
	SELECT 'warning', 'long_transaction', sender.application_name,
		format('the copy waits for %s on node "%s"', coalesce(
			'the transaction that process ' || holder.pid || ' began at ' || date_trunc('second', holder.xact_start),
			'prepared transaction ' || (SELECT quote_literal(gid) FROM pg_prepared_xacts WHERE transaction = l.transactionid),
			'a transaction'), (SELECT name FROM repcoord.local_node)),
		'Let it end, or end it.'
	FROM pg_replication_slots s JOIN pg_stat_activity sender ON sender.pid = s.active_pid
	JOIN pg_locks l ON l.pid = s.active_pid AND NOT l.granted AND l.locktype = 'transactionid'
	LEFT JOIN pg_stat_activity holder ON holder.backend_xid = l.transactionid
	WHERE s.database = current_database() AND s.plugin = 'repcoord' AND l.waitstart < clock_timestamp() - interval '1s';
$$;

CREATE FUNCTION repcoord.check_copies() RETURNS SETOF repcoord.problem LANGUAGE sql AS $$
	SELECT * FROM repcoord.copy_blockers()
$$;

-- What to ask a subscription's source.  Its manifest is of now, so a stream that is merely behind may have the DDL still to come.
CREATE FUNCTION repcoord.health_questions(subscription uuid) RETURNS SETOF repcoord.question LANGUAGE sql AS $$
	SELECT id, topic, sql FROM repcoord.local_streams l JOIN repcoord.subscription s USING (id), LATERAL (VALUES
		(l.caught_up OR l.state = 'retrying' AND l.reason NOT LIKE '[08%', 'manifest', format('SELECT repcoord.manifest(%L)', s.sets)),
		(l.state IN ('starting', 'copying'), 'blockers', 'SELECT jsonb_agg(p) FROM repcoord.copy_blockers() p'),
		(EXISTS (SELECT FROM repcoord.worker w WHERE w.subscription = id AND pushed_version > 0), 'problems', 'SELECT repcoord.report_problems()'))
		questions (applies, topic, sql)
	WHERE id = $1 AND applies
$$;

-- What follows from their outcomes.
CREATE FUNCTION repcoord.answered_problems(subscription uuid, outcomes jsonb) RETURNS SETOF repcoord.problem LANGUAGE plpgsql SET lock_timeout = '200ms' AS $$
DECLARE
	s repcoord.subscription := (SELECT x FROM repcoord.subscription x WHERE id = $1);
BEGIN
	RETURN QUERY SELECT 'warning', 'schema_drift', coalesce(repcoord.qualified(t.target), t.source_name), p.problem, p.fix
	FROM repcoord.elements((outcomes #>> '{manifest,value}')::jsonb) e,
		LATERAL (SELECT * FROM repcoord.subscribed_table x WHERE x.subscription = s.id AND source_id = (e->>'id')::oid AND state = 'ready' OFFSET 0) t,
		repcoord.target_problem(repcoord.place_entry(e, t.target, s.name_map)) p
	WHERE p.problem IS NOT NULL
	UNION ALL
	SELECT * FROM jsonb_populate_recordset(NULL::repcoord.problem, (outcomes #>> '{blockers,value}')::jsonb) WHERE object = s.name::name
	UNION ALL
	SELECT severity, check_name, CASE WHEN object = s.source OR check_name = 'long_transaction' THEN object ELSE format('%s on %s', object, s.source) END, problem, fix
	FROM jsonb_populate_recordset(NULL::repcoord.problem, (outcomes #>> '{problems,value}')::jsonb)
	UNION ALL
	SELECT * FROM jsonb_populate_recordset(NULL::repcoord.problem, repcoord.worker_problem('error', 'worker_unreachable', s.source, outcomes #>> '{problems,error}'))
	WHERE problem IS NOT NULL;
EXCEPTION WHEN OTHERS THEN
	RETURN NEXT repcoord.failed_check('sources', SQLSTATE, SQLERRM);
END
$$;

-- A hub has the same of its workers from their reports.
CREATE FUNCTION repcoord.check_sources() RETURNS SETOF repcoord.problem LANGUAGE sql AS $$
	SELECT p.* FROM repcoord.ask_each(ARRAY(
		SELECT repcoord.health_questions(id) FROM repcoord.subscription WHERE id NOT IN (SELECT subscription FROM repcoord.worker)), 2000),
		repcoord.answered_problems(subscription, outcomes) p
$$;

CREATE FUNCTION repcoord.failed_check(name text, state text, message text) RETURNS repcoord.problem STABLE LANGUAGE sql AS $$
	SELECT 'warning', 'check_failed', name, format('[%s] %s', state, message), 'Call repcoord.health() again.'
$$;

CREATE FUNCTION repcoord.check_routes() RETURNS SETOF repcoord.problem LANGUAGE sql AS $$
	SELECT 'warning', 'misrouted_rows', relid::text, format('%s rows reach nobody, as their "%s" names no node', rows, route_by),
		'Set it to a worker as repcoord.nodes has it, or to null to keep a row on the hub.'
	FROM repcoord.misrouted_rows
$$;

CREATE FUNCTION repcoord.check_tenants() RETURNS SETOF repcoord.problem LANGUAGE sql AS $$
	SELECT 'warning', * FROM repcoord.tenant_problems()
$$;

CREATE FUNCTION repcoord.check_mirrors() RETURNS SETOF repcoord.problem LANGUAGE sql AS $$
	SELECT p.* FROM repcoord.raise_event('health_wanted') r, jsonb_populate_record(NULL::repcoord.problem, r) p
$$;

-- All but the checks of streams.  One that fails, as on a lock, must not hide the others.
CREATE FUNCTION repcoord.node_problems() RETURNS SETOF repcoord.problem LANGUAGE plpgsql SET lock_timeout = '200ms' AS $$
DECLARE
	name text;
BEGIN
	FOREACH name IN ARRAY CASE WHEN (SELECT is_active FROM repcoord.local_node)
			THEN '{standing,outbox,wal_retention,slot_owners,patroni,drift,rows,id_space,id_ranges,identities,schemas,objects,capacity,copies,sources,routes,tenants,mirrors}'::text[]
			ELSE '{standing}' END LOOP
		BEGIN
			RETURN QUERY EXECUTE format('SELECT * FROM repcoord.check_%s()', name);
		EXCEPTION WHEN OTHERS THEN
			RETURN NEXT repcoord.failed_check(name, SQLSTATE, SQLERRM);
		END;
	END LOOP;
END
$$;

-- On a worker, for its hub.
CREATE FUNCTION repcoord.report_problems() RETURNS jsonb SECURITY DEFINER LANGUAGE sql AS $$
	SELECT jsonb_agg(to_jsonb(p) || jsonb_build_object('problem', repcoord.redact(p.problem))) FROM repcoord.node_problems() p
$$;

-- The problems of the workers among the sources of those subscriptions, which have just answered.
CREATE FUNCTION repcoord.examine_workers(subscriptions uuid[]) RETURNS TABLE (subscription uuid, problems jsonb) LANGUAGE sql AS $$
	SELECT subscription, (SELECT jsonb_agg(p) FROM repcoord.answered_problems(subscription, outcomes) p)
	FROM repcoord.ask_each(ARRAY(SELECT repcoord.health_questions(subscription) FROM repcoord.worker WHERE subscription = ANY (subscriptions)), 10000)
$$;

-- The rows of the view "status" come along, so that metrics() asks each node once.
CREATE FUNCTION repcoord.problems(OUT problems repcoord.problem[], OUT streams repcoord.stream_row[]) LANGUAGE plpgsql AS $$
DECLARE
	is_active boolean := (SELECT is_active FROM repcoord.local_node);
	own repcoord.problem[];
BEGIN
	PERFORM repcoord.survey_peers();
	own := ARRAY(SELECT repcoord.node_problems());
	WITH seen AS MATERIALIZED (SELECT x.*, repcoord.stream_row(s, source, dsn) AS r FROM repcoord.streams() x)
	SELECT ARRAY(SELECT r FROM seen), own || ARRAY(
		SELECT p FROM seen, repcoord.stream_problems(r, source, dsn, skew) p WHERE is_active
		UNION ALL
		SELECT p FROM seen, jsonb_populate_recordset(NULL::repcoord.problem, seen.problems) p WHERE is_active
		UNION ALL
		SELECT p FROM repcoord.examine_workers(ARRAY(
				SELECT (s).id FROM seen WHERE is_active AND source IS NOT NULL AND NOT (SELECT repcoord.keeps_reports()))) e,
			jsonb_populate_recordset(NULL::repcoord.problem, e.problems) p)
	INTO streams, problems;
	PERFORM repcoord.survey('{}');
END
$$;

CREATE FUNCTION repcoord.health() RETURNS TABLE (severity text, check_name text, object text, problem text, fix text)
SECURITY DEFINER LANGUAGE sql AS $$
	SELECT DISTINCT severity, check_name, object, repcoord.redact(problem), fix
	FROM unnest((repcoord.problems()).problems) ORDER BY 1, 2, 3
$$;
COMMENT ON ROUTINE repcoord.health IS 'this node''s problems, each with its fix';
