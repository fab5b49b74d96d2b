-- prepare_upgrade() and finish_upgrade().
--
-- pg_upgrade drops origins, and most slots.  So the node is brought to a point at which it
-- needs neither:
--
--   freeze    replicated tables refuse writes
--   receive   what the sources have committed is applied
--   stop      the apply workers exit, and their positions go into our own table
--   send      every subscriber and mirror confirms all that there is, and its slot is dropped
--
-- Afterwards each slot is made anew, and repcoord.handover tells its subscriber that
-- nothing lies between the two.  A hub's readers count as slots, and have the dispatcher's between them.  A mirror copies its tables again.  Either call may be repeated.

CREATE FUNCTION repcoord.refuse_while_upgrading() RETURNS trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_refuse_while_upgrading';

-- Returns false if no table is left.  One table a transaction keeps writers from deadlocking with us.
-- A write through a parent table, or by a core subscription, fires no statement trigger of this one.
CREATE FUNCTION repcoord.freeze_next_table() RETURNS boolean
LANGUAGE plpgsql SET repcoord.replicate_ddl = off SET lock_timeout = '10s' AS $$
DECLARE
	tbl regclass := (SELECT member FROM repcoord.rule, repcoord.tree(relid) member
		WHERE NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = member AND tgname = 'repcoord_upgrade') LIMIT 1);
BEGIN
	IF tbl IS NOT NULL THEN
		EXECUTE format('CREATE TRIGGER repcoord_upgrade BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %1$s '
			'FOR EACH STATEMENT EXECUTE FUNCTION repcoord.refuse_while_upgrading(); '
			'ALTER TABLE ONLY %1$s ENABLE ALWAYS TRIGGER repcoord_upgrade', tbl);
	END IF;
	IF (SELECT relkind = 'r' FROM pg_class WHERE oid = tbl) THEN
		EXECUTE format('CREATE OR REPLACE TRIGGER repcoord_upgrade_rows AFTER INSERT OR UPDATE OR DELETE ON %1$s '
			'FOR EACH ROW EXECUTE FUNCTION repcoord.refuse_while_upgrading(); '
			'ALTER TABLE ONLY %1$s ENABLE ALWAYS TRIGGER repcoord_upgrade_rows', tbl);
	END IF;
	RETURN tbl IS NOT NULL;
END
$$;

-- A transaction that wrote before the tables refused it may still commit.
CREATE FUNCTION repcoord.await_writers() RETURNS text LANGUAGE sql AS $$
	SELECT coalesce('process ' || pid, 'a prepared transaction') || format(' is still writing to table %s', relation::regclass)
	FROM pg_locks WHERE locktype = 'relation' AND granted AND mode NOT IN ('AccessShareLock', 'RowShareLock', 'ShareUpdateExclusiveLock')
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
		AND relation IN (SELECT tgrelid FROM pg_trigger WHERE tgname = 'repcoord_upgrade')
		AND NOT EXISTS (SELECT FROM pg_stat_activity a WHERE a.pid = pg_locks.pid AND backend_type LIKE 'repcoord %')
	LIMIT 1
$$;

-- The slots and readers that are not lost.
CREATE VIEW repcoord.subscribers_places AS
	SELECT slot_name, format('the subscriber of slot "%s"', slot_name) AS holder, active, confirmed_flush_lsn AS confirmed_lsn
	FROM repcoord.subscriber_slots JOIN pg_catalog.pg_replication_slots USING (slot_name) WHERE wal_status <> 'lost'
	UNION ALL
	SELECT r.slot_name, format('worker "%s"', n.name), p.pid IS NOT NULL, greatest(kept_lsn, acknowledged_lsn)
	FROM repcoord.outbox_reader r JOIN repcoord.node n ON (n.node_id, n.role) = (r.node_id, 'worker'), repcoord.reader_place(r.node_id) p
	WHERE lost IS NULL AND (repcoord.outbox_problem() IS NULL OR r.slot_name IN (SELECT slot_name FROM repcoord.handover WHERE start_lsn IS NULL));

