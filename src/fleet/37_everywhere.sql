-- run_everywhere(), and a worker's half of it.

CREATE FUNCTION repcoord.run_everywhere(statement text) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_run_everywhere';
COMMENT ON ROUTINE repcoord.run_everywhere IS 'change each row once, on the hub and on its workers';

CREATE FUNCTION repcoord.run_for_hub(tbl regclass, statement text, actor oid, settings text[], only_unsent boolean, hub uuid,
	ran_at timestamptz, node_id int, seen timestamptz, seen_xid bigint, until timestamptz, later timestamptz[], fills boolean) RETURNS void
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_run_for_hub';

-- A superuser that is missing here or out of reach has the table's owner stand in.
CREATE FUNCTION repcoord.run_step_statement(s repcoord.subscription, tbl regclass, step jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	never CONSTANT timestamptz := '2000-01-01 00:00+00';
	statement jsonb := step->'statement';
	node repcoord.local_node := (SELECT l FROM repcoord.local_node l);
	had jsonb := step->'had'->node.uuid::text;
	actor oid := repcoord.owner_for(s, jsonb_build_object('owner', statement->'role', 'by_superuser', coalesce(statement->'by_superuser', 'true')));
	awaited text := (SELECT min(source_name) FROM jsonb_array_elements_text(step->'reads') id
		JOIN repcoord.subscribed_table t ON (t.subscription, t.source_id) = (s.id, id::oid) WHERE published AND state <> 'ready');
BEGIN
	-- A table that is never copied takes the steps that it has missed before any other's copy.
	IF awaited IS NOT NULL AND (step ? 'in_stream' OR EXISTS (SELECT FROM repcoord.subscribed_table WHERE (subscription, target) = (s.id, tbl) AND published)) THEN
		RAISE object_not_in_prerequisite_state USING MESSAGE = format('the hub''s statement waits for the copy of table %s', awaited);
	END IF;
	IF actor IS DISTINCT FROM to_regrole(quote_ident(statement->>'role')) THEN
		actor := coalesce(nullif(repcoord.actor(tbl), 0), s.owner);
	END IF;
	PERFORM repcoord.run_for_hub(tbl, statement->>'text', actor, ARRAY(SELECT jsonb_array_elements_text(statement->'settings')),
		(step->'only_unsent')::boolean IS TRUE, (SELECT uuid FROM repcoord.node WHERE name = s.source), (step->>'ran_at')::timestamptz, node.node_id,
		coalesce((had->>'seen')::timestamptz, never), coalesce((had->'seen_xid')::bigint, 0), coalesce((had->>'until')::timestamptz, never),
		ARRAY(SELECT jsonb_array_elements_text(had->'later')::timestamptz), step ? 'filled');
END
$$;

-- A table that a subscription of the worker's own feeds gets the change from there.
CREATE FUNCTION repcoord.on_statement_arrived_in_fleet(subscription uuid, step jsonb) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.run_step_statement(s, tbl, step) FROM repcoord.subscription s, to_regclass(step->>'on') tbl
	WHERE s.id = $1 AND s.in_fleet AND tbl IS NOT NULL AND NOT EXISTS (SELECT FROM repcoord.subscribed_table WHERE target = tbl AND published)
$$;

CREATE FUNCTION repcoord.on_step_taken_in_fleet(subscription uuid, tbl oid, step jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	s repcoord.subscription := (SELECT s FROM repcoord.subscription s WHERE id = $1 AND in_fleet);
BEGIN
	IF s.id IS NULL THEN
		RETURN;
	END IF;
	PERFORM repcoord.fetch_shares(s, tbl, step->'definition');
	IF step ? 'filled' THEN
		step := step || jsonb_build_object('statement', jsonb_build_object('text', format('UPDATE %s SET %s', repcoord.own_rows(tbl),
			(SELECT string_agg(format('%I = DEFAULT', name), ', ') FROM jsonb_array_elements_text(step->'filled') name))));
	END IF;

	-- A table that the hub has yet to set up has no rows that this worker wrote.
	PERFORM repcoord.run_step_statement(s, tbl, step) WHERE step ? 'statement' AND (NOT step ? 'only_unsent' OR step->'only_unsent' = 'false'
		OR EXISTS (SELECT FROM repcoord.tracked_table WHERE relid = tbl::regclass));
END
$$;
