-- Purging old conflicts, entries of the DDL log, and the entries of tracked tables.  See ops/purge.c.
--
-- An entry is needed while a change that does not know it can still arrive.  None can, once each of
-- the table's sources has had the entry, and we have since had all that they wrote.  So a purge
--
--   asks      each source how far it has had our entries, and for its position
--   awaits    that position, and records the answer in repcoord.table_peer
--   settles   each table up to the lowest of its sources' answers
--   sweeps    the entries from before that, a stretch of pages at a time
--
-- A source that is away holds the entries back.  One that has been removed does so for 30 days, in case it returns.
-- So does an arriving tenant, whose rows must not pass its deletes.

CREATE FUNCTION repcoord.return_period() RETURNS interval IMMUTABLE LANGUAGE sql AS $$ SELECT interval '30 days' $$;

-- A "time" before which all that was stored here has committed, and an "xid" below which all has.  Null while
-- a transaction stays prepared, as nothing says when that began.
CREATE FUNCTION repcoord.cut() RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	cut timestamptz := clock_timestamp();
	pending xid[];
BEGIN
	PERFORM pg_stat_clear_snapshot();
	cut := least(cut, (SELECT min(coalesce(xact_start, backend_start)) FROM pg_stat_activity
		WHERE datname = current_database() AND backend_xid IS NOT NULL)) - interval '1 us';
	pending := ARRAY(SELECT transaction FROM pg_prepared_xacts WHERE database = current_database());
	FOR look IN 1..50 LOOP
		IF NOT EXISTS (SELECT FROM pg_prepared_xacts WHERE transaction = ANY (pending)) THEN
			RETURN jsonb_build_object('time', cut, 'xid', pg_snapshot_xmin(pg_current_snapshot()));
		END IF;
		PERFORM pg_sleep(0.02);
	END LOOP;
	RETURN NULL;
END
$$;

-- The sources of each tracked table.  A worker's hub is one even if it sends nothing of the table.  One that has just become
-- shared is not abreast while its stream still takes it for what it was: its copy must find that nothing has been seen.
CREATE VIEW repcoord.tracked_sources AS
	SELECT x.relid, s.id AS subscription, s.source_uuid AS node, coalesce(t.source_id, f.hub_relid) AS source_id,
		t.state = 'ready' AND NOT t.behind AND (t.heard OR f.kind IS DISTINCT FROM 'shared') OR t.state IS NULL AND NOT s.from_worker AND f.kind = 'collected' AS is_abreast
	FROM repcoord.tracked_table x CROSS JOIN repcoord.subscription_detail s
	LEFT JOIN repcoord.subscribed_table t ON t.subscription = s.id AND t.target = x.relid AND t.published
	LEFT JOIN repcoord.fleet_table f ON s.in_fleet AND f.relid = x.relid AND f.kind <> 'distributed'
	WHERE t.target IS NOT NULL OR f.relid IS NOT NULL;

-- A purge asks this of its sources.  "seen" has the tables that take the asking node's changes.  "passed_on" is how
-- far all other sources have had ours: a node that joins a mesh has yet to subscribe to them.  "follows" has the
-- asking node's history, as our streams from it know that.
CREATE FUNCTION repcoord.serve_progress(node uuid) RETURNS jsonb SECURITY DEFINER LANGUAGE plpgsql AS $$
DECLARE
	answer jsonb;
BEGIN
	PERFORM repcoord.require_peer(), repcoord.require_library();
	SELECT jsonb_build_object('seen', coalesce(jsonb_object_agg(relid::oid::text, coalesce(p.seen, '2000-01-01 00:00+00')), '{}'))
	INTO answer FROM repcoord.tracked_sources s LEFT JOIN repcoord.table_peer p USING (relid, node) WHERE s.node = $1;
	answer := answer || jsonb_build_object('cut', repcoord.cut(), 'seal', repcoord.seal(), 'passed_on', (
		SELECT jsonb_object_agg(relid::oid::text, lowest) FROM (
			SELECT relid, min(coalesce(p.acknowledged, '2000-01-01 00:00+00'))
			FROM repcoord.tracked_sources s LEFT JOIN repcoord.table_peer p USING (relid, node)
			WHERE s.node <> $1 AND relid NOT IN (SELECT relid FROM repcoord.fleet_table) GROUP BY relid) others (relid, lowest)));
	answer := answer || jsonb_build_object('follows', ARRAY(
		SELECT history FROM repcoord.subscription WHERE history IS NOT NULL AND id IN (SELECT subscription FROM repcoord.tracked_sources s WHERE s.node = $1)));
	RETURN answer || jsonb_build_object('mark', repcoord.mark_for(node));
END
$$;