CREATE FUNCTION repcoord.await_subscribers(mark pg_lsn) RETURNS text LANGUAGE sql AS $$
	SELECT holder || CASE WHEN active THEN ' is catching up' ELSE ' is not connected, or is still copying: let it go on, or '
		|| CASE WHEN holder LIKE 'worker%' THEN 'remove it' ELSE 'drop the slot' END END
	FROM repcoord.subscribers_places
	WHERE confirmed_lsn < mark AND slot_name NOT IN (SELECT slot_name FROM repcoord.handover WHERE start_lsn IS NULL)
	ORDER BY active LIMIT 1
$$;

CREATE FUNCTION repcoord.drop_slot(slot text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
	PERFORM pg_terminate_backend(active_pid, 1000) FROM pg_replication_slots WHERE slot_name = slot AND active;
	PERFORM pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = slot;
	RETURN true;
EXCEPTION WHEN object_in_use THEN
	RETURN false;
END
$$;

CREATE FUNCTION repcoord.prepare_upgrade_poll(state jsonb, timeout interval) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	delay text;
BEGIN
	PERFORM repcoord.require_node() WHERE repcoord.standing() <> 'upgrading';
	state := repcoord.begin_waiting(state);

	IF repcoord.standing() = 'sound' THEN
		IF NOT state ? 'synced' THEN
			SELECT * INTO state, delay FROM repcoord.await_fleet(state);

			-- A mirror that is in trouble can be mended only before the freeze.
			IF delay IS NULL THEN
				state := state || jsonb_build_object('mirrored', coalesce(state->>'mirrored', repcoord.mark_position()::text));
				delay := repcoord.raise_event('position_awaited', state->>'mirrored') #>> '{}';
			END IF;
			RETURN CASE WHEN delay IS NULL THEN state || '{"synced": true, "marks": {}}'
				ELSE repcoord.keep_waiting(state, delay, timeout) END;
		END IF;
		PERFORM repcoord.lock_configuration();
		IF NOT repcoord.freeze_next_table() THEN
			-- A subscriber may have yet to hear of the last handover.
			DELETE FROM repcoord.handover WHERE slot_name NOT IN (SELECT slot_name FROM repcoord.subscribers_places);
			UPDATE repcoord.incarnation SET upgrade = 'frozen';
		END IF;
		RETURN state || '{"at_once": true}';
	ELSIF repcoord.standing() = 'frozen' THEN
		delay := repcoord.await_writers();
		IF delay IS NULL THEN
			SELECT * INTO state, delay FROM repcoord.await_sources(state);
		END IF;
		UPDATE repcoord.incarnation SET upgrade = 'drained' WHERE delay IS NULL;
	ELSIF NOT repcoord.is_settled() THEN
		delay := 'the apply workers are stopping';
	ELSIF NOT state ? 'final' THEN
		UPDATE repcoord.subscription SET start_lsn = greatest(start_lsn, pg_replication_origin_progress(repcoord.origin_name(id), true))
		WHERE start_lsn IS NOT NULL AND pg_replication_origin_oid(repcoord.origin_name(id)) IS NOT NULL;
		state := state || jsonb_build_object('final', repcoord.mark_position());
	ELSIF NOT state ? 'sent' THEN
		delay := repcoord.raise_event('position_awaited', state->>'final') #>> '{}';
		delay := coalesce(delay, repcoord.await_subscribers((state->>'final')::pg_lsn));
		IF delay IS NULL THEN
			INSERT INTO repcoord.handover AS h SELECT slot_name, (state->>'final')::pg_lsn
			FROM repcoord.subscribers_places
			ON CONFLICT (slot_name) DO UPDATE SET final_lsn = excluded.final_lsn, start_lsn = NULL, history = NULL
			WHERE h.start_lsn IS NOT NULL;
			state := state || '{"sent": true}';
		END IF;
	ELSIF (SELECT bool_and(repcoord.drop_slot(slot_name))
			FROM (TABLE repcoord.subscriber_slots UNION ALL TABLE repcoord.held_by_mirrors UNION ALL SELECT repcoord.outbox_slot()) slots) IS NOT FALSE THEN
		RETURN NULL;
	END IF;
	RETURN repcoord.keep_waiting(state, delay, timeout);
END
$$;

CREATE FUNCTION repcoord.hand_over_outbox() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	start pg_lsn := (pg_create_logical_replication_slot(repcoord.outbox_slot(), 'repcoord')).lsn;
BEGIN
	DELETE FROM repcoord.outbox;
	DELETE FROM repcoord.outbox_position;
	INSERT INTO repcoord.outbox_position VALUES (start);
	UPDATE repcoord.outbox_reader SET kept_lsn = start;
	UPDATE repcoord.handover SET start_lsn = start, history = (SELECT repcoord.history_of(repcoord.describe_source(NULL)))
	WHERE start_lsn IS NULL AND slot_name IN (SELECT slot_name FROM repcoord.outbox_reader);
END
$$;

CREATE FUNCTION repcoord.finish_upgrade_poll(state jsonb) RETURNS jsonb
LANGUAGE plpgsql SET repcoord.replicate_ddl = off AS $$
DECLARE
	slot text := (SELECT min(slot_name) FROM repcoord.handover WHERE start_lsn IS NULL);
	tbl regclass := (SELECT min(tgrelid) FROM pg_trigger WHERE tgname = 'repcoord_upgrade');
	start pg_lsn;
BEGIN
	PERFORM repcoord.require_node() WHERE repcoord.standing() <> 'upgrading';
	PERFORM repcoord.check_settings() WHERE state IS NULL;

	-- A slot can be made only in a transaction that has written nothing.
	IF slot IN (SELECT slot_name FROM repcoord.outbox_reader) THEN
		PERFORM repcoord.hand_over_outbox() WHERE repcoord.drop_slot(repcoord.outbox_slot());
	ELSIF slot IS NOT NULL THEN
		IF repcoord.drop_slot(slot) THEN
			start := (pg_create_logical_replication_slot(slot, 'repcoord')).lsn;
			UPDATE repcoord.handover SET start_lsn = start, history = repcoord.history_of(repcoord.describe_source(slot))
			WHERE slot_name = slot;
		END IF;
	ELSIF repcoord.standing() <> 'sound' THEN
		PERFORM repcoord.lock_configuration();
		PERFORM pg_replication_origin_create(o) FROM repcoord.subscription, repcoord.origin_name(id) o
		WHERE pg_replication_origin_oid(o) IS NULL;

		-- Another copy of the prepared cluster may have been finished, and have issued ids.
		IF repcoord.standing() = 'upgrading' THEN
			PERFORM repcoord.lock_sequence(seq) FROM repcoord.managed_sequence ORDER BY seq;
			INSERT INTO repcoord.fenced_sequence SELECT seq, pg_sequence_last_value(seq) FROM repcoord.managed_sequence;
			PERFORM repcoord.exhaust_sequence(seq) FROM repcoord.managed_sequence;
			PERFORM repcoord.take_over();
		ELSE
			PERFORM repcoord.seal_node(), repcoord.fleet_changed();
		END IF;
		PERFORM repcoord.raise_event('node_rejoined');
	ELSIF tbl IS NOT NULL THEN
		EXECUTE (SELECT string_agg(format('DROP TRIGGER %I ON %s', tgname, tbl), '; ') FROM pg_trigger
			WHERE tgrelid = tbl AND tgname IN ('repcoord_upgrade', 'repcoord_upgrade_rows'));
	ELSE
		RETURN NULL;
	END IF;
	RETURN '{"at_once": true}';
END
$$;

CREATE PROCEDURE repcoord.prepare_upgrade(timeout interval = '10 min')
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_run_steps';
COMMENT ON ROUTINE repcoord.prepare_upgrade IS 'bring this node to rest for pg_upgrade';

CREATE PROCEDURE repcoord.finish_upgrade()
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_run_steps';
COMMENT ON ROUTINE repcoord.finish_upgrade IS 'take up work after pg_upgrade';
