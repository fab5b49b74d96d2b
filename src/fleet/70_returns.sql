-- How a worker that was restored, or has moved, finds its hub again.

-- What a hub tells a worker that waits for rejoin().
CREATE FUNCTION repcoord.learn_dsns_body(node uuid, own_dsn text, hub_dsn text) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.check_dsn(own_dsn), repcoord.check_dsn(hub_dsn), repcoord.require_fleet();
	SELECT repcoord.set_connection(l.uuid, own_dsn), repcoord.set_connection(s.id, hub_dsn)
	FROM repcoord.local_node l, repcoord.subscription s
	WHERE l.uuid = node AND l.standing IN ('unconfirmed', 'restored') AND s.in_fleet
$$;
SELECT repcoord.make_gate('learn_dsns');

-- A worker has been restored, or has moved.  Only the owner of its link may say where to.
CREATE FUNCTION repcoord.worker_returns(node uuid, dsn text, rejoin boolean) RETURNS void
SECURITY DEFINER LANGUAGE plpgsql SET lock_timeout = '1500ms' AS $$
DECLARE
	n repcoord.node;
BEGIN
	PERFORM repcoord.check_dsn(dsn), repcoord.require_peer(), repcoord.require_node();
	SELECT * INTO n FROM repcoord.node WHERE uuid = worker_returns.node AND role = 'worker';
	IF NOT FOUND THEN
		RAISE undefined_object USING MESSAGE = 'this node is not a worker of the hub',
			HINT = 'Call repcoord.drop_node() on it, and repcoord.add_worker() on the hub.';
	ELSIF dsn <> (SELECT c.dsn FROM repcoord.worker w JOIN repcoord.connection c ON c.id = w.subscription WHERE w.name = n.name) THEN
		IF NOT repcoord.can_act_as((SELECT s.owner FROM repcoord.worker w JOIN repcoord.subscription s ON s.id = w.subscription
				WHERE w.name = n.name), repcoord.session_caller()) THEN
			RAISE insufficient_privilege USING MESSAGE = format('the hub has another DSN for node "%s"', n.name),
				HINT = 'Call repcoord.set_dsn() on the hub.';
		END IF;
		PERFORM repcoord.store_dsn(n, dsn);
	END IF;
	PERFORM repcoord.allow_rejoin(n.name), repcoord.fleet_changed() WHERE rejoin;
END
$$;

-- Returns null, or what went wrong.
CREATE FUNCTION repcoord.tell_hub(own_dsn text, rejoin boolean) RETURNS text LANGUAGE sql AS $$
	SELECT (repcoord.try_remote(c.dsn, s.source, format('SELECT repcoord.worker_returns(%L, %L, %L)', l.uuid, own_dsn, rejoin))).error
	FROM repcoord.local_node l, repcoord.subscription s JOIN repcoord.connection c USING (id) WHERE s.in_fleet
$$;
