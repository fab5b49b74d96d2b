-- A node's identity and history, by which a subscriber proves that its position is part of them.
--
-- A position is only a number.  After a promotion or a restore, the source writes other
-- commits under numbers that its subscribers have passed.  So a subscription records
-- whose WAL it has been reading, and the source says where its own parted from that:
--
--   the same seal               where the run that was read has ended; at once if there is no such run
--   another timeline            where that timeline ended
--   another seal only           where the seal began
--   another system or edition   at once, unless an upgrade has handed the slot over

-- Subscribers call this when they subscribe.
CREATE FUNCTION repcoord.identify_node() RETURNS TABLE (name text, uuid uuid, system text)
SECURITY DEFINER LANGUAGE sql AS $$
	SELECT repcoord.require_peer();
	SELECT repcoord.check_settings();
	SELECT name, uuid, repcoord.this_system() FROM repcoord.node WHERE is_local;
$$;

CREATE FUNCTION repcoord.timelines() RETURNS TABLE (id bigint, began pg_lsn, ended pg_lsn)
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_timelines';

CREATE FUNCTION repcoord.runs() RETURNS TABLE (id uuid, ended pg_lsn)
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_runs';

CREATE FUNCTION repcoord.protocol_version() RETURNS int
	STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_protocol_version';

-- A worker of release 1.0 comes as a replication client.  It would miss its slot, and ask for rejoin().
CREATE FUNCTION repcoord.hold_older_worker(slot text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF EXISTS (SELECT FROM pg_stat_get_wal_senders() WHERE pid = pg_backend_pid())
			AND EXISTS (SELECT FROM repcoord.worker WHERE repcoord.slot_name(worker_subscription) = slot) THEN
		RAISE cannot_connect_now USING
			MESSAGE = format('the hub speaks protocol version %s, and this worker an older one: update repcoord on the worker', repcoord.protocol_version());
	END IF;
END
$$;

-- Subscribers call this on every connection.  A new slot waits for the transactions that are running, so
-- its snapshot has all that was stored before the "cut".
CREATE FUNCTION repcoord.describe_source(slot text) RETURNS jsonb SECURITY DEFINER LANGUAGE sql AS $$
	SELECT repcoord.require_peer();
	SELECT repcoord.check_settings();
	SELECT repcoord.hold_older_worker(slot);
	SELECT jsonb_build_object('uuid', uuid, 'edition', edition, 'standing', standing, 'system', repcoord.this_system(),
		'protocol', repcoord.protocol_version(), 'seal', repcoord.seal(), 'sealed_at', repcoord.sealed_at(), 'wal_end', repcoord.wal_end(),
		'timelines', (SELECT jsonb_agg(t ORDER BY t.id DESC) FROM repcoord.timelines() t),
		'run', (SELECT id FROM repcoord.runs() WHERE ended IS NULL),
		'run_ends', (SELECT jsonb_object_agg(id, ended) FROM repcoord.runs()),
		'cut', jsonb_build_object('time', clock_timestamp(), 'xid', pg_snapshot_xmax(pg_current_snapshot())),
		'has_slot', EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = slot) OR EXISTS (SELECT FROM repcoord.outbox_reader WHERE slot_name = slot AND lost IS NULL),
		'handover', (SELECT to_jsonb(h) FROM repcoord.handover h WHERE slot_name = slot))
	FROM repcoord.local_node;
$$;

CREATE FUNCTION repcoord.history_of(source jsonb) RETURNS jsonb IMMUTABLE LANGUAGE sql AS $$
	SELECT jsonb_build_object('system', source->'system', 'edition', source->'edition', 'seal', source->'seal',
		'timeline', (source #> '{timelines,0}') - 'ended', 'run', source->'run')
$$;

-- How a server that has kept its seal has lost WAL from before "reach", or null.  A snapshot
-- of a machine's memory goes back within one run.
CREATE FUNCTION repcoord.rollback_of(known jsonb, source jsonb, reach pg_lsn) RETURNS text IMMUTABLE LANGUAGE sql AS $$
	SELECT CASE
		WHEN NOT source->'run_ends' ? run THEN 'has been rolled back to before the start of its server that this node last read from'
		WHEN ended < reach THEN format('has been rolled back: its WAL ended at %s, before this node''s position %s', ended, reach) END
	FROM (SELECT known->>'run') known_as (run),
		LATERAL (SELECT coalesce(source->'run_ends'->>run, source->>'wal_end')::pg_lsn) run_end (ended)
	WHERE known->'seal' = source->'seal'
$$;

-- Null if the source's history holds all that is before "reach".
CREATE FUNCTION repcoord.parting(known jsonb, source jsonb, reach pg_lsn) RETURNS text IMMUTABLE LANGUAGE sql AS $$
	SELECT CASE
		WHEN known ? 'lost' THEN known->>'lost'
		WHEN (known->'system', known->'edition') <> (source->'system', source->'edition')
			THEN 'has been restored into another database'
		WHEN timeline IS NULL THEN format('is on timeline %s, which does not descend from timeline %s',
			source #>> '{timelines,0,id}', known #>> '{timeline,id}')
		WHEN (timeline->>'ended')::pg_lsn < reach THEN format('forked from timeline %s at %s, before this node''s position %s',
			timeline->>'id', timeline->>'ended', reach)
		WHEN timeline->>'ended' IS NULL AND known->>'seal' <> source->>'seal' AND (source->>'sealed_at')::pg_lsn < reach
			THEN format('has been restored to %s, before this node''s position %s', source->>'sealed_at', reach)
		WHEN (source->'run_ends'->>(known->>'run'))::pg_lsn < reach
			THEN format('has been rolled back to %s, before this node''s position %s', source->'run_ends'->>(known->>'run'), reach) END
	FROM (SELECT) one LEFT JOIN repcoord.elements(source->'timelines') timeline ON timeline - 'ended' = known->'timeline'
$$;
