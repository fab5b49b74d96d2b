-- What a node knows of its own streams, without asking a peer.

-- Is the caller of a security definer an administrator of every stream and mirror here?
CREATE FUNCTION repcoord.caller_sees_errors() RETURNS boolean LANGUAGE sql AS $$
	SELECT repcoord.owner_problem(caller) IS NULL AND NOT EXISTS (
		SELECT FROM (SELECT owner::oid FROM repcoord.subscription
			UNION ALL SELECT owner FROM repcoord.connection JOIN repcoord.cleanup USING (id)
			UNION ALL SELECT (o #>> '{}')::oid FROM repcoord.raise_event('owners_wanted') o) owners
		WHERE NOT repcoord.can_act_as(owner, caller))
	FROM repcoord.session_caller() caller
$$;

-- An error's text can quote a row or name a host.  Those of these kinds do neither.
CREATE FUNCTION repcoord.redact(message text) RETURNS text STRICT SECURITY DEFINER LANGUAGE sql AS $$
	SELECT CASE WHEN repcoord.caller_sees_errors() THEN message ELSE regexp_replace(regexp_replace(message,
		'\[(08|28|3D)...\] .*', 'the connection has failed; a superuser can see why'),
		'\[(?!40|53|57|42[7P]|55P03|55R02)([0-9A-Z]{5})\] .*', 'error \1; a superuser can see its text') END
$$;

CREATE FUNCTION repcoord.stream_status(subscription uuid,
	OUT state text, OUT reason text, OUT last_error text, OUT resumes bigint,
	OUT applied_lsn pg_lsn, OUT applied_time timestamptz, OUT caught_up boolean,
	OUT stuck_lsn pg_lsn, OUT changed_lsn pg_lsn)
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_stream_status';

CREATE FUNCTION repcoord.has_pass(subscription uuid) RETURNS boolean
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_has_pass';

CREATE FUNCTION repcoord.pool_size() RETURNS int
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_pool_size';

CREATE FUNCTION repcoord.copy_status(subscription uuid) RETURNS TABLE (source_id oid, rows bigint, progress float8)
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_copy_status';

CREATE FUNCTION repcoord.table_rows()
RETURNS TABLE (subscription text, table_name text, state text, rows_copied bigint, progress float8, error text,
	verified_at timestamptz)
SECURITY DEFINER LANGUAGE sql AS $$
	SELECT s.name, coalesce(repcoord.qualified(t.target), t.source_name),
		CASE WHEN t.state = 'waiting' AND busy OR t.state = 'ready' AND t.behind THEN 'copying' ELSE t.state END,
		CASE WHEN busy THEN w.rows ELSE t.rows_copied END,
		CASE WHEN t.state = 'ready' THEN 1 WHEN busy THEN w.progress ELSE 0 END,
		repcoord.redact(t.error), v.verified_at
	FROM repcoord.subscription s
	JOIN repcoord.subscribed_table t ON t.subscription = s.id AND t.published
	LEFT JOIN repcoord.verification v USING (subscription, source_id, target),
	LATERAL (SELECT count(*) > 0, sum(c.rows)::bigint, avg(c.progress) FROM repcoord.copy_status(s.id) c
			 WHERE t.state <> 'ready' AND c.source_id = t.source_id) w (busy, rows, progress)
$$;

CREATE VIEW repcoord.tables AS SELECT * FROM repcoord.table_rows();
COMMENT ON VIEW repcoord.tables IS 'the state of each subscribed table';

-- This node's own subscriptions, from what it knows without asking a peer.
CREATE VIEW repcoord.local_streams AS
	SELECT s.id, s.name AS subscription, s.source, l.name AS target, verdict.state, verdict.reason,
		w.caught_up, w.applied_time,
		greatest(w.applied_lsn, s.start_lsn, (SELECT o.remote_lsn FROM pg_catalog.pg_replication_origin_status o
			WHERE w.applied_lsn IS NULL AND o.external_id = repcoord.origin_name(s.id))) AS applied_lsn,
		w.last_error, s.slot_name, repcoord.parked_count(s.id) AS parked
	FROM repcoord.subscription_detail s
	CROSS JOIN repcoord.local_node l
	CROSS JOIN repcoord.stream_status(s.id) w
	CROSS JOIN repcoord.coordinator_failure() failure
	CROSS JOIN LATERAL (
		SELECT count(*) AS count,
			min(pg_catalog.format('copying table %s failed: ', t.source_name) || t.error) AS error
		FROM repcoord.subscribed_table t
		WHERE t.subscription = s.id AND t.published AND (t.state <> 'ready' OR t.behind)) pending
	CROSS JOIN LATERAL (
		SELECT state, reason FROM (VALUES
			(0, l.standing = 'upgrading', 'paused', (repcoord.hindrance()).problem),
			(1, NOT l.is_active, 'stopped', (SELECT problem || '. ' || fix FROM repcoord.hindrance())),
			(2, NOT s.enabled, 'paused', NULL),
			(3, w.state = 'starting' AND failure IS NOT NULL, 'retrying', 'the coordinator keeps failing: ' || failure),
			(4, w.resumes <> s.resumes AND (w.state = 'stopped' OR s.may_rejoin), 'starting', NULL),
			(5, w.state = 'stopped', w.state, w.reason),
			(6, w.state = 'retrying' AND w.reason IS NOT NULL, w.state, w.reason),
			(7, pending.error IS NOT NULL, 'retrying', pending.error),
			(8, s.worker_outdated, 'starting', 'setting up the worker'),
			(9, w.state = 'streaming' AND pending.count > 0, 'copying', NULL),
			(10, true, w.state, w.reason)) cases (rank, applies, state, reason)
		WHERE applies ORDER BY rank LIMIT 1) verdict;

CREATE FUNCTION repcoord.describe_stream(stream jsonb) RETURNS text LANGUAGE sql AS $$
	SELECT format('stream "%s" is %s%s', stream->>'subscription',
		CASE WHEN stream->>'state' = 'streaming' THEN 'catching up' ELSE stream->>'state' END,
		': ' || repcoord.redact(stream->>'reason'))
$$;

-- Wait until one stream has all that its source has committed.  Returns why it cannot, or null.
CREATE FUNCTION repcoord.catch_up(subscription uuid, patience interval = NULL) RETURNS text LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	mark record;
	stream record;
	healthy_at timestamptz := clock_timestamp();
	deadline timestamptz := clock_timestamp() + patience;
BEGIN
	SELECT m.* INTO mark FROM repcoord.subscription s JOIN repcoord.connection c USING (id),
		repcoord.try_remote(c.dsn, s.source, 'SELECT repcoord.mark_position()') m
	WHERE id = subscription;

	WHILE mark.error IS NULL LOOP
		SELECT * INTO STRICT stream FROM repcoord.local_streams WHERE id = subscription;
		IF stream.state = 'streaming' AND stream.applied_lsn >= mark.value::pg_lsn THEN
			RETURN NULL;
		ELSIF stream.state IN ('paused', 'stopped') OR deadline < clock_timestamp()
				OR stream.state = 'retrying' AND healthy_at < clock_timestamp() - interval '10s' THEN
			RETURN repcoord.describe_stream(to_jsonb(stream));
		ELSIF EXISTS (SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))
					  AND EXISTS (SELECT FROM pg_stat_get_activity(pid) a WHERE a.backend_type IN ('repcoord apply', 'repcoord pool'))) THEN
			RETURN 'a stream waits for a lock that this transaction holds';
		ELSIF stream.state <> 'retrying' THEN
			healthy_at := clock_timestamp();
		END IF;
		PERFORM pg_sleep(0.02), pg_stat_clear_snapshot();
	END LOOP;
	RETURN mark.error;
END
$$;
