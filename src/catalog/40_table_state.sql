-- The state of a subscribed table.  Only this file writes repcoord.subscribed_table.
--
--                     restart_table()
--                           |
--          +----------------+-------------------+
--          | new here       | has had rows      | needs no copy
--          v                v                   |
--       waiting        reconciling <---------+  |
--          |                |                |  |      reconcile_table(): a gap, or DDL
--          +-------+--------+                |  |      rejoin_tables(): the position is lost
--                  | finish_copy()           |  |      check_behind(): the slot has moved on
--          +-------+--------+                |  |
--          | stream went on | stream waited  |  |
--          v                v                |  |
--    ready, behind -----> ready <------------|--+
--          |  advance_table() |              |
--          +------------------+--------------+
--
-- A table that is waiting or reconciling is due for a copy, and the stream passes over its
-- changes.  A copy that fails leaves the state as it was.  One that is behind gets the changes
-- since its copy's snapshot from a stretch of the stream that is sent again.  One that
-- needs_history() gets those from its resume_lsn up to that snapshot first: see subscribe/copy/history.c.

-- On a worker: tenants whose rows may have been left to a copy are served once there is none to wait for.
CREATE FUNCTION repcoord.serve_due_tenants() RETURNS void LANGUAGE sql AS $$
	UPDATE repcoord.held_tenant SET state = 'serving', since = clock_timestamp()
	WHERE state = 'due' AND CASE WHEN EXISTS (SELECT FROM repcoord.held_tenant WHERE state = 'due') THEN NOT EXISTS (
		SELECT FROM repcoord.subscribed_table JOIN repcoord.tracked_table ON relid = target
		WHERE tenant_column IS NOT NULL AND published AND (state <> 'ready' OR behind)) END
$$;

-- The row that a table has once its rule or its target has changed.  "old" is null if it had none.
-- The stream has got as far as "applied", and its slot has all from "kept" on.
CREATE FUNCTION repcoord.restart_table(old repcoord.subscribed_table, subscription uuid, source_id oid, target regclass,
	signature text, size bigint, first_state text, applied pg_lsn, kept pg_lsn)
RETURNS repcoord.subscribed_table LANGUAGE sql AS $$
	SELECT subscription, source_id, old.source_name, target, true, signature, old.replicates_deletes, size,
		old.scope_column, old.scope_value,
		CASE WHEN has_rows THEN 'reconciling' ELSE first_state END, NULL::pg_lsn,
		CASE WHEN has_rows THEN old.synced_at ELSE clock_timestamp() END, 0::bigint,
		NULL, 0, NULL::timestamptz, 0::bigint, false, old.rejoining IS TRUE, old.keeps_extra IS TRUE,
		CASE WHEN old.source_id IS DISTINCT FROM source_id THEN kept
			WHEN old.state <> 'ready' THEN old.resume_lsn
			WHEN old.behind THEN old.sync_lsn
			ELSE greatest(old.sync_lsn, applied) END,
		NULL::oid[], old.edits_only, old.filtered, old.heard
	FROM (SELECT old.target = target AND old.state <> 'waiting') was (has_rows)
$$;

-- Enter such a row, or one whose name, scope or deletes have changed.
CREATE FUNCTION repcoord.store_table(t repcoord.subscribed_table) RETURNS void LANGUAGE sql AS $$
	DELETE FROM repcoord.subscribed_table WHERE (subscription, source_id) = (t.subscription, t.source_id);
	INSERT INTO repcoord.subscribed_table VALUES (t.*);
$$;

-- The rows are in the caller's transaction.  Returns null if they are of a rule or a target that has since changed.
CREATE FUNCTION repcoord.finish_copy(subscription uuid, source_id oid, signature text, target oid, snapshot pg_lsn,
	rows bigint, behind boolean)
RETURNS boolean LANGUAGE sql AS $$
	UPDATE repcoord.subscribed_table SET state = 'ready', behind = $7, sync_lsn = snapshot, synced_at = clock_timestamp(),
		rows_copied = rows, error = NULL, failures = 0, retry_at = NULL, conflicts_counted = 0, rejoining = false,
		resume_lsn = NULL, partitions = NULL
	WHERE (subscription, source_id, signature, target) = ($1, $2, $3, $4) AND state <> 'ready' RETURNING true
$$;

CREATE FUNCTION repcoord.fail_copy(subscription uuid, source_id oid, error text, delay interval, conflicts_counted bigint)
RETURNS void LANGUAGE sql AS $$
	UPDATE repcoord.subscribed_table
	SET error = $3, failures = failures + 1, retry_at = clock_timestamp() + delay, conflicts_counted = $5
	WHERE (subscription, source_id) = ($1, $2)
$$;

CREATE FUNCTION repcoord.retry_copies(subscription uuid) RETURNS void LANGUAGE sql AS $$
	UPDATE repcoord.subscribed_table SET retry_at = NULL WHERE subscription = $1 AND retry_at IS NOT NULL
$$;

-- The origin may be further on, so a table that is behind or due for a copy keeps a position of its own.
-- Returns null if the table is gone.
CREATE FUNCTION repcoord.advance_table(subscription uuid, source_id oid, lsn pg_lsn, behind boolean) RETURNS boolean
LANGUAGE sql AS $$
	UPDATE repcoord.subscribed_table SET behind = $4 AND state = 'ready',
		sync_lsn = CASE WHEN state = 'ready' THEN greatest(sync_lsn, lsn) ELSE sync_lsn END,
		resume_lsn = CASE WHEN state <> 'ready' THEN greatest(resume_lsn, lsn) END
	WHERE (subscription, source_id) = ($1, $2);
	SELECT repcoord.serve_due_tenants() WHERE NOT $4;
	SELECT true FROM repcoord.subscribed_table WHERE (subscription, source_id) = ($1, $2);
