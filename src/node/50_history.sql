-- A node's identity and history, by which a subscriber proves that its position is part of them.
--
-- A position is only a number.  After a promotion or a restore, the source writes other
-- commits under numbers that its subscribers have passed.  So a subscription records
-- whose WAL it has been reading, and the source says where its own parted from that:
--
--   the same seal               it is the same server, unless its WAL has been seen to end too early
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

CREATE FUNCTION repcoord.protocol_version() RETURNS int
	STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_protocol_version';

-- Subscribers call this on every connection.
CREATE FUNCTION repcoord.describe_source(slot text) RETURNS jsonb SECURITY DEFINER LANGUAGE sql AS $$
	SELECT repcoord.require_peer();
	SELECT repcoord.check_settings();
	SELECT jsonb_build_object('uuid', uuid, 'edition', edition, 'standing', standing, 'system', repcoord.this_system(),
		'protocol', repcoord.protocol_version(), 'seal', repcoord.seal(), 'sealed_at', repcoord.sealed_at(), 'wal_end', repcoord.wal_end(),
		'timelines', (SELECT jsonb_agg(t ORDER BY t.id DESC) FROM repcoord.timelines() t),
		'has_slot', EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = slot),
		'handover', (SELECT to_jsonb(h) FROM repcoord.handover h WHERE slot_name = slot))
	FROM repcoord.local_node;
$$;

CREATE FUNCTION repcoord.history_of(source jsonb) RETURNS jsonb IMMUTABLE LANGUAGE sql AS $$
	SELECT jsonb_build_object('system', source->'system', 'edition', source->'edition', 'seal', source->'seal',
		'timeline', (source #> '{timelines,0}') - 'ended')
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
			THEN format('has been restored to %s, before this node''s position %s', source->>'sealed_at', reach) END
	FROM (SELECT) one LEFT JOIN repcoord.elements(source->'timelines') timeline ON timeline - 'ended' = known->'timeline'
$$;