-- A source may have entries of commits that we have lost, and does not send those.  So what we have seen of it stays
-- as it is, until it has proven its place in our present history or has us read its tables again.
CREATE FUNCTION repcoord.ask_sources() RETURNS jsonb LANGUAGE sql AS $$
	SELECT coalesce(jsonb_object_agg(s.id, answer.value::jsonb || jsonb_build_object('history', x.history, 'start', x.start_lsn)), '{}')
	FROM repcoord.local_streams s JOIN repcoord.subscription x USING (id) JOIN repcoord.connection c USING (id), repcoord.local_node l,
		LATERAL (SELECT * FROM repcoord.try_remote(c.dsn, s.source, format('SELECT repcoord.serve_progress(%L)', l.uuid))
			WHERE s.state = 'streaming' AND s.id IN (SELECT subscription FROM repcoord.tracked_sources)) answer
	WHERE answer.value::jsonb->'cut' <> 'null' AND answer.value::jsonb->'seal' = x.history->'seal' AND NOT EXISTS (
		SELECT FROM repcoord.elements(answer.value::jsonb->'follows') h
		WHERE h ? 'lost' OR (h->>'edition', h->>'run') IS DISTINCT FROM (l.edition::text, (SELECT id::text FROM repcoord.runs() WHERE ended IS NULL)))
$$;

