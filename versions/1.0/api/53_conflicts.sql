-- Reading conflicts, settling those that are parked, and purging the rest.

CREATE VIEW repcoord.conflicts WITH (security_barrier) AS
	SELECT id, detected_at, subscription_name AS subscription,
		coalesce(repcoord.qualified(target), source_name) AS table_name, kind, resolution, key,
		local_row, remote_row, local_committed_at, remote_committed_at, error
	FROM repcoord.conflict
	WHERE repcoord.can_act_as((SELECT relowner FROM pg_catalog.pg_class c WHERE c.oid = target));

CREATE FUNCTION repcoord.parked_count(subscription uuid) RETURNS bigint LANGUAGE sql AS $$
	SELECT count(DISTINCT conflict) FROM repcoord.parked_key k WHERE k.subscription = parked_count.subscription
$$;

CREATE FUNCTION repcoord.unpark(conflict bigint, resolution text) RETURNS void LANGUAGE sql AS $$
	DELETE FROM repcoord.parked_key k WHERE k.conflict = unpark.conflict;
	UPDATE repcoord.conflict SET resolution = unpark.resolution WHERE id = unpark.conflict;
$$;

CREATE FUNCTION repcoord.parked_in_table(subscription uuid, source_id oid) RETURNS SETOF bigint
LANGUAGE sql AS $$
	SELECT DISTINCT conflict FROM repcoord.parked_key k
	WHERE (k.subscription, k.source_id) = (parked_in_table.subscription, parked_in_table.source_id)
	ORDER BY conflict
$$;

CREATE FUNCTION repcoord.supersede_parked(subscription uuid, source_id oid, before bigint = NULL)
RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.unpark(id, 'superseded') FROM repcoord.parked_in_table(subscription, source_id) id
	WHERE before IS NULL OR id < before
$$;

-- The next two look one entry along the primary key.  Rows are parked in bursts that the
-- statistics know nothing of, so the queries leave the planner no slower way.

-- The parked changes just before this one, on each of its keys.  A TRUNCATE touches every
-- key, and is parked under the one of zeros.
CREATE FUNCTION repcoord.parked_ahead(id bigint) RETURNS bigint[] LANGUAGE plpgsql SET enable_sort = off AS $$
BEGIN
	RETURN ARRAY(
		SELECT p.conflict FROM repcoord.parked_key k,
			unnest(ARRAY[k.key, '00000000-0000-0000-0000-000000000000']) touched, LATERAL (
				SELECT * FROM repcoord.parked_key
				WHERE (subscription, source_id, key, conflict) < (k.subscription, k.source_id, touched, id)
				ORDER BY subscription DESC, source_id DESC, key DESC, conflict DESC LIMIT 1) p
		WHERE k.conflict = id AND (p.subscription, p.source_id, p.key) = (k.subscription, k.source_id, touched));
END
$$;

-- A parked change and all that wait behind it, through changed keys too.
CREATE FUNCTION repcoord.parked_behind(id bigint) RETURNS SETOF bigint
LANGUAGE sql SET enable_sort = off SET enable_hashjoin = off SET enable_seqscan = off AS $$
	WITH RECURSIVE queue (conflict) AS (
		SELECT id
		UNION
		SELECT p.conflict FROM queue q JOIN repcoord.parked_key k USING (conflict), LATERAL (
			SELECT * FROM repcoord.parked_key
			WHERE (subscription, source_id, key, conflict) > (k.subscription, k.source_id, k.key, k.conflict)
			ORDER BY subscription, source_id, key, conflict LIMIT 1) p
		WHERE (p.subscription, p.source_id, p.key) = (k.subscription, k.source_id, k.key))
	SELECT conflict FROM queue
$$;

-- Returns whether the change is settled.
CREATE FUNCTION repcoord.replay_parked(c repcoord.conflict, force boolean) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
	outcome record := repcoord.replay_change(c.subscription, c.source_id, c.change, c.author,
		coalesce(c.remote_committed_at, '2000-01-01 00:00+00'), force);
	settled boolean := outcome.resolution NOT IN ('parked', 'error');
	problem text := format('conflict %s stays parked: %s', c.id, coalesce(outcome.error, outcome.kind));
BEGIN
	IF NOT settled AND force THEN
		RAISE integrity_constraint_violation USING MESSAGE = problem,
			HINT = 'Mend the cause and try again, or settle it with "keep_local".';
	ELSIF NOT settled THEN
		RAISE WARNING '%', problem;
	END IF;

	UPDATE repcoord.conflict SET local_row = coalesce(outcome.local_row, local_row),
		error = CASE WHEN settled THEN error ELSE outcome.error END
	WHERE id = c.id;
	PERFORM repcoord.unpark(c.id, outcome.resolution) WHERE settled;
	PERFORM repcoord.supersede_parked(c.subscription, c.source_id, c.id) WHERE settled AND c.key IS NULL;
	RETURN settled;
END
$$;

-- Returns the number of changes settled.
CREATE FUNCTION repcoord.resolve_conflict(id bigint, action text) RETURNS bigint LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	c repcoord.conflict;
	queue bigint[];
	queued record;
	first bigint := id;
	settled bigint := 0;
