-- The outbox's readers, and what workers call to become and stay one.  outbox/dispatcher.c has the whole picture.

CREATE FUNCTION repcoord.outbox_slot() RETURNS text STABLE LANGUAGE sql AS $$
	SELECT 'repcoord_outbox_' || oid FROM pg_database WHERE datname = current_database()
$$;

-- What shared memory has of a reader.  "quiet_lsn" is the end of the last commit that it has been given.
CREATE FUNCTION repcoord.reader_place(node_id int,
	OUT pid int, OUT acknowledged_lsn pg_lsn, OUT applied_lsn pg_lsn, OUT applied_time timestamptz,
	OUT quiet_lsn pg_lsn, OUT dispatched_lsn pg_lsn, OUT dispatched_time timestamptz)
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_reader_place';

CREATE FUNCTION repcoord.dispatcher_failure() RETURNS text
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_dispatcher_failure';

CREATE FUNCTION repcoord.require_reader() RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_require_reader';

-- Why the dispatcher cannot go on from its position, or null.  The slot moves only after that, so it is read first.
CREATE FUNCTION repcoord.outbox_problem() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	slot pg_replication_slots := (SELECT s FROM pg_replication_slots s WHERE slot_name = repcoord.outbox_slot());
	stored pg_lsn;
BEGIN
	stored := (SELECT lsn FROM repcoord.outbox_position);
	RETURN format('replication slot "%s" on node "%s" ', repcoord.outbox_slot(), (SELECT name FROM repcoord.node WHERE is_local)) || CASE
		WHEN slot.slot_name IS NULL OR stored IS NULL THEN 'is missing'
		WHEN slot.wal_status = 'lost' THEN 'has been invalidated'
		WHEN slot.confirmed_flush_lsn > stored THEN format('is at %s, ahead of its outbox''s position %s', slot.confirmed_flush_lsn, stored) END;
END
$$;

-- Release 1.0 had a slot for each worker.  They last until the dispatcher first starts.
CREATE VIEW repcoord.workers_slots AS
	SELECT s.slot_name::text, n.node_id, s.confirmed_flush_lsn, s.wal_status <> 'lost' AND s.confirmed_flush_lsn IS NOT NULL AS is_valid
	FROM repcoord.worker w JOIN repcoord.node n USING (name)
	JOIN pg_catalog.pg_replication_slots s ON s.slot_name = repcoord.slot_name(w.worker_subscription) AND s.database = pg_catalog.current_database();

-- The bytes that the outbox keeps in a lane, from that position on.
CREATE FUNCTION repcoord.lane_size(lane int, kept pg_lsn) RETURNS bigint STABLE LANGUAGE sql AS $$
	SELECT coalesce((SELECT upto FROM repcoord.outbox WHERE lane = $1 ORDER BY commit_lsn DESC, ordinal DESC LIMIT 1)
		- (SELECT upto - length(frame) FROM repcoord.outbox WHERE lane = $1 AND commit_lsn >= kept ORDER BY commit_lsn, ordinal LIMIT 1), 0)
$$;

CREATE VIEW repcoord.outbox_shares AS
	SELECT slot_name, node_id, repcoord.lane_size(node_id, kept_lsn) + repcoord.lane_size(0, kept_lsn) AS bytes
	FROM repcoord.outbox_reader WHERE lost IS NULL;

-- Keeps a worker's share past the bound for as long as this session lasts, as for a long copy.
CREATE FUNCTION repcoord.attend_reader(node_id int) RETURNS void LANGUAGE sql AS $$
	SELECT pg_advisory_lock_shared(hashtext('repcoord reader'), node_id)
$$;

CREATE FUNCTION repcoord.is_attended(node_id int) RETURNS boolean LANGUAGE sql AS $$
	SELECT (repcoord.reader_place(node_id)).pid IS NOT NULL OR EXISTS (SELECT FROM pg_locks
		WHERE locktype = 'advisory' AND (classid, objid, objsubid) = (hashtext('repcoord reader')::oid, node_id::oid, 2)
			AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))
