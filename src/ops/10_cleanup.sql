-- Removing what ended subscriptions leave behind.  See ops/cleanup.c.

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

-- What ended subscriptions have left on other nodes, and why.
CREATE VIEW repcoord.leftovers AS
	SELECT node, coalesce(remote_slot, local_slot) AS slot_name, repcoord.redact(error) AS error, retry_at FROM repcoord.cleanup;
COMMENT ON VIEW repcoord.leftovers IS 'slots of ended subscriptions that are yet to be dropped';

CREATE FUNCTION repcoord.warn_of_drop() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	slots text := (SELECT string_agg(slot, ', ') FROM (
		SELECT format('"%s" on node "%s"', remote_slot, node) FROM repcoord.cleanup_plan WHERE node IS NOT NULL
		UNION ALL
		SELECT format('"%s" here', slot_name) FROM repcoord.subscriber_slots
		UNION ALL
		SELECT format('"%s" here', slot_name) FROM pg_replication_slots WHERE slot_name = repcoord.outbox_slot()) slots (slot));
BEGIN
	IF slots IS NOT NULL THEN
		RAISE WARNING 'dropping repcoord ends this node''s subscriptions, and those of its subscribers' USING
			DETAIL = format('After the commit, one attempt is made to drop these replication slots: %s.', slots),
			HINT = 'Drop by hand any that the server log then reports as left behind.';
	END IF;
END
$$;