$$;

-- A new slot has nothing from before its start.
CREATE FUNCTION repcoord.resume_tables_at(subscription uuid, start pg_lsn) RETURNS void LANGUAGE sql AS $$
	UPDATE repcoord.subscribed_table SET resume_lsn = start, partitions = NULL WHERE subscription = $1 AND state <> 'ready'
$$;

-- A copy from after the stream's position has missed nothing.  One from before the slot's cannot catch up.
CREATE FUNCTION repcoord.check_behind(subscription uuid, slot_lsn pg_lsn, stream_lsn pg_lsn) RETURNS void LANGUAGE sql AS $$
	UPDATE repcoord.subscribed_table SET behind = false, state = CASE WHEN sync_lsn < slot_lsn THEN 'reconciling' ELSE state END,
		resume_lsn = CASE WHEN sync_lsn < slot_lsn THEN slot_lsn END
	WHERE subscription = $1 AND behind AND (sync_lsn < slot_lsn OR sync_lsn >= stream_lsn);
	SELECT repcoord.serve_due_tenants();
$$;

-- The transaction that commits at "commit_lsn" has left out something, perhaps of just one partition.  The rest of it
-- is applied.  Where rows have neither key nor birth, only a whole copy can pair those of a partition that returns.
CREATE FUNCTION repcoord.reconcile_table(subscription uuid, source_id oid, commit_lsn pg_lsn, partition oid) RETURNS void
LANGUAGE sql AS $$
	UPDATE repcoord.subscribed_table SET state = CASE state WHEN 'waiting' THEN state ELSE 'reconciling' END, behind = false,
		resume_lsn = CASE state WHEN 'ready' THEN commit_lsn + 1 ELSE resume_lsn END,
		partitions = CASE WHEN $4 IS NOT NULL AND (state = 'ready' OR partitions IS NOT NULL) AND NOT repcoord.is_versioned(target)
			AND (replicates_deletes OR target IN (SELECT relid FROM repcoord.tracked_table)
				OR EXISTS (SELECT FROM pg_index WHERE indrelid = target AND indisprimary))
			THEN array_remove(partitions, $4) || $4 END
	WHERE (subscription, source_id) = ($1, $2)
$$;

-- Where the stream is only behind, what it has written itself is merely out of date.
CREATE FUNCTION repcoord.rejoin_tables(subscription uuid, keep_extra boolean, is_only_behind boolean) RETURNS void LANGUAGE sql AS $$
	UPDATE repcoord.subscribed_table SET state = CASE state WHEN 'waiting' THEN state ELSE 'reconciling' END,
		rejoining = rejoining OR NOT (is_only_behind AND replicates_deletes), keeps_extra = keeps_extra OR keep_extra,
		sync_lsn = NULL, resume_lsn = NULL, partitions = NULL,
		behind = false, error = NULL, failures = 0, retry_at = NULL, conflicts_counted = 0
	WHERE subscription = $1
$$;

-- A table that its source has stopped publishing keeps its row and its state, in case it comes back.
CREATE FUNCTION repcoord.unpublish_other_tables(subscription uuid, published_ids oid[]) RETURNS void LANGUAGE sql AS $$
	UPDATE repcoord.subscribed_table SET published = false
	WHERE subscription = $1 AND published AND source_id NOT IN (SELECT unnest(published_ids))
$$;

CREATE FUNCTION repcoord.forget_table(subscription uuid, source_id oid) RETURNS void LANGUAGE sql AS $$
	DELETE FROM repcoord.subscribed_table WHERE (subscription, source_id) = ($1, $2)
$$;

-- The rest leave the state as it is.

-- "ids" maps the source's old OIDs to its new ones.  The two may overlap, so no row is updated in place.
CREATE FUNCTION repcoord.renumber_tables(subscription uuid, ids jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	tables repcoord.subscribed_table[] := ARRAY(SELECT t FROM repcoord.subscribed_table t WHERE t.subscription = $1);
BEGIN
	DELETE FROM repcoord.subscribed_table t WHERE t.subscription = $1;
	INSERT INTO repcoord.subscribed_table SELECT new.* FROM unnest(tables) t,
		jsonb_populate_record(t, jsonb_build_object('source_id', ids->t.source_id::text)) new
	WHERE ids ? t.source_id::text;
END
$$;

CREATE FUNCTION repcoord.set_source_name(subscription uuid, source_id oid, name text) RETURNS void LANGUAGE sql AS $$
	UPDATE repcoord.subscribed_table SET source_name = name WHERE (subscription, source_id) = ($1, $2)
$$;

CREATE FUNCTION repcoord.rename_scope_column(tbl oid, old text, new text) RETURNS void LANGUAGE sql AS $$
	UPDATE repcoord.subscribed_table SET scope_column = new WHERE target = tbl AND scope_column = old
$$;

-- For rows that came by other means, and follow the source's rule already.
CREATE FUNCTION repcoord.accept_signature(subscription uuid, source_id oid, signature text) RETURNS void LANGUAGE sql AS $$
	UPDATE repcoord.subscribed_table SET signature = $3 WHERE (subscription, source_id) = ($1, $2)
$$;

CREATE FUNCTION repcoord.mark_tables_synced(subscription uuid) RETURNS void LANGUAGE sql AS $$
	UPDATE repcoord.subscribed_table SET synced_at = clock_timestamp() WHERE subscription = $1
$$;
