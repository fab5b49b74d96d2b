-- Purging old conflicts, entries of the DDL log and row versions.

-- Go on with the purge of row versions.  Returns the state for the next call.
--
-- A version is needed while an older change can still arrive.  None can, once every
-- subscriber has had all that we wrote, and we have since had all that our sources wrote.
CREATE FUNCTION repcoord.purge_versions(state jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	delay text;
BEGIN
	IF state IS NULL THEN
		RETURN (SELECT jsonb_build_object('before', pg_snapshot_xmin(pg_current_snapshot())::text,
			'sent', repcoord.mark_position()) WHERE EXISTS (SELECT FROM repcoord.row_version));
	ELSIF NOT state ? 'marks' THEN
		IF EXISTS (SELECT FROM repcoord.subscriber_slots JOIN pg_replication_slots USING (slot_name)
				   WHERE confirmed_flush_lsn < (state->>'sent')::pg_lsn) THEN
			RETURN state;
		END IF;
		state := state || '{"marks": {}}';
	END IF;

	IF EXISTS (SELECT FROM repcoord.local_streams s WHERE s.state <> 'streaming') THEN
		RETURN state;
	END IF;
	SELECT * INTO state, delay FROM repcoord.await_sources(state);
	IF delay IS NOT NULL THEN
		RETURN state;
	END IF;

	PERFORM repcoord.lock_versions();
	DELETE FROM repcoord.row_version WHERE ctid = ANY (ARRAY(
		SELECT ctid FROM repcoord.row_version WHERE written_by < (state->>'before')::xid8 LIMIT 1000000));
	RETURN NULL;
END
$$;

CREATE FUNCTION repcoord.purge() RETURNS void LANGUAGE sql SET lock_timeout = '2s' AS $$
	DELETE FROM repcoord.conflict
	WHERE detected_at < now() - current_setting('repcoord.conflict_retention')::interval AND resolution <> 'parked';
	DELETE FROM repcoord.ddl_entry
	WHERE logged_at < now() - current_setting('repcoord.conflict_retention')::interval AND state <> 'failed';
	WITH old AS (DELETE FROM repcoord.purge_state RETURNING state)
	INSERT INTO repcoord.purge_state SELECT next FROM repcoord.purge_versions((TABLE old)) next WHERE next IS NOT NULL;
$$;

-- Is a purge worth a process?
CREATE FUNCTION repcoord.may_purge() RETURNS boolean LANGUAGE sql SET lock_timeout = '50ms' AS $$
	SELECT EXISTS (SELECT FROM repcoord.row_version)
		OR (SELECT min(detected_at) FROM repcoord.conflict WHERE resolution <> 'parked') < oldest
		OR (SELECT min(logged_at) FROM repcoord.ddl_entry WHERE state <> 'failed') < oldest
	FROM (SELECT now() - current_setting('repcoord.conflict_retention')::interval) kept (oldest)
$$;

-- A position that the purge waits for may belong to the history that the source has left.
CREATE FUNCTION repcoord.on_source_replaced_in_ops(subscription uuid) RETURNS void LANGUAGE sql AS $$
	DELETE FROM repcoord.purge_state
$$;
