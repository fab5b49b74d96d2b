-- Proving that a subscription's position is part of its source's history, and starting anew if not.
-- node/50_history.sql says how.

-- Returns why the stream must stop, or null.  What will pass by itself is an error.
CREATE FUNCTION repcoord.check_source(subscription uuid, source jsonb) RETURNS text LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	n repcoord.node := (SELECT n FROM repcoord.subscription s JOIN repcoord.node n ON n.name = s.source WHERE s.id = subscription);
	awaited text;
BEGIN
	IF source IS NULL THEN
		RETURN format('the database of node "%s" is not a node now', n.name);
	ELSIF source->>'uuid' <> n.uuid::text THEN
		RETURN format('the DSN of node "%s" reaches a different node', n.name);
	ELSIF source->>'standing' = 'restored' THEN
		RETURN format('the DSN of node "%s" reaches a restored copy of it, which waits for repcoord.rejoin()', n.name);
	END IF;

	awaited := CASE
		WHEN source->>'standing' = 'upgrading' AND (NOT (source->'has_slot')::boolean
				OR source #>> '{handover,final_lsn}' IS NOT NULL AND source #>> '{handover,start_lsn}' IS NULL)
			THEN 'is being upgraded'
		WHEN source->>'standing' = 'mismatched' THEN 'waits for ALTER EXTENSION repcoord UPDATE'
		-- A source that names no version speaks the first.
		WHEN coalesce((source->'protocol')::int, 1) <> repcoord.protocol_version()
		THEN format('speaks protocol version %s, and this node version %s: update repcoord on the older of the two',
			coalesce(source->>'protocol', '1'), repcoord.protocol_version())
		WHEN n.role = 'hub' AND source->>'edition' <> n.edition::text
			THEN 'has been restored, and has yet to set this worker up again' END;
	IF awaited IS NOT NULL THEN
		RAISE cannot_connect_now USING MESSAGE = format('node "%s" %s', n.name, awaited);
	END IF;
	RETURN NULL;
END
$$;

-- Tell the source of the rollback that "known" has on record.  Returns null, or what went wrong.
CREATE FUNCTION repcoord.tell_of_rollback(s repcoord.subscription, known jsonb) RETURNS text LANGUAGE sql AS $$
	SELECT (repcoord.try_remote(dsn, s.source, format('SET synchronous_commit = local; SELECT repcoord.report_rollback(%L, %L)',
		known->>'lost_in', CASE WHEN known->'lost_in' = known->'run' THEN s.start_lsn END))).error
	FROM repcoord.connection WHERE id = s.id
$$;

-- Returns why the subscription has lost its place, or else where it is to go on.
CREATE FUNCTION repcoord.check_history(subscription uuid, source jsonb, OUT cause text, INOUT position_lsn pg_lsn)
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	s repcoord.subscription := (SELECT s FROM repcoord.subscription s WHERE id = subscription);
	handover jsonb := source->'handover';
	known jsonb := coalesce(s.history, repcoord.history_of(source)
		|| (SELECT jsonb_build_object('system', system) FROM repcoord.node WHERE name = s.source));
	reach pg_lsn;
	lost text;
	untold text;
BEGIN
	-- pg_upgrade starts the new cluster's WAL after the old one's.  A stream that has
	-- started past the old one's end has been reading another copy of the prepared cluster.
	IF position_lsn >= (handover->>'final_lsn')::pg_lsn AND position_lsn < (handover->>'start_lsn')::pg_lsn
			AND known->'edition' = source->'edition' AND s.start_lsn <= (handover->>'final_lsn')::pg_lsn AND NOT known ? 'lost' THEN
		position_lsn := handover->>'start_lsn';
		known := handover->'history';
		UPDATE repcoord.subscription SET start_lsn = position_lsn, history = known WHERE id = s.id;
	END IF;

	-- A copy's snapshot, and the positions of its tables, can be ahead of the stream.
	reach := greatest(position_lsn, (SELECT max(sync_lsn) FROM repcoord.subscribed_table t WHERE t.subscription = s.id));

	-- A rollback goes on record, as later events can hide it.  But the DSN may have led to a clone
	-- of the source for a while, whose run the source itself has never had.
	IF known->'seal' = source->'seal' AND known->>'run' IS NOT NULL AND NOT source->'run_ends' ? (known->>'lost_in') THEN
		known := known - '{lost,lost_in}'::text[];
	END IF;
	lost := repcoord.rollback_of(known, source, reach);
	IF s.start_lsn IS NOT NULL AND lost IS NOT NULL THEN
		known := jsonb_build_object('lost', lost, 'lost_in', source->'run') || known;
		UPDATE repcoord.subscription SET history = known WHERE id = s.id;
	END IF;

	IF s.start_lsn IS NOT NULL OR known->'edition' <> source->'edition' THEN
		cause := format('node "%s" ', s.source) || repcoord.parting(known, source, reach);
	END IF;

	-- Starting anew erases the record, so that waits until the source has been told.
	IF known ? 'lost' THEN
		untold := repcoord.tell_of_rollback(s, known);
	END IF;
	IF untold IS NOT NULL THEN
		cause := format('%s, and could not be told to take new ID ranges: %s', cause, untold);
		IF s.may_rejoin THEN
			RAISE cannot_connect_now USING MESSAGE = cause;
		END IF;
	END IF;
END
$$;

-- All is proven.  "start" is given for a new slot, and "resumes" is as the worker read it.
CREATE FUNCTION repcoord.accept_source(subscription uuid, source jsonb, start pg_lsn, resumes bigint) RETURNS void
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	s repcoord.subscription := (SELECT s FROM repcoord.subscription s WHERE id = subscription);
	history jsonb := repcoord.history_of(source);
BEGIN
	UPDATE repcoord.subscription x
	SET history = history, start_lsn = coalesce(start, x.start_lsn), may_rejoin = x.may_rejoin AND x.resumes <> resumes
	WHERE id = s.id AND (x.history IS DISTINCT FROM history OR start IS NOT NULL OR x.may_rejoin);

	PERFORM repcoord.resume_tables_at(s.id, start) WHERE start IS NOT NULL;
	DELETE FROM repcoord.passed_change WHERE start IS NOT NULL AND s.in_fleet;
	UPDATE repcoord.fleet_history h SET hub_system = source->>'system' FROM repcoord.node n
	WHERE n.name = s.source AND h.hub_system = n.system AND n.system <> source->>'system';
	UPDATE repcoord.node SET system = source->>'system' WHERE name = s.source AND system <> source->>'system';

	PERFORM repcoord.raise_event('source_replaced', s.id::text) WHERE s.history->'seal' <> source->'seal';
END
$$;

-- The source has been restored from a dump, so its tables have other OIDs, and are paired by name.
CREATE FUNCTION repcoord.rebind_source(s repcoord.subscription, manifest jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	ids jsonb := (SELECT jsonb_object_agg(t.source_id::text, e->'id')
		FROM repcoord.subscribed_table t
		JOIN repcoord.elements(manifest) e ON format('%I.%I', e->>'schema', e->>'name') = t.source_name
		WHERE t.subscription = s.id AND t.published);

	-- Old and new OIDs may overlap, so the rows cannot be updated in place.
	parked repcoord.parked_key[] := ARRAY(SELECT k FROM repcoord.parked_key k WHERE subscription = s.id);
BEGIN
	PERFORM repcoord.renumber_tables(s.id, ids);

	DELETE FROM repcoord.parked_key WHERE subscription = s.id;
	INSERT INTO repcoord.parked_key
	SELECT s.id, coalesce((ids->>source_id::text)::oid, 0), key, conflict, kind FROM unnest(parked);
	UPDATE repcoord.conflict SET source_id = coalesce((ids->>source_id::text)::oid, 0)
	WHERE subscription = s.id AND resolution = 'parked';

	-- A worker has done this when its hub set it up again.
	DELETE FROM repcoord.followed_table WHERE source = s.source AND NOT s.in_fleet;
	DELETE FROM repcoord.followed_object WHERE source = s.source AND NOT s.in_fleet;
END
$$;

-- Where both write, rows that a source has lost must go back to it, and outside a fleet to the other peers too.  This leaves the
-- rules alone: after a new one, a filtered table's subscriber takes its source's word for which rows there are.
CREATE FUNCTION repcoord.offer_lost_rows(s repcoord.subscription) RETURNS void LANGUAGE sql AS $$
	SELECT CASE WHEN w.name IS NOT NULL THEN repcoord.write_gap(n.node_id, target) ELSE repcoord.write_reread(target) END
	FROM repcoord.subscribed_table t, repcoord.node n LEFT JOIN repcoord.worker w ON (w.name, w.subscription) = (n.name, s.id)
	WHERE (t.subscription, n.name) = (s.id, s.source) AND repcoord.is_versioned(target) AND repcoord.qualified(target) IS NOT NULL;
	UPDATE repcoord.table_peer p SET went_back_at = clock_timestamp() FROM repcoord.subscribed_table t, repcoord.node n
	WHERE NOT s.in_fleet AND (t.subscription, n.name) = (s.id, s.source) AND (p.relid, p.node) = (t.target, n.uuid)
		AND NOT t.filtered AND repcoord.is_versioned(t.target);
$$;

-- Give up the position, and have every table read again at a new slot.
CREATE FUNCTION repcoord.restart_subscription(subscription uuid, source jsonb, manifest jsonb, is_only_behind boolean) RETURNS void
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	s repcoord.subscription := (SELECT s FROM repcoord.subscription s WHERE id = subscription);
	source_moved boolean := s.history - 'run' IS DISTINCT FROM repcoord.history_of(source) - 'run';
BEGIN
	PERFORM repcoord.rebind_source(s, manifest) WHERE s.history->'edition' IS DISTINCT FROM source->'edition';
	PERFORM pg_replication_origin_create(name) FROM repcoord.origin_name(s.id) name WHERE pg_replication_origin_oid(name) IS NULL;
	UPDATE repcoord.subscription SET start_lsn = NULL, skip_lsn = NULL, history = repcoord.history_of(source) WHERE id = s.id;
	UPDATE repcoord.followed_table SET taken_by = NULL, taken_at = NULL WHERE taken_by = s.id;

	-- What a worker has lost, the hub may be the last to have.
	PERFORM repcoord.rejoin_tables(s.id, source_moved AND EXISTS (SELECT FROM repcoord.worker w WHERE w.subscription = s.id), is_only_behind);

	PERFORM repcoord.offer_lost_rows(s) WHERE source_moved;
	PERFORM repcoord.raise_event('source_went_back', s.id::text) WHERE source_moved;
	PERFORM repcoord.raise_event('source_replaced', s.id::text);
END
$$;

-- A worker that levels by itself keeps the tables that its hub has dropped meanwhile, so health() has to name them.
CREATE FUNCTION repcoord.note_missed_drops(subscription uuid, existing oid[]) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.mark_table(source, source_id, 'KEPT TABLE', relid::text) FROM repcoord.followed_table JOIN repcoord.subscription USING (source)
	WHERE id = $1 AND source_id NOT IN (SELECT unnest(existing))
$$;

-- This node's streams from that source, or from all, may start anew if they have lost their place.
CREATE FUNCTION repcoord.allow_rejoin(source text) RETURNS void LANGUAGE sql AS $$
	UPDATE repcoord.subscription s SET may_rejoin = true, resumes = resumes + 1
	WHERE s.source = coalesce(allow_rejoin.source, s.source)
$$;