-- Record the answers of the sources whose positions have been reached.  Returns those that are still awaited.
CREATE FUNCTION repcoord.take_answers(answers jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	a record;
	t record;
	awaited jsonb := '{}';
BEGIN
	FOR a IN SELECT s.id, x.in_fleet, e.value AS answer, s.applied_lsn >= (e.value->>'mark')::pg_lsn AS is_reached
			FROM jsonb_each(answers) e JOIN repcoord.local_streams s ON s.id = e.key::uuid JOIN repcoord.subscription x USING (id)
			WHERE s.state = 'streaming' AND (x.history, x.start_lsn) = (e.value->'history', (e.value->>'start')::pg_lsn) LOOP
		IF NOT a.is_reached THEN
			awaited := awaited || jsonb_build_object(a.id, a.answer);
			CONTINUE;
		END IF;

		-- A change of direction replaces a table's row, and starts what has been seen anew.
		FOR t IN SELECT s.* FROM repcoord.tracked_sources s JOIN repcoord.tracked_table x USING (relid)
				WHERE subscription = a.id AND is_abreast FOR KEY SHARE OF x SKIP LOCKED LOOP
			PERFORM repcoord.note_seen(t.relid, t.node, a.answer->'cut');

			-- One that does not take our changes has no more that are older than its cut.  In a fleet it has ceased to, and may return.
			UPDATE repcoord.table_peer
			SET acknowledged = coalesce((a.answer->'seen'->>t.source_id::text)::timestamptz,
					CASE WHEN a.in_fleet THEN acknowledged ELSE (a.answer #>> '{cut,time}')::timestamptz END),
				passed_on = coalesce(a.answer->'passed_on'->>t.source_id::text, 'infinity')::timestamptz
			WHERE (relid, node) = (t.relid, t.node);
		END LOOP;
	END LOOP;
	RETURN awaited;
END
$$;

-- A peer is outdated once this has passed what it has seen, so a node that is on its own moves it only to purge
-- something.  A former worker keeps the versions of its rows for good: of it and its hub, only one may be outdated.
CREATE FUNCTION repcoord.settle_tables() RETURNS void LANGUAGE sql AS $$
	WITH holds AS (
		SELECT relid, coalesce(least(p.acknowledged, p.passed_on), '2000-01-01 00:00+00') AS until
		FROM repcoord.tracked_sources LEFT JOIN repcoord.table_peer p USING (relid, node)
		UNION ALL
		SELECT relid, since - interval '1 us' FROM repcoord.colocated_tables, (SELECT min(since) FROM repcoord.held_tenant WHERE state = 'arriving') first (since)
		UNION ALL
		SELECT relid, p.acknowledged FROM repcoord.table_peer p JOIN repcoord.tracked_table x USING (relid), repcoord.local_node l
		WHERE p.heard_at > now() - repcoord.return_period()
			OR x.kind = 'versions' AND l.role = 'peer' AND relid IN (SELECT relid FROM repcoord.fleet_history)),
	due AS (
		SELECT x.relid, least(cut, (SELECT min(until) FROM holds WHERE relid = x.relid)) AS until
		FROM repcoord.tracked_table x, (SELECT (repcoord.cut()->>'time')::timestamptz OFFSET 0) own (cut) WHERE cut IS NOT NULL)
	UPDATE repcoord.tracked_table x SET settled_at = until FROM due
	WHERE due.relid = x.relid AND until > settled_at AND (x.relid IN (SELECT relid FROM repcoord.tracked_sources)
		OR EXISTS (SELECT FROM repcoord.row_version WHERE relid = x.relid AND stored_at <= until)
		OR EXISTS (SELECT FROM repcoord.cleared_rows WHERE relid = x.relid AND stored_at <= until))
$$;

-- Totals last as long as their row, and for return_period() after it.  An entry that stays gets its time for
-- good, as the server forgets when old transactions committed.  This waits for no writer.
CREATE FUNCTION repcoord.sweep_entries(first tid, next tid) RETURNS void LANGUAGE sql SET enable_seqscan = off AS $$
	DELETE FROM repcoord.row_version WHERE ctid = ANY (ARRAY(
		SELECT v.ctid FROM repcoord.row_version v JOIN (
			SELECT relid, settled_at, kind = 'versions' AND relid IN (SELECT relid FROM repcoord.conflict_policy WHERE policy = 'counter')
			FROM repcoord.tracked_table) x (relid, settled_at, has_totals) USING (relid)
		WHERE v.ctid >= first AND v.ctid < next AND v.stored_at <= x.settled_at AND (NOT has_totals OR v.details IS NULL
			OR v.deleted AND v.stored_at < now() - repcoord.return_period())
		FOR UPDATE OF v SKIP LOCKED));
	UPDATE repcoord.row_version SET time = repcoord.version_time(time, at_commit, xmin), at_commit = false WHERE ctid = ANY (ARRAY(
		SELECT ctid FROM repcoord.row_version
		WHERE ctid >= first AND ctid < next AND at_commit AND stored_at < now() - interval '10 min'
			AND relid IN (SELECT relid FROM repcoord.tracked_table WHERE kind = 'versions')
		FOR UPDATE SKIP LOCKED));
$$;

CREATE FUNCTION repcoord.purge_records() RETURNS void LANGUAGE sql AS $$
	DELETE FROM repcoord.conflict
	WHERE detected_at < now() - current_setting('repcoord.conflict_retention')::interval AND resolution <> 'parked';
	DELETE FROM repcoord.ddl_entry
	WHERE logged_at < now() - current_setting('repcoord.conflict_retention')::interval AND state <> 'failed';
	DELETE FROM repcoord.refusal WHERE refused_at < now() - interval '1 day';
	DELETE FROM repcoord.row_version WHERE deleted AND stored_at < now() - repcoord.return_period() AND relid = ANY (ARRAY(
		SELECT relid FROM repcoord.fleet_history, repcoord.local_node WHERE role = 'peer'));
	DELETE FROM repcoord.moved_partition WHERE repcoord.qualified(partition) IS NULL;
	DELETE FROM repcoord.cleared_rows c USING repcoord.tracked_table x WHERE x.relid = c.relid AND c.stored_at <= x.settled_at;
	DELETE FROM repcoord.received_commits r
	WHERE latest <= (SELECT seen FROM repcoord.table_peer p WHERE (p.relid, p.node) = (r.relid, r.node));
	SELECT repcoord.forget_peers(relid) FROM (SELECT relid FROM repcoord.table_peer UNION SELECT relid FROM repcoord.received_commits) known
	WHERE repcoord.qualified(relid) IS NULL;
$$;

-- One transaction of a purge, which awaits its sources for "patience".  Returns the state for the next, or null.
CREATE FUNCTION repcoord.purge(state jsonb, patience interval) RETURNS jsonb LANGUAGE plpgsql SET lock_timeout = '2s' AS $$
DECLARE
	stretch CONSTANT int := 256;
	page bigint := state->'page';
BEGIN
	IF state IS NULL THEN
		RETURN jsonb_build_object('answers', repcoord.ask_sources(), 'until', clock_timestamp() + patience);
	ELSIF state->'answers' <> '{}' AND clock_timestamp() < (state->>'until')::timestamptz THEN
		RETURN state || jsonb_build_object('answers', repcoord.take_answers(state->'answers'));
	ELSIF page IS NULL THEN
		PERFORM repcoord.settle_tables(), repcoord.purge_records();
		RETURN '{"page": 0}';
	ELSIF page < pg_relation_size('repcoord.row_version') / current_setting('block_size')::int THEN
		PERFORM repcoord.sweep_entries(format('(%s,0)', page)::tid, format('(%s,0)', page + stretch)::tid);
		RETURN jsonb_build_object('page', page + stretch);
	END IF;
	RETURN NULL;
END
$$;

-- Is a purge worth a process?  A peer's purge may be waiting for ours to say what we have had.
CREATE FUNCTION repcoord.may_purge() RETURNS boolean LANGUAGE sql SET lock_timeout = '50ms' AS $$
	SELECT EXISTS (SELECT FROM repcoord.row_version) OR EXISTS (SELECT FROM repcoord.received_commits JOIN repcoord.tracked_sources USING (relid, node))
		OR EXISTS (SELECT FROM repcoord.cleared_rows) OR EXISTS (SELECT FROM repcoord.refusal WHERE refused_at < now() - interval '1 day')
		OR EXISTS (SELECT FROM repcoord.tracked_sources LEFT JOIN repcoord.table_peer USING (relid, node)
			WHERE is_abreast AND (heard_at > now() - 20 * current_setting('repcoord.purge_interval')::interval) IS NOT TRUE)
		OR (SELECT min(detected_at) FROM repcoord.conflict WHERE resolution <> 'parked') < oldest
		OR (SELECT min(logged_at) FROM repcoord.ddl_entry WHERE state <> 'failed') < oldest
	FROM (SELECT now() - current_setting('repcoord.conflict_retention')::interval) kept (oldest)
$$;
