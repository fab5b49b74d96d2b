-- cut_over(): making a subscriber the one that is written.

CREATE FUNCTION repcoord.call_source(s repcoord.subscription, query text) RETURNS text LANGUAGE sql AS $$
	SELECT repcoord.remote_value(repcoord.dsn_of(s.id, s.source), format('node "%s"', s.source), query)
$$;

CREATE FUNCTION repcoord.check_complete(s repcoord.subscription, force boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	missing text[];
BEGIN
	IF repcoord.parked_count(s.id) > 0 THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = format('cannot cut over, as %s changes of subscription "%s" are parked', repcoord.parked_count(s.id), s.name),
			HINT = 'Settle them with repcoord.resolve_conflict() first.';
	END IF;
	IF NOT force THEN
		missing := ARRAY(SELECT object FROM repcoord.schema_differences(s) WHERE problem = 'missing' ORDER BY 1);
	END IF;
	IF missing <> '{}' THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = format('cannot cut over, as this node lacks %s', missing[1] || coalesce(' and ' || nullif(cardinality(missing) - 1, 0) || ' more', '')),
			HINT = 'repcoord.schema_diff() lists them. Call repcoord.repair_schema(), or pass force => true to do without.';
	END IF;
END
$$;

-- "quiet_since" is where the source was a while ago.
CREATE FUNCTION repcoord.check_quiet(s repcoord.subscription, quiet_since pg_lsn, force boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF (repcoord.stream_status(s.id)).changed_lsn < quiet_since AND NOT repcoord.call_source(s, format($ask$
			SELECT EXISTS (SELECT FROM pg_locks WHERE mode = 'RowExclusiveLock' AND relation = ANY (%L::oid[])
				AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))$ask$,
			ARRAY(SELECT source_id FROM repcoord.subscribed_table WHERE subscription = s.id AND published)))::boolean THEN
		RETURN;
	ELSIF NOT force THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = format('cannot cut over, as node "%s" is still being written', s.source),
			HINT = 'Stop its writers, or pass fence => true to have it refuse them. With force => true, its later changes are lost.';
	END IF;
	RAISE WARNING 'node "%" is still being written, and its later changes will not arrive here', s.source;
END
$$;

CREATE FUNCTION repcoord.reverse_name(s repcoord.subscription) RETURNS text IMMUTABLE LANGUAGE sql AS $$
	SELECT left(s.name, 55)::name || '_reverse'
$$;

-- Better to find out before the fence is up.
CREATE FUNCTION repcoord.check_reverse(s repcoord.subscription) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.dsn_of(uuid, name) FROM repcoord.local_node;
	IF NOT repcoord.call_source(s, $ask$SELECT pg_has_role('repcoord_admin', 'USAGE')$ask$)::boolean THEN
		RAISE insufficient_privilege USING
			MESSAGE = format('cannot stream back, as the role that connects to node "%s" is not a member of repcoord_admin there', s.source),
			HINT = 'Grant it that role, or call repcoord.set_dsn() with another.';
	END IF;
END
$$;

CREATE FUNCTION repcoord.publish_reverse(s repcoord.subscription) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.begin_configuring(), repcoord.make_set(repcoord.reverse_name(s));
	SELECT repcoord.set_rule(repcoord.reverse_name(s), target, '{insert,update,delete,truncate}')
	FROM repcoord.subscribed_table WHERE subscription = s.id AND published;
	INSERT INTO repcoord.published_schema SELECT made->>'bare_name', repcoord.reverse_name(s) FROM repcoord.wanted_object
	WHERE subscription = s.id AND made->>'kind' = 'SCHEMA' AND made ? 'in_schema' ON CONFLICT DO NOTHING;
$$;

-- The source makes its slot here, and that waits for every transaction which has written.  So ours must not have.
CREATE FUNCTION repcoord.subscribe_reverse(s repcoord.subscription) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.call_source(s, repcoord.unlogged(format(
		'SET client_min_messages = warning; SELECT repcoord.subscribe(%1$L, %2$L, ARRAY[%1$L], copy_data => false, ddl => %3$L, name_map => %4$L, objects => %5$L)',
		repcoord.reverse_name(s), repcoord.dsn_of(uuid, name), s.ddl,
		(SELECT jsonb_object_agg(target::text, source_name) FROM repcoord.subscribed_table WHERE subscription = s.id AND published AND s.name_map IS NOT NULL), s.objects)))
	FROM repcoord.local_node
$$;

-- One that reads others is refreshed after them.
CREATE FUNCTION repcoord.refresh_views(s repcoord.subscription) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	view regclass;
BEGIN
	FOR view IN SELECT c.oid FROM repcoord.wanted_object JOIN pg_class c ON (c.tableoid, c.oid) = (class, object)
			WHERE subscription = s.id AND relkind = 'm' ORDER BY (
				WITH RECURSIVE read (relid) AS (
					SELECT c.oid
					UNION
					SELECT refobjid FROM read JOIN pg_rewrite r ON ev_class = relid JOIN pg_depend ON (classid, objid) = (r.tableoid, r.oid))
				SELECT count(*) FROM read) LOOP
		BEGIN
			PERFORM repcoord.run_ddl('REFRESH MATERIALIZED VIEW ' || view, repcoord.actor(view));
		EXCEPTION WHEN data_exception OR integrity_constraint_violation OR syntax_error_or_access_rule_violation OR object_not_in_prerequisite_state THEN
			RAISE WARNING 'materialized view % is not refreshed: %', view, SQLERRM;
		END;
	END LOOP;
END
$$;

-- No replicated row will come again, so triggers and rules can be enabled as on the source.  That has them so already.
CREATE FUNCTION repcoord.restore_triggers(s repcoord.subscription) RETURNS void LANGUAGE sql SET repcoord.replicate_ddl = off AS $$
	SELECT repcoord.run_ddl(made->>'when_moved') FROM repcoord.wanted_object w
	WHERE subscription = s.id AND made ? 'when_moved' AND repcoord.local_identity(w) IS NOT NULL
$$;

-- Each phase starts with the stream drained, and commits by itself:
--
--   check   is all here?  Tables are analyzed now, while the source still serves.
--   stop    fence the source, or else give its writers a second to show
--   verify  has the source been quiet since?  To stream back, publish the tables, with their triggers as they are to be.
--   end     have the source subscribe, refresh the views, set the sequences, and end the subscription
CREATE FUNCTION repcoord.cut_over_poll_body(state jsonb, subscription text, timeout interval, fence boolean, reverse boolean, force boolean)
RETURNS jsonb LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	s repcoord.subscription := (SELECT s FROM repcoord.subscription s WHERE name = subscription);
	delay text;
BEGIN
	PERFORM repcoord.require('subscription', subscription), repcoord.require('fence', fence), repcoord.require('reverse', "reverse"),
		repcoord.require('force', force), repcoord.require_node();
	IF s.id IS NULL THEN
		RAISE undefined_object USING MESSAGE = format('subscription "%s" does not exist on this node', subscription),
			HINT = 'Make this call on the target. repcoord.status names its subscriptions.';
	ELSIF s.in_fleet THEN
		RAISE object_in_use USING MESSAGE = format('subscription "%s" belongs to the fleet', subscription),
			HINT = 'Call repcoord.remove_worker() on the hub.';
	END IF;
	PERFORM repcoord.require_owner(s.owner, format('subscription "%s"', s.name));

	SELECT * INTO state, delay FROM repcoord.await_sources(repcoord.begin_waiting(state), s.id);
	IF delay IS NOT NULL THEN
		RETURN repcoord.keep_waiting(state, delay, timeout);
	END IF;

	CASE coalesce(state->>'phase', 'check')
		WHEN 'check' THEN
			PERFORM repcoord.check_complete(s, force);
			PERFORM repcoord.check_reverse(s) WHERE "reverse";
			PERFORM repcoord.run_ddl('ANALYZE ' || target, repcoord.actor(target)) FROM repcoord.subscribed_table t WHERE t.subscription = s.id AND published;
			RETURN state || jsonb_build_object('phase', 'stop', 'checked_at', clock_timestamp());
		WHEN 'stop' THEN
			delay := CASE WHEN fence THEN repcoord.call_source(s, format('SELECT repcoord.fence_tables(%L, %L)', s.sets, (repcoord.require_node()).name)) END;
			IF delay IS NOT NULL OR NOT fence AND clock_timestamp() < (state->>'checked_at')::timestamptz + interval '1s' THEN
				RETURN repcoord.keep_waiting(state, delay, timeout);
			END IF;
			RETURN state || jsonb_build_object('phase', 'verify', 'quiet_since', state->'marks'->s.id::text, 'marks', '{}'::jsonb);
		WHEN 'verify' THEN
			PERFORM repcoord.check_complete(s, true);
			PERFORM repcoord.check_quiet(s, (state->>'quiet_since')::pg_lsn, force) WHERE NOT fence;
			PERFORM repcoord.restore_triggers(s), repcoord.publish_reverse(s) WHERE "reverse";
			RETURN state || '{"phase": "end", "at_once": true}';
		WHEN 'end' THEN
			PERFORM repcoord.subscribe_reverse(s) WHERE "reverse";
			PERFORM repcoord.refresh_views(s), repcoord.begin_configuring(), repcoord.advance_sequences(s);
			PERFORM repcoord.unfence(relid) FROM repcoord.subscribed_table t, repcoord.tree(target) member JOIN repcoord.fenced_tables ON relid = member
			WHERE t.subscription = s.id;
			PERFORM repcoord.restore_triggers(s), repcoord.end_subscription(s.id);
			RETURN NULL;
	END CASE;
END
$$;
SELECT repcoord.make_gate('cut_over_poll');

CREATE PROCEDURE repcoord.cut_over(subscription text, timeout interval = '10 min', fence boolean = false, reverse boolean = false, force boolean = false)
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_run_steps';
COMMENT ON ROUTINE repcoord.cut_over IS 'drain and end a subscription, and make this node ready to be written';
