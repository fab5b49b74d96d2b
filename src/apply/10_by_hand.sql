-- Settling parked changes.  See apply/by_hand.c.

CREATE FUNCTION repcoord.replay_change(subscription uuid, source_id oid, change bytea, author uuid,
	committed_at timestamptz, action text,
	OUT resolution text, OUT kind text, OUT error text, OUT local_row jsonb)
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_replay_change';

CREATE FUNCTION repcoord.write_for_source(tbl regclass, source uuid, statement text, parameter text)
	RETURNS text
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_write_for_source';

-- Returns whether the change is settled.
CREATE FUNCTION repcoord.replay_parked(c repcoord.conflict, action text) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
	outcome record := repcoord.replay_change(c.subscription, c.source_id, c.change, c.author,
		coalesce(c.remote_committed_at, '2000-01-01 00:00+00'), action);
	settled boolean := outcome.resolution NOT IN ('parked', 'error');
	problem text := format('conflict %s stays parked: %s', c.id, coalesce(outcome.error, outcome.kind));
BEGIN
	IF NOT settled AND action = 'apply_remote' THEN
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

-- Where rows have versions, the change's author and all others take the row that stays here.
CREATE FUNCTION repcoord.decline_parked(c repcoord.conflict) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF c.key IS NOT NULL AND EXISTS (SELECT FROM repcoord.subscribed_table t
			WHERE (t.subscription, t.source_id) = (c.subscription, c.source_id) AND t.heard AND repcoord.is_versioned(t.target)) THEN
		BEGIN
			PERFORM repcoord.replay_change(c.subscription, c.source_id, c.change, c.author,
				coalesce(c.remote_committed_at, '2000-01-01 00:00+00'), 'keep_local');
		EXCEPTION WHEN invalid_table_definition OR undefined_column THEN
			RAISE WARNING 'other nodes are not told that conflict % is settled: %', c.id, SQLERRM
				USING HINT = 'Check the table there with repcoord.verify().';
		END;
	END IF;
	PERFORM repcoord.unpark(c.id, 'keep_local');
END
$$;

-- Returns the number of changes settled.
CREATE FUNCTION repcoord.resolve_conflict_body(id bigint, action text) RETURNS bigint LANGUAGE plpgsql AS $$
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

	-- Either of two workers' rows with one key gives way, and no copy may bring that back.
	PERFORM repcoord.mark_pruned(c.target) WHERE action <> 'retry' AND repcoord.qualified(c.target) IS NOT NULL;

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
			PERFORM repcoord.decline_parked(c);
		ELSE
			CONTINUE WHEN NOT repcoord.replay_parked(c, action);
		END IF;
		settled := settled + 1;
	END LOOP;
	RETURN settled;
END
$$;
SELECT repcoord.make_gate('resolve_conflict');
COMMENT ON ROUTINE repcoord.resolve_conflict IS 'settle a parked change, and those behind it';

CREATE FUNCTION repcoord.lock_stream(subscription uuid) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_lock_stream';
