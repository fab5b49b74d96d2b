-- Having a worker remove the rows of tenants that have left it.  They may be the only copy of its last writes,
-- so it is told to only once it refuses more, and the hub has had or parked them all.  Nor may a writer
-- on the hub still be sending it some.

-- See report_tenants().
CREATE FUNCTION repcoord.ask_worker(node_id int, tenants text[], drains boolean, deadline timestamptz, mark pg_lsn = NULL) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	patience interval := greatest(deadline - clock_timestamp(), '0');
	w record;
	answer jsonb;
BEGIN
	SELECT s.id, s.subscription, s.state, s.reason, n.name, c.dsn INTO STRICT w
	FROM repcoord.node n JOIN repcoord.worker x USING (name) JOIN repcoord.local_streams s ON s.id = x.subscription JOIN repcoord.connection c USING (id)
	WHERE n.node_id = $1;
	IF w.state <> 'streaming' THEN
		RETURN jsonb_build_object('delay', repcoord.describe_stream(to_jsonb(w) - 'dsn'), 'is_down', w.state NOT IN ('starting', 'copying'));
	END IF;

	answer := repcoord.remote_value(w.dsn, format('node "%s"', w.name), format('SELECT repcoord.report_tenants(%L, %L, %L, %L)', tenants,
		coalesce(mark, repcoord.mark_position()), drains, patience), (1000 * extract(epoch FROM patience))::int + 250);
	IF answer ? 'delay' OR NOT drains THEN
		RETURN answer;
	END IF;
	RETURN answer || jsonb_strip_nulls(jsonb_build_object('delay', repcoord.await_position(w.id, (answer->>'mark')::pg_lsn, deadline),
		'parked_here', repcoord.parked_for(w.id, tenants)));
EXCEPTION WHEN connection_exception OR admin_shutdown OR crash_shutdown OR cannot_connect_now OR insufficient_resources OR object_not_in_prerequisite_state THEN
	RETURN jsonb_build_object('delay', repcoord.redact(format('[%s] %s', SQLSTATE, SQLERRM)), 'is_down', true);
END
$$;

-- One transaction for a worker's leftovers, or for some of them.  Returns null once there are none, or else how it has gone.
CREATE FUNCTION repcoord.tend_leftovers(worker int, among text[] = NULL) RETURNS jsonb LANGUAGE plpgsql SET lock_timeout = '500ms' AS $$
DECLARE
	tenants text[];
	noted timestamptz;
	answer jsonb;
	home record;
BEGIN
	SELECT array_agg(tenant), max(coalesce(noted_at, 'infinity')) INTO tenants, noted FROM (
		SELECT * FROM repcoord.tenant_leftover WHERE node_id = worker AND tenant = ANY (among) IS NOT FALSE LIMIT 1000 FOR UPDATE SKIP LOCKED) batch;
	IF tenants IS NULL THEN
		RETURN (SELECT '{"delay": "its rows are being removed"}'::jsonb FROM repcoord.tenant_leftover WHERE node_id = worker AND tenant = ANY (among) LIMIT 1);
	ELSIF noted = 'infinity' THEN
		noted := clock_timestamp();
		UPDATE repcoord.tenant_leftover SET noted_at = noted WHERE node_id = worker AND tenant = ANY (tenants) AND noted_at IS NULL;
	END IF;

	-- What a hub's writer has sent before it ended then lies before the mark.
	tenants := ARRAY(SELECT unnest(tenants) EXCEPT SELECT tenant FROM repcoord.open_writers(tenants, noted));
	answer := CASE WHEN tenants = '{}' THEN '{"delay": "a transaction on the hub is still writing it"}'
		WHEN EXISTS (SELECT FROM repcoord.worker w JOIN repcoord.local_streams s ON s.id = w.subscription WHERE w.rejoin_version > w.pushed_version
			AND s.state IN ('starting', 'copying')) THEN '{"delay": "the hub has yet to hear from its workers"}'
		ELSE repcoord.ask_worker(worker, tenants, true, clock_timestamp() + '500 ms') END;
	IF answer ? 'delay' THEN
		RETURN answer;
	END IF;

	DELETE FROM repcoord.tenant_leftover WHERE node_id = worker AND tenant = ANY (tenants) AND answer->'states'->>tenant = 'gone';
	FOR home IN SELECT node_id, value = 'left' AS has_left, array_agg(tenant) AS tenants FROM jsonb_each_text(answer->'states')
			JOIN repcoord.placement ON tenant = key COLLATE "C" WHERE value NOT IN ('purging', 'gone') GROUP BY 1, 2 LOOP
		PERFORM repcoord.give_order(worker, home.tenants, CASE WHEN home.has_left THEN 'purging' ELSE 'left' END, home.node_id);
	END LOOP;
	RETURN (SELECT '{"delay": "its rows are being removed"}'::jsonb FROM repcoord.tenant_leftover WHERE node_id = worker AND tenant = ANY (among) IS NOT FALSE LIMIT 1);
EXCEPTION WHEN lock_not_available THEN
	RETURN '{"delay": "a transaction on the hub is still writing it"}';
END
$$;

-- "is_final" once remove_worker() has the worker's last rows.
CREATE FUNCTION repcoord.on_worker_leaving_in_tenants(name text, is_final boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	worker int := (SELECT node_id FROM repcoord.node n WHERE n.name = $1 AND role = 'worker');
	count bigint;
BEGIN
	-- A transaction that is placing a tenant there has a lock on that row.
	PERFORM FROM repcoord.worker w WHERE w.name = $1 AND is_final FOR UPDATE;
	SELECT count(*) INTO count FROM repcoord.placement p
	WHERE node_id = worker AND (is_live OR move IS NOT NULL) OR move IN (SELECT id FROM repcoord.tenant_move WHERE target = worker);
	IF count > 0 THEN
		RAISE dependent_objects_still_exist USING MESSAGE = format('cannot remove worker "%s", which has %s tenants', name, count),
			HINT = format('Run CALL repcoord.drain_worker(%L) first. If the worker is lost, add lose_unsent_writes => true.', name);
	ELSIF is_final THEN
		UPDATE repcoord.placement SET node_id = 0 WHERE node_id = worker;
		DELETE FROM repcoord.tenant_leftover WHERE node_id = worker;
	END IF;
END
$$;

CREATE FUNCTION repcoord.on_failing_workers_wanted_in_tenants() RETURNS SETOF text LANGUAGE sql AS $$
	SELECT name FROM repcoord.worker, repcoord.stream_status(subscription) WHERE state IN ('retrying', 'stopped')
$$;