BEGIN
	PERFORM repcoord.require('id', id), repcoord.require('action', action);
	action := lower(btrim(action));
	IF action NOT IN ('apply_remote', 'keep_local', 'retry') THEN
		RAISE invalid_parameter_value USING MESSAGE = format('unknown action "%s"', action),
			HINT = 'Choose apply_remote, keep_local or retry.';
	END IF;

	PERFORM repcoord.require_relation(x.target), repcoord.require_owner(s.owner, format('subscription "%s"', s.name)),
		repcoord.lock_stream(x.subscription)
	FROM repcoord.conflict x LEFT JOIN repcoord.subscription s ON s.id = x.subscription WHERE x.id = id;
	SELECT * INTO c FROM repcoord.conflict x WHERE x.id = id;
	IF NOT FOUND THEN
		RAISE undefined_object USING MESSAGE = format('conflict %s does not exist', id),
			HINT = 'The view repcoord.conflicts lists them.';
	ELSIF c.resolution <> 'parked' THEN
		RAISE NOTICE 'conflict % is not parked: it was settled as %', id, c.resolution;
		RETURN 0;
	ELSIF repcoord.parked_ahead(id) <> '{}' THEN
		WHILE repcoord.parked_ahead(first) <> '{}' LOOP
			first := (repcoord.parked_ahead(first))[1];
		END LOOP;
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = format('conflict %s waits behind conflict %s', id, first),
			HINT = 'Resolve that one, which settles those behind it too.';
	END IF;

	-- Only a TRUNCATE has no key.  To decline it is not to decline all that the table has had since.
	queue := CASE WHEN c.key IS NOT NULL THEN ARRAY(SELECT repcoord.parked_behind(id))
		WHEN action = 'keep_local' THEN ARRAY[id]
		ELSE ARRAY(SELECT p FROM repcoord.parked_in_table(c.subscription, c.source_id) p WHERE p >= id) END;

	-- A change of key can wait in two queues, and stays while the other one does.  The sort has
	-- all look-ups done first, as each would otherwise step over every entry removed so far.
	FOR queued IN SELECT q AS id, repcoord.parked_ahead(q) AS ahead FROM unnest(queue) q ORDER BY 1, 2 LOOP
		CONTINUE WHEN EXISTS (SELECT FROM repcoord.conflict x WHERE x.id = ANY (queued.ahead) AND resolution = 'parked');
		SELECT * INTO c FROM repcoord.conflict x WHERE x.id = queued.id;
		IF action = 'keep_local' THEN
			PERFORM repcoord.unpark(c.id, action);
		ELSE
			CONTINUE WHEN NOT repcoord.replay_parked(c, action = 'apply_remote');
		END IF;
		settled := settled + 1;
	END LOOP;
	RETURN settled;
END
$$;

CREATE FUNCTION repcoord.skip_transaction(subscription text) RETURNS void LANGUAGE plpgsql AS $$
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

-- One step towards purging row versions.  The coordinator passes the state on.
--
-- A version is needed while an older change can still arrive.  None can, once every
-- subscriber has had all that we wrote, and we have since had all that our sources wrote.
CREATE FUNCTION repcoord.purge_versions(state jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	delay text;
BEGIN
	IF state IS NULL THEN
		RETURN (SELECT jsonb_build_object('before', pg_snapshot_xmin(pg_current_snapshot())::text,
			'sent', repcoord.mark_position()) WHERE EXISTS (SELECT FROM repcoord.row_version));
	ELSIF NOT state ? 'marks' THEN
		IF EXISTS (SELECT FROM repcoord.subscriber_slots JOIN pg_replication_slots USING (slot_name)
				   WHERE confirmed_flush_lsn < (state->>'sent')::pg_lsn) THEN
			RETURN state;
		END IF;
		state := state || '{"marks": {}}';
	END IF;

	IF EXISTS (SELECT FROM repcoord.local_streams s WHERE s.state <> 'streaming') THEN
		RETURN state;
	END IF;
	SELECT * INTO state, delay FROM repcoord.await_sources(state);
	IF delay IS NOT NULL THEN
		RETURN state;
	END IF;

	PERFORM repcoord.lock_versions();
	DELETE FROM repcoord.row_version WHERE ctid = ANY (ARRAY(
		SELECT ctid FROM repcoord.row_version WHERE written_by < (state->>'before')::xid8 LIMIT 1000000));
	RETURN NULL;
END
$$;

CREATE FUNCTION repcoord.purge(state jsonb) RETURNS jsonb LANGUAGE sql SET lock_timeout = '2s' AS $$
	DELETE FROM repcoord.conflict
	WHERE detected_at < now() - current_setting('repcoord.conflict_retention')::interval AND resolution <> 'parked';
	DELETE FROM repcoord.ddl_entry
	WHERE logged_at < now() - current_setting('repcoord.conflict_retention')::interval AND state <> 'failed';
	SELECT repcoord.purge_versions(state);
$$;