$$;

-- A worker asks this at the start of each round.
CREATE FUNCTION repcoord.inspect_reader(slot text,
	OUT is_known boolean, OUT lost text, OUT is_given_up boolean, OUT active_pid int, OUT confirmed_lsn pg_lsn, OUT wal_end pg_lsn)
SECURITY DEFINER LANGUAGE plpgsql AS $$
DECLARE
	r repcoord.outbox_reader;
BEGIN
	PERFORM repcoord.require_reader();
	FOR look IN 1..100 LOOP
		EXIT WHEN NOT EXISTS (SELECT FROM repcoord.workers_slots WHERE slot_name = slot);
		IF look = 100 THEN
			RAISE cannot_connect_now USING MESSAGE = 'the dispatcher has yet to take over this worker''s slot';
		END IF;
		PERFORM pg_sleep(0.02);
	END LOOP;

	lost := repcoord.outbox_problem();
	SELECT * INTO r FROM repcoord.outbox_reader WHERE slot_name = slot;
	SELECT r.slot_name IS NOT NULL, coalesce(r.lost, lost), r.is_given_up, p.pid, greatest(r.kept_lsn, p.acknowledged_lsn), repcoord.wal_end()
	INTO is_known, lost, is_given_up, active_pid, confirmed_lsn, wal_end FROM repcoord.reader_place(r.node_id) p;
	PERFORM repcoord.attend_reader(r.node_id) WHERE is_known;
END
$$;

-- Have the outbox keep a worker's changes from now on.  Returns false while the dispatcher has no slot.
CREATE FUNCTION repcoord.open_reader(slot text) RETURNS boolean SECURITY DEFINER LANGUAGE plpgsql AS $$
DECLARE
	worker int := (SELECT n.node_id FROM repcoord.worker w JOIN repcoord.node n USING (name) WHERE repcoord.slot_name(worker_subscription) = slot);
BEGIN
	PERFORM repcoord.require_reader();
	IF worker IS NULL THEN
		RAISE undefined_object USING MESSAGE = 'the hub has no such worker', HINT = 'Call repcoord.add_worker() on the hub.';
	ELSIF repcoord.outbox_problem() IS NOT NULL THEN
		IF repcoord.dispatcher_failure() IS NOT NULL THEN
			RAISE cannot_connect_now USING MESSAGE = 'the dispatcher cannot work: ' || repcoord.dispatcher_failure();
		END IF;
		RETURN false;
	END IF;

	-- The dispatcher deletes this row before it gives up its readers.
	PERFORM FROM repcoord.outbox_position FOR KEY SHARE;
	IF NOT FOUND THEN
		RETURN false;
	END IF;
	DELETE FROM repcoord.outbox_reader WHERE slot_name = slot OR node_id = worker;
	INSERT INTO repcoord.outbox_reader VALUES (slot, worker, repcoord.wal_end());
	PERFORM repcoord.attend_reader(worker);
	RETURN true;
END
$$;

-- A copy's snapshot takes a WAL sender and a slot for a moment, so only a few workers take one at a time.  The caller
-- unlocks the turn that this returns.  One that has waited for long goes without.
CREATE FUNCTION repcoord.await_snapshot_turn() RETURNS int SECURITY DEFINER LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.require_reader();
	FOR look IN 1..600 LOOP
		FOR turn IN 1..3 LOOP
			IF pg_try_advisory_lock(hashtext('repcoord snapshot'), turn) THEN
				RETURN turn;
			END IF;
		END LOOP;
		PERFORM pg_sleep(0.05);
	END LOOP;
	RETURN NULL;
END
$$;

-- See outbox/feed.c.
CREATE PROCEDURE repcoord.feed(slot text, run uuid, start pg_lsn, stop pg_lsn, compress boolean)
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_feed';
