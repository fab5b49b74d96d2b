-- Making, holding and ending subscriptions.

-- They share what is known of the source's tables, from which each builds its statements.
CREATE FUNCTION repcoord.check_source_owners() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	mixed record;
BEGIN
	SELECT source, string_agg(DISTINCT owner::text, ' and ') AS owners INTO mixed FROM repcoord.subscription
	GROUP BY source HAVING count(DISTINCT owner) > 1 AND NOT bool_and(repcoord.is_superuser(owner));
	IF FOUND THEN
		RAISE insufficient_privilege USING
			MESSAGE = format('the subscriptions to node "%s" would have different owners, %s', mixed.source, mixed.owners),
			HINT = 'Make them all as one role.';
	END IF;
END
$$;

CREATE FUNCTION repcoord.reserve_slot(dsn text, label text, slot text) RETURNS pg_lsn
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_reserve_slot';

CREATE FUNCTION repcoord.start_subscription(s repcoord.subscription, dsn text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
	IF EXISTS (SELECT FROM repcoord.subscription WHERE name = s.name) THEN
		RAISE duplicate_object USING
			MESSAGE = format('subscription "%s" already exists, with other arguments', s.name),
			HINT = 'Choose another name, or call repcoord.unsubscribe() first.';
	END IF;

	INSERT INTO repcoord.subscription VALUES (s.*);
	PERFORM repcoord.check_source_owners(), repcoord.set_connection(s.id, dsn), pg_replication_origin_create(repcoord.origin_name(s.id));

	-- Ours are a launcher, a coordinator and one for each subscription, and core has a launcher.  add_worker() has its own check.
	IF NOT s.in_fleet AND (SELECT count(*) + 3 FROM repcoord.subscription WHERE id NOT IN (SELECT subscription FROM repcoord.worker)) > current_setting('max_worker_processes')::int THEN
		RAISE WARNING 'max_worker_processes is too low for all of this node''s subscriptions to run'
			USING HINT = 'Raise it, and restart the server.';
	END IF;
END
$$;

-- A subscription with the default arguments, owned by the principal.
CREATE FUNCTION repcoord.new_subscription(id uuid, name text, source text, sets text[], in_fleet boolean)
RETURNS repcoord.subscription LANGUAGE sql AS $$
	SELECT id, name, source, repcoord.principal(), sets, true, true, true, 'any', NULL::jsonb, in_fleet,
		true, 0::bigint, repcoord.slot_name(id), NULL::pg_lsn, NULL::pg_lsn, NULL::jsonb, false, 'tables'
$$;

-- The source's name, uuid and system.
CREATE FUNCTION repcoord.identify_source(dsn text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	reached jsonb := repcoord.probe(dsn, 'the source');
	source jsonb;
BEGIN
	IF reached->>'system' = repcoord.this_system() THEN
		RAISE invalid_parameter_value USING MESSAGE = 'a node cannot subscribe to itself',
			HINT = 'Give the DSN of the source''s database.';
	END IF;

	IF (reached->'installed')::boolean THEN
		source := repcoord.remote_value(dsn, 'the source', 'SELECT to_jsonb(n) FROM repcoord.identify_node() n');
	END IF;
	IF source IS NULL THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = format('database "%s" on the source is not a repcoord node', reached->>'database'),
			HINT = 'Check the DSN, or run CREATE EXTENSION repcoord and repcoord.create_node() there.';
	END IF;
	RETURN source;
END
$$;

-- Two subscriptions to one table would each deliver its rows.
CREATE FUNCTION repcoord.check_overlap(s repcoord.subscription) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	overlap record;
BEGIN
	SELECT other.name, ours.target INTO overlap
	FROM repcoord.subscribed_table ours
	JOIN repcoord.subscribed_table theirs USING (source_id, target, signature)
	JOIN repcoord.subscription other ON other.id = theirs.subscription
	WHERE ours.subscription = s.id AND other.id <> s.id AND other.source = s.source AND theirs.published;

	IF FOUND THEN
		RAISE duplicate_object USING
			MESSAGE = format('subscription "%s" already brings the same rows into table %s',
				overlap.name, overlap.target),
			HINT = 'Use one subscription with all the sets, or map the table to another name.';
	END IF;
END
$$;

CREATE FUNCTION repcoord.subscribe_body(name text, dsn text, sets text[], copy_data boolean = true,
	create_tables boolean = true, ddl boolean = true, origin text = 'any', name_map jsonb = NULL, objects text = 'all')
RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	source jsonb;
	label text;
	manifest jsonb;
	s repcoord.subscription;
	existing uuid;
BEGIN
	PERFORM repcoord.check_dsn(dsn), repcoord.require('dsn', dsn),
		repcoord.check_name('subscription', name), repcoord.require('copy_data', copy_data),
		repcoord.require('create_tables', create_tables), repcoord.require('ddl', ddl),
		repcoord.begin_configuring(), repcoord.check_settings();

	sets := ARRAY(SELECT DISTINCT x FROM unnest(sets) x ORDER BY 1);
	IF sets = '{}' OR array_position(sets, NULL) IS NOT NULL THEN
		RAISE invalid_parameter_value USING MESSAGE = 'sets must not be empty or null',
			HINT = 'Name at least one replication set of the source.';
	ELSIF coalesce(lower(btrim(origin)), '') NOT IN ('any', 'none') THEN
		RAISE invalid_parameter_value USING MESSAGE = format('unknown origin "%s"', origin),
			HINT = 'Choose "any" or "none".';
	ELSIF coalesce(lower(btrim(objects)), '') NOT IN ('all', 'tables') THEN
		RAISE invalid_parameter_value USING MESSAGE = format('unknown choice of objects "%s"', objects),
			HINT = 'Choose "all" or "tables".';
	END IF;

	source := repcoord.identify_source(dsn);
	label := format('node "%s"', source->>'name');
	manifest := repcoord.remote_value(dsn, label, format('SELECT repcoord.manifest(%L)', sets));

	s := repcoord.new_subscription(gen_random_uuid(), name, source->>'name', sets, false);
	s.copy_data := copy_data;
	s.create_tables := create_tables;
	s.ddl := ddl;
	s.origin := lower(btrim(origin));
	s.name_map := nullif(name_map, 'null');
	s.objects := lower(btrim(objects));

	SELECT x.id INTO existing FROM repcoord.subscription x JOIN repcoord.node n ON n.name = x.source
	WHERE n.uuid = (source->>'uuid')::uuid AND (x.name, x.sets, x.copy_data, x.create_tables, x.ddl, x.origin, x.name_map)
		IS NOT DISTINCT FROM (s.name, s.sets, s.copy_data, s.create_tables, s.ddl, s.origin, s.name_map);
	IF FOUND THEN
		PERFORM repcoord.set_connection(existing, dsn);
		UPDATE repcoord.subscription x SET objects = s.objects, resumes = resumes + 1 WHERE x.id = existing AND x.objects <> s.objects;
		PERFORM repcoord.forget_objects(existing) WHERE FOUND;
		RETURN;
	END IF;
	PERFORM repcoord.check_name_map(s.name_map, manifest);

	-- A new slot waits for every open transaction of its server, so this precedes our writes.
	IF NOT copy_data THEN
		IF pg_current_xact_id_if_assigned() IS NOT NULL
				AND split_part(source->>'system', '/', 1) = split_part(repcoord.this_system(), '/', 1) THEN
			RAISE active_sql_transaction USING
				MESSAGE = 'cannot subscribe without a copy to a database of this server after a write',
				HINT = 'Call repcoord.subscribe() in a transaction of its own.';
		END IF;
		s.start_lsn := repcoord.reserve_slot(dsn, label, s.slot_name);
	END IF;

	PERFORM repcoord.remember_node(s.source, (source->>'uuid')::uuid, source->>'system', 'peer', NULL);
	PERFORM repcoord.start_subscription(s, dsn);
	PERFORM repcoord.refresh_subscription(s.id, manifest, CASE WHEN copy_data THEN 'waiting' ELSE 'ready' END);
	PERFORM repcoord.check_overlap(s), repcoord.announce_unsettled(s.id);
END
$$;
SELECT repcoord.make_gate('subscribe');
COMMENT ON ROUTINE repcoord.subscribe IS 'copy and follow sets of another node';

-- The coordinator does the rest after the commit.
CREATE FUNCTION repcoord.end_subscription(subscription uuid) RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	s repcoord.subscription;
	w repcoord.worker;
BEGIN
	PERFORM repcoord.drop_stages(subscription);
	DELETE FROM repcoord.subscription WHERE id = subscription RETURNING * INTO s;
	PERFORM repcoord.forget_objects(subscription) WHERE NOT s.in_fleet;
	PERFORM repcoord.forget_table(subscription, source_id) FROM repcoord.subscribed_table t WHERE t.subscription = subscription;
	DELETE FROM repcoord.adoption a WHERE a.subscription = subscription;
	DELETE FROM repcoord.worker x WHERE x.subscription = subscription RETURNING * INTO w;
	DELETE FROM repcoord.outbox_reader WHERE slot_name = repcoord.slot_name(w.worker_subscription);

	INSERT INTO repcoord.cleanup (id, node, remote_slot, worker_subscription, local_slot)
	VALUES (s.id, s.source, s.slot_name, w.worker_subscription, repcoord.slot_name(w.worker_subscription));

	IF NOT EXISTS (SELECT FROM repcoord.subscription WHERE source = s.source) THEN
		DELETE FROM repcoord.followed_table WHERE source = s.source;
		DELETE FROM repcoord.followed_object WHERE source = s.source;
		DELETE FROM repcoord.unmade_part WHERE source = s.source;
	END IF;
	DELETE FROM repcoord.node WHERE name = s.source
		AND NOT EXISTS (SELECT FROM repcoord.subscription WHERE source = s.source);
	UPDATE repcoord.node SET role = 'peer', node_id = NULL WHERE name = s.source AND s.in_fleet;
END
$$;

CREATE FUNCTION repcoord.unsubscribe_body(name text) RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	s repcoord.subscription;
BEGIN
	PERFORM repcoord.require('name', name), repcoord.begin_configuring();
	SELECT * INTO s FROM repcoord.subscription x WHERE x.name = name;
	IF NOT FOUND THEN
		RAISE NOTICE 'subscription "%" does not exist', name;
	ELSIF s.in_fleet THEN
		RAISE object_in_use USING MESSAGE = format('subscription "%s" belongs to the fleet', name),
			HINT = 'Call repcoord.remove_worker() on the hub.';
	ELSE
		PERFORM repcoord.end_subscription(s.id);
	END IF;
END
$$;
SELECT repcoord.make_gate('unsubscribe');
COMMENT ON ROUTINE repcoord.unsubscribe IS 'end a subscription, and keep its tables';

CREATE FUNCTION repcoord.set_enabled(subscription text, enable boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.require_node();

	-- A hub's stream that was well when it was paused goes on from its pass, and needs no new round.
	UPDATE repcoord.subscription s SET enabled = enable, resumes = resumes + (enable AND (enabled OR NOT repcoord.has_pass(id)
		OR EXISTS (SELECT FROM repcoord.subscribed_table t WHERE t.subscription = s.id AND failures > 0)))::int
	WHERE name = coalesce(set_enabled.subscription, name);

	IF NOT FOUND AND subscription IS NOT NULL THEN
		RAISE undefined_object USING
			MESSAGE = format('subscription "%s" does not exist on this node', subscription),
			HINT = 'A stream is paused and resumed on its target. repcoord.status names both.';
	END IF;
END
$$;

CREATE FUNCTION repcoord.pause_body(subscription text = NULL) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.set_enabled(subscription, false)
$$;
SELECT repcoord.make_gate('pause');
COMMENT ON ROUTINE repcoord.pause IS 'hold one subscription, or all';

CREATE FUNCTION repcoord.resume_body(subscription text = NULL) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.set_enabled(subscription, true)
$$;
SELECT repcoord.make_gate('resume');
COMMENT ON ROUTINE repcoord.resume IS 'let one subscription go on, or all';

CREATE FUNCTION repcoord.skip_transaction_body(subscription text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	stuck pg_lsn;
BEGIN
	PERFORM repcoord.require('subscription', subscription), repcoord.set_enabled(subscription, true);
	UPDATE repcoord.subscription s SET skip_lsn = (repcoord.stream_status(s.id)).stuck_lsn
	WHERE name = $1 RETURNING skip_lsn INTO stuck;
	IF stuck IS NULL THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = format('subscription "%s" is not stuck on a transaction', subscription),
			HINT = 'The view repcoord.status says what it is doing.';
	END IF;
END
$$;
SELECT repcoord.make_gate('skip_transaction');
COMMENT ON ROUTINE repcoord.skip_transaction IS 'park the transaction on which a stream is stuck';
