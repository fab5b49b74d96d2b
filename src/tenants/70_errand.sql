-- What the errand of tenants/errand.c does: on a hub, the moves and leftovers that no call attends to, and on a worker, the purge.

CREATE FUNCTION repcoord.has_tenant_work() RETURNS boolean LANGUAGE sql AS $$
	SELECT EXISTS (SELECT FROM repcoord.tenant_move WHERE phase NOT IN ('done', 'undone')) OR EXISTS (SELECT FROM repcoord.tenant_leftover)
		OR EXISTS (SELECT FROM repcoord.held_tenant WHERE state = 'purging')
$$;

-- Returns the state for the next transaction, or null if there is no work.  The workers with leftovers take turns.
CREATE FUNCTION repcoord.tend_tenants(state jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	is_busy boolean;
	worker int;
	outcome jsonb;
BEGIN
	IF NOT (SELECT is_active FROM repcoord.local_node) OR NOT repcoord.has_tenant_work() THEN
		RETURN NULL;
	ELSIF (SELECT role FROM repcoord.local_node) = 'worker' THEN
		RETURN jsonb_strip_nulls(jsonb_build_object('at_once', true, 'job', repcoord.purge_tenants(state->'job')));
	END IF;

	is_busy := repcoord.step_moves(NULL);
	IF is_busy OR clock_timestamp() < (state->>'next_at')::timestamptz OR EXISTS (SELECT FROM repcoord.tenant_move WHERE phase IN ('fence', 'hand_over')) THEN
		RETURN coalesce(state, '{}') || jsonb_build_object('at_once', is_busy, 'is_stuck', false);
	END IF;
	worker := coalesce((SELECT min(node_id) FROM repcoord.tenant_leftover WHERE node_id > (state->>'worker')::int), (SELECT min(node_id) FROM repcoord.tenant_leftover));
	outcome := repcoord.tend_leftovers(worker);
	RETURN jsonb_build_object('worker', worker, 'next_at', clock_timestamp() + interval '300 ms',
		'is_stuck', outcome->'is_down' = 'true' AND NOT EXISTS (SELECT FROM repcoord.tenant_move WHERE phase NOT IN ('done', 'undone')));
END
$$;
