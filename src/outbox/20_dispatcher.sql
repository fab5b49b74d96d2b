-- The dispatcher's transactions.

-- A hub that may not work as one still serves its workers, unless its slot is gone or has been handed over for an upgrade.
CREATE FUNCTION repcoord.needs_dispatcher() RETURNS boolean LANGUAGE sql AS $$
	SELECT EXISTS (SELECT FROM repcoord.worker) AND EXISTS (SELECT FROM repcoord.local_node WHERE is_active
		OR standing IN ('unconfirmed', 'upgrading') AND repcoord.outbox_problem() IS NULL
			AND NOT EXISTS (SELECT FROM repcoord.handover WHERE start_lsn IS NULL))
$$;

-- Has a hub that has no worker now left anything behind?
CREATE FUNCTION repcoord.has_spare_outbox() RETURNS boolean LANGUAGE sql AS $$
	SELECT NOT EXISTS (SELECT FROM repcoord.worker)
		AND (EXISTS (SELECT FROM repcoord.outbox_position) OR EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = repcoord.outbox_slot()))
$$;

-- The readers are lost for that reason.
CREATE FUNCTION repcoord.give_up_outbox(reason text) RETURNS void LANGUAGE sql AS $$
	DELETE FROM repcoord.outbox_position;
	UPDATE repcoord.outbox_reader SET lost = reason WHERE lost IS NULL;
$$;

CREATE FUNCTION repcoord.close_outbox() RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.give_up_outbox('the hub has had no worker for a while');
	DELETE FROM repcoord.outbox;
	SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = repcoord.outbox_slot();
$$;

-- The workers' slots become readers.  The one that is furthest behind can decode what all of them need.
CREATE FUNCTION repcoord.take_over_slots() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	oldest repcoord.workers_slots := (SELECT s FROM repcoord.workers_slots s WHERE is_valid ORDER BY confirmed_flush_lsn LIMIT 1);
BEGIN
	IF oldest.slot_name IS NULL OR EXISTS (SELECT FROM repcoord.outbox_position) THEN
		RETURN;
	END IF;
	PERFORM pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = repcoord.outbox_slot();
	PERFORM pg_copy_logical_replication_slot(oldest.slot_name, repcoord.outbox_slot(), false);
	INSERT INTO repcoord.outbox_reader SELECT slot_name, node_id, confirmed_flush_lsn FROM repcoord.workers_slots WHERE is_valid ON CONFLICT DO NOTHING;
	INSERT INTO repcoord.outbox_position VALUES (oldest.confirmed_flush_lsn);
	PERFORM set_config('synchronous_commit', 'local', true);
END
$$;

-- Returns where to go on, or null if that takes a new slot.
CREATE FUNCTION repcoord.resume_outbox() RETURNS pg_lsn LANGUAGE sql AS $$
	SELECT pg_drop_replication_slot(slot_name) FROM repcoord.workers_slots;
	SELECT repcoord.give_up_outbox(problem), set_config('synchronous_commit', 'local', true)
	FROM repcoord.outbox_problem() problem WHERE problem IS NOT NULL;
	SELECT lsn FROM repcoord.outbox_position;
$$;

-- A row also takes room for its header and its place in the index.
CREATE FUNCTION repcoord.store_outbox_row(lane int, commit_lsn pg_lsn, ordinal bigint, frame bytea) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO repcoord.outbox VALUES ($1, $2, $3, length($4) + 100
		+ coalesce((SELECT o.upto FROM repcoord.outbox o WHERE o.lane = $1 ORDER BY o.commit_lsn DESC, o.ordinal DESC LIMIT 1), 0), $4);
END
$$;

-- A worker that is connected may have ten times as much, for the sake of a large transaction or a long copy.  One that
-- is not gets the time to reconnect.  Returns whether any is above the bound.
CREATE FUNCTION repcoord.bound_shares() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
	setting text := current_setting('repcoord.max_outbox_size');
	bound bigint := pg_size_bytes(setting);
	may_be_large boolean := pg_total_relation_size('repcoord.outbox') > bound / 2;
	large int[] := ARRAY(SELECT node_id FROM repcoord.outbox_shares WHERE may_be_large AND bytes > bound);
BEGIN
	UPDATE repcoord.outbox_reader SET absent_since = CASE WHEN absent_since IS NULL THEN clock_timestamp() END
	WHERE (absent_since IS NULL) = CASE WHEN node_id = ANY (large) THEN NOT repcoord.is_attended(node_id) ELSE false END;
	UPDATE repcoord.outbox_reader r SET is_given_up = true, lost = format('its share of the hub''s outbox has outgrown repcoord.max_outbox_size, which is %s', setting)
	FROM repcoord.outbox_shares s WHERE s.slot_name = r.slot_name AND r.node_id = ANY (large)
		AND (bytes > 10 * bound OR absent_since < clock_timestamp() - 2 * current_setting('repcoord.max_retry_interval')::interval);
	RETURN large <> '{}';
END
$$;

-- Record how far the outbox and its readers have got, and delete up to "room" rows that none of them needs.  Returns
-- "empty", "held" for rows that readers have yet to acknowledge, or "due" if it has to be called again soon.
CREATE FUNCTION repcoord.advance_outbox(stored pg_lsn, readers text[], acknowledged pg_lsn[], room int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	deleted int;
BEGIN
	UPDATE repcoord.outbox_position SET lsn = stored WHERE lsn < stored;
	UPDATE repcoord.outbox_reader SET kept_lsn = lsn FROM unnest(readers, acknowledged) a (name, lsn) WHERE slot_name = name AND kept_lsn < lsn;
	IF NOT EXISTS (SELECT FROM repcoord.outbox) THEN
		RETURN 'empty';
	END IF;

	WITH RECURSIVE lanes (lane) AS (
		SELECT min(lane) FROM repcoord.outbox
		UNION ALL
		SELECT (SELECT min(o.lane) FROM repcoord.outbox o WHERE o.lane > l.lane) FROM lanes l WHERE l.lane IS NOT NULL),
	needs (lane, kept) AS MATERIALIZED (
		SELECT coalesce(node_id, 0), min(kept_lsn) FROM repcoord.outbox_reader WHERE lost IS NULL GROUP BY ROLLUP (node_id))
	DELETE FROM repcoord.outbox WHERE ctid = ANY (ARRAY(
		SELECT o.ctid FROM lanes l LEFT JOIN needs USING (lane),
			LATERAL (SELECT ctid FROM repcoord.outbox WHERE lane = l.lane AND commit_lsn < coalesce(kept, stored) ORDER BY commit_lsn LIMIT room) o
		LIMIT room));
	GET DIAGNOSTICS deleted = ROW_COUNT;
	RETURN CASE WHEN NOT EXISTS (SELECT FROM repcoord.outbox) THEN 'empty' WHEN repcoord.bound_shares() OR deleted = room THEN 'due' ELSE 'held' END;
END
$$;
