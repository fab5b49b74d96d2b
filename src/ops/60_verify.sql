-- verify() and repair().
--
-- Both sides sum the hashes of their rows: first all together, then in ever smaller
-- buckets where the sums differ, and at last key by key.  A key that differs may only be
-- on its way.  So we let the stream catch up and look again, and report a key only if
-- it still differs while its row has not moved on either side.

-- The source waits for a lock no longer than we would, and uses parallel workers only if we may.
CREATE FUNCTION repcoord.query_source(dsn text, node text, query text) RETURNS jsonb LANGUAGE sql AS $$
	SELECT repcoord.remote_value(dsn, format('node "%s"', node), concat(
		format('SET lock_timeout = %L; ', current_setting('lock_timeout')),
		CASE WHEN current_setting('max_parallel_workers_per_gather') = '0' THEN 'SET max_parallel_workers_per_gather = 0; ' END,
		query))::jsonb
$$;

CREATE FUNCTION repcoord.is_collected_by(t repcoord.subscribed_table) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT EXISTS (SELECT FROM repcoord.tracked_table, repcoord.worker WHERE relid = t.target AND kind = 'edits' AND subscription = t.subscription)
$$;

-- Who has last written the row with that digest: the table's 'source', an 'other' one, or this 'node'.
CREATE FUNCTION repcoord.last_writer(t repcoord.subscribed_table, digest jsonb) RETURNS text LANGUAGE sql AS $$
	SELECT coalesce(
		(SELECT min(CASE WHEN subscription <> t.subscription THEN 'other' ELSE 'source' END) FROM repcoord.neutral_xid
			WHERE relid = t.target AND xid = writer::bigint),
		(SELECT CASE WHEN roident = pg_replication_origin_oid(repcoord.origin_name(t.subscription)) THEN 'source'
				WHEN roident IN (SELECT pg_replication_origin_oid(repcoord.origin_name(id)) FROM repcoord.subscription) THEN 'other'
				WHEN roident = 0 THEN 'node' END
			FROM pg_xact_commit_timestamp_origin(writer::xid)),
		'source')
	FROM split_part(digest->'versions'->>0, ' ', 3) writer
$$;

CREATE FUNCTION repcoord.comparison_request(t repcoord.subscribed_table) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
	source jsonb := (SELECT repcoord.query_source(c.dsn, s.source,
			format('SELECT repcoord.comparison(%L, %L)', t.source_id, s.sets))
		FROM repcoord.subscription s JOIN repcoord.connection c USING (id) WHERE id = t.subscription);
	columns jsonb;
BEGIN
	-- The source converts its values as applying them would.
	SELECT jsonb_agg(jsonb_build_object('name', s.name) || CASE WHEN here <> s.wire_type AND here[1] <> 0
		THEN jsonb_build_object('type', here[1], 'typmod', here[2]) ELSE '{}' END ORDER BY a.attnum) INTO columns
	FROM jsonb_to_recordset(source->'columns') s (name text, wire_type int[], generated text)
	JOIN pg_attribute a ON a.attrelid = t.target AND a.attname = s.name,
		repcoord.wire_type(a.atttypid, a.atttypmod) here
	WHERE a.attgenerated = '' AND s.generated <> 'v' OR source->'key' ? s.name;

	-- A node that writes to both sides, as this one may, can have reached only one of them so far.
	RETURN jsonb_build_object('columns', columns, 'utf8', source->>'encoding' <> getdatabaseencoding(),
		'common_writers', ARRAY(SELECT node FROM (
			SELECT node FROM repcoord.writers_of(t.target) UNION SELECT uuid::text FROM repcoord.local_node) ours
			WHERE source->'writers' ? node),
		'key', coalesce(nullif(source->'key', 'null'), jsonb_path_query_array(columns, '$[*].name')),
		'problems', to_jsonb(ARRAY[
			-- A hub may have deleted a collected row, or have edited it for itself alone.
			CASE WHEN source->'operations' ? 'insert' AND NOT (repcoord.is_collected_by(t)
				AND EXISTS (SELECT FROM repcoord.pruned_table WHERE relid = t.target)) THEN 'missing' END,
			CASE WHEN CASE WHEN t.edits_only THEN EXISTS (SELECT FROM repcoord.fleet_table WHERE relid = t.target AND 'update' = ANY (operations))
				ELSE source->'operations' ? 'update' AND (NOT repcoord.is_collected_by(t)
					OR EXISTS (SELECT FROM repcoord.rule WHERE relid = t.target AND operations = '{write_back}')) END THEN 'differs' END,
			CASE WHEN source->'operations' ? 'delete' AND NOT repcoord.is_versioned(t.target) AND NOT t.keeps_extra
				AND (t.scope_column IS NOT NULL OR NOT EXISTS (
					SELECT FROM repcoord.subscribed_table o WHERE o.target = t.target AND o.subscription <> t.subscription))
				THEN 'extra' END]))
	WHERE columns IS NOT NULL;
END
$$;

CREATE FUNCTION repcoord.source_digest(t repcoord.subscribed_table, request jsonb) RETURNS jsonb
LANGUAGE sql AS $$
	SELECT repcoord.query_source(c.dsn, s.source,
		format('SELECT repcoord.published_digest(%L, %L, %L, %L, %L)', t.source_id, s.sets, l.name,
			CASE WHEN l.role = 'worker' THEN l.node_id END, request))
	FROM repcoord.subscription s JOIN repcoord.connection c USING (id), repcoord.local_node l
	WHERE s.id = t.subscription
$$;

CREATE FUNCTION repcoord.local_digest(t repcoord.subscribed_table, request jsonb) RETURNS jsonb
LANGUAGE sql AS $$
	SELECT repcoord.digest(t.target,
		coalesce((SELECT repcoord.served_rows(t.target, source_node_id) FROM repcoord.subscription_detail WHERE id = t.subscription AND from_worker),
			CASE WHEN t.scope_column IS NULL THEN 'true' ELSE format('%I = %L', t.scope_column, t.scope_value) END),
		request || jsonb_build_object('columns', (
			SELECT jsonb_agg(c - 'type') FROM repcoord.elements(request->'columns') c)))
$$;

-- The entries in which two digests differ.
CREATE FUNCTION repcoord.mismatches(source jsonb, local jsonb)
RETURNS TABLE (id bigint, theirs jsonb, ours jsonb, rows bigint, problem text) IMMUTABLE LANGUAGE sql AS $$
	SELECT key::bigint, s.value, l.value, greatest(counts.theirs, counts.ours),
		CASE WHEN counts.theirs > counts.ours THEN 'missing' WHEN counts.theirs < counts.ours THEN 'extra'
			ELSE 'differs' END
	FROM jsonb_each(source) s FULL JOIN jsonb_each(local) l USING (key),
		LATERAL (SELECT coalesce((s.value->'count')::bigint, 0), coalesce((l.value->'count')::bigint, 0))
			counts (theirs, ours)
	WHERE counts.theirs <> counts.ours OR s.value->'sum' <> l.value->'sum'
$$;

-- The buckets that differ, in batches of a size that fits in memory.
CREATE FUNCTION repcoord.suspect_buckets(t repcoord.subscribed_table, request jsonb)
RETURNS SETOF jsonb LANGUAGE plpgsql AS $$
DECLARE
	ask jsonb := request || '{"want": "total"}';
	mask bigint := 0;
	buckets bigint[];
	sizes bigint[];
	total bigint;
BEGIN
	LOOP
		SELECT array_agg(id), array_agg(rows), sum(rows) INTO buckets, sizes, total
		FROM repcoord.mismatches(repcoord.source_digest(t, ask), repcoord.local_digest(t, ask));
		EXIT WHEN buckets IS NULL OR total <= 32 * cardinality(buckets) OR cardinality(buckets) > 4096
			OR mask >= 4294967295;
		ask := request || jsonb_build_object('want', 'buckets', 'by', mask * 256 + 255)
			|| CASE WHEN mask > 0 THEN jsonb_build_object('mask', mask, 'within', buckets) ELSE '{}' END;
		mask := mask * 256 + 255;
	END LOOP;

	RETURN QUERY SELECT jsonb_build_object('mask', mask, 'within', array_agg(bucket)) FROM (
		SELECT bucket, div(sum(size) OVER (ORDER BY bucket), 100000) FROM unnest(buckets, sizes) u (bucket, size))
		batched (bucket, batch)
	GROUP BY batch;
END
$$;

-- Let all that is on its way here arrive.  The source does likewise when it is next asked.
CREATE FUNCTION repcoord.level_streams(t repcoord.subscribed_table, request jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
	problem text;
BEGIN
	FOR problem IN SELECT repcoord.catch_up(w.subscription, (request->>'patience')::interval)
			FROM repcoord.writers_of(t.target) w WHERE w.subscription = t.subscription OR request->'common_writers' ? w.node LOOP
		IF problem IS NOT NULL THEN
			RAISE object_not_in_prerequisite_state USING
				MESSAGE = format('cannot tell differences in table %s from changes on their way: %s', t.target, problem),
				HINT = 'Get the stream going, and try again.';
		END IF;
	END LOOP;
END
$$;

CREATE FUNCTION repcoord.differences(t repcoord.subscribed_table, request jsonb)
RETURNS TABLE (id bigint, problem text, theirs jsonb, ours jsonb) LANGUAGE plpgsql AS $$
DECLARE
	ask jsonb;
	source jsonb;
	local jsonb;
	source_before jsonb;
	local_before jsonb;
	suspects bigint[];
	restless bigint := 0;
BEGIN
	FOR ask IN SELECT request || b || '{"want": "keys"}' FROM repcoord.suspect_buckets(t, request) b LOOP
		-- Ours first.  A row that the source gains in between, and then loses, would look extra twice.
		local := repcoord.local_digest(t, ask);
		source := repcoord.source_digest(t, ask);
		suspects := ARRAY(SELECT m.id FROM repcoord.mismatches(source, local) m WHERE request->'problems' ? m.problem);

		FOR look IN 1..5 LOOP
			EXIT WHEN suspects = '{}';
			PERFORM repcoord.level_streams(t, request);
			source_before := source;
			local_before := local;
			ask := request || jsonb_build_object('want', 'rows', 'mask', -1, 'within', suspects);
			local := repcoord.local_digest(t, ask);
			source := repcoord.source_digest(t, ask || jsonb_build_object('after', request->'common_writers'));

			suspects := '{}';
			FOR id, problem, theirs, ours IN SELECT m.id, m.problem, m.theirs, m.ours
					FROM repcoord.mismatches(source, local) m WHERE request->'problems' ? m.problem LOOP
				-- The row has moved to another worker.
				CONTINUE WHEN problem = 'differs' AND repcoord.is_collected_by(t) AND repcoord.last_writer(t, ours) = 'other';
				IF (theirs->'versions', ours->'versions') IS NOT DISTINCT FROM
						(source_before->id::text->'versions', local_before->id::text->'versions') THEN
					RETURN NEXT;
				ELSE
					suspects := suspects || id;
				END IF;
			END LOOP;
		END LOOP;
		restless := restless + cardinality(suspects);
	END LOOP;

	IF restless > 0 THEN
		RAISE NOTICE '% rows of table % change too often to be compared', restless, t.target;
	END IF;
END
$$;

-- What feeds a table.
CREATE FUNCTION repcoord.feeds_of(tbl regclass) RETURNS SETOF repcoord.subscribed_table LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.require('tbl', tbl), repcoord.require_node(), repcoord.lock_stream(NULL);
	PERFORM repcoord.require_owner(s.owner, format('subscription "%s"', s.name)), repcoord.require_relation(tbl, s.owner)
	FROM repcoord.subscribed_table t JOIN repcoord.subscription s ON s.id = t.subscription WHERE t.target = tbl AND t.published;
	RETURN QUERY SELECT * FROM repcoord.subscribed_table WHERE target = tbl AND published ORDER BY subscription;
	IF NOT FOUND THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = format('no subscription of this node feeds table %s', tbl),
			HINT = 'Make this call on the receiving node, for a table that repcoord.tables lists.';
	END IF;
END
$$;

-- Compare a table with one source, and put it on record if they are level.
CREATE FUNCTION repcoord.verify_feed(t repcoord.subscribed_table) RETURNS TABLE (key jsonb, problem text)
LANGUAGE plpgsql AS $$
DECLARE
	request jsonb := repcoord.comparison_request(t);
BEGIN
	IF request IS NOT NULL THEN
		RETURN QUERY SELECT coalesce(d.theirs->'key', d.ours->'key'), d.problem FROM repcoord.differences(t, request) d;
		PERFORM repcoord.note_level(t, true) WHERE NOT FOUND;
	END IF;
END
$$;

-- In a table with no key, the whole row is the key.
CREATE FUNCTION repcoord.verify_body(tbl regclass) RETURNS TABLE (subscription text, key jsonb, problem text)
LANGUAGE sql AS $$
	SELECT s.name, d.key, d.problem
	FROM repcoord.feeds_of(tbl) t JOIN repcoord.subscription s ON s.id = t.subscription, repcoord.verify_feed(t) d
	ORDER BY 1, 2
$$;
SELECT repcoord.make_gate('verify');
COMMENT ON ROUTINE repcoord.verify IS 'compare a table with its source''s';

-- The statement that mends one row.  Its parameter has the source's values, and the local row's address.
CREATE FUNCTION repcoord.repair_statement(tbl regclass, request jsonb, problem text) RETURNS text
STABLE LANGUAGE sql AS $$
	WITH columns AS (
		SELECT quote_ident(a.attname) AS name, n, a.attidentity,
			format('($1::jsonb->''values''->>%s)::%s', n - 1, format_type(a.atttypid, a.atttypmod)) AS value
		FROM jsonb_array_elements(request->'columns') WITH ORDINALITY e (c, n)
		JOIN pg_attribute a ON a.attrelid = tbl AND a.attname = c->>'name' AND a.attgenerated = ''),
	stored (test) AS (
		SELECT 'tableoid = split_part($1::jsonb->>''version'', '' '', 1)::oid '
			'AND ctid = split_part($1::jsonb->>''version'', '' '', 2)::tid '
			'AND xmin = split_part($1::jsonb->>''version'', '' '', 3)::xid')
	SELECT CASE problem
		WHEN 'missing' THEN (SELECT format('INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE VALUES (%s) RETURNING ''null''',
			tbl, string_agg(name, ', ' ORDER BY n), string_agg(value, ', ' ORDER BY n)) FROM columns)
		WHEN 'extra' THEN format('DELETE FROM %s lost WHERE %s RETURNING to_jsonb(lost.*)', tbl, test)
		ELSE (SELECT format('WITH lost AS (SELECT to_jsonb(lost.*) FROM %1$s lost WHERE %2$s) '
			'UPDATE %1$s SET %3$s WHERE %2$s RETURNING (TABLE lost)', tbl, test, string_agg(name || ' = ' || value, ', '))
			FROM columns WHERE attidentity <> 'a') END
	FROM stored
$$;

-- Returns the number of rows mended.  The caller holds the stream still.
CREATE FUNCTION repcoord.repair_rows(t repcoord.subscribed_table, request jsonb, found_rows jsonb) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
	s repcoord.subscription_detail := (SELECT s FROM repcoord.subscription_detail s WHERE id = t.subscription);
	statements jsonb := (SELECT jsonb_object_agg(p, repcoord.repair_statement(t.target, request, p))
						 FROM unnest('{missing,extra,differs}'::text[]) p);
	ask jsonb := request || jsonb_build_object('want', 'rows', 'mask', -1,
		'within', jsonb_path_query_array(found_rows, '$[*].id'));
	source jsonb := repcoord.source_digest(t, ask || '{"values": true}');
	local jsonb := repcoord.local_digest(t, ask);
	d record;
	lost jsonb;
	mended bigint := 0;
BEGIN
	-- A row that has moved since it was found is left to the stream.
	FOR d IN SELECT m.*, n FROM jsonb_to_recordset(found_rows) f (id bigint, theirs jsonb, ours jsonb)
			JOIN repcoord.mismatches(source, local) m USING (id),
			generate_series(0, greatest(abs(coalesce((m.theirs->'count')::int, 0)
				- coalesce((m.ours->'count')::int, 0)) - 1, 0)) n
			WHERE (m.theirs->'versions', m.ours->'versions') IS NOT DISTINCT FROM (f.theirs->'versions', f.ours->'versions')
			ORDER BY array_position('{extra,differs,missing}', m.problem) LOOP
		IF d.problem = 'differs' AND repcoord.is_collected_by(t) AND repcoord.last_writer(t, d.ours) = 'node' THEN
			RAISE WARNING 'row % of table % stays as it is, since the hub has edited it', d.ours->'key', t.target
				USING HINT = 'Call repcoord.repair() on the worker to give it the hub''s values.';
			CONTINUE;
		END IF;
		lost := repcoord.write_for_source(t.target, s.source_uuid, statements->>d.problem,
			jsonb_build_object('values', d.theirs->'values', 'version', d.ours->'versions'->d.n)::text);
		CONTINUE WHEN lost IS NULL;

		mended := mended + 1;
		INSERT INTO repcoord.conflict (detected_at, subscription, subscription_name, source_id, source_name, target,
			kind, resolution, key, local_row, author, error)
		SELECT clock_timestamp(), s.id, s.name, t.source_id, t.source_name, t.target,
			CASE d.problem WHEN 'extra' THEN 'delete_origin_differs' ELSE 'update_origin_differs' END,
			'repaired', d.ours->'key', lost, s.source_uuid, 'repair() found the row ' || replace(d.problem, 'differs', 'different')
		WHERE d.problem <> 'missing';
	END LOOP;
	RETURN mended;
END
$$;

CREATE FUNCTION repcoord.require_none_parked(tbl regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF EXISTS (SELECT FROM repcoord.feeds_of(tbl) JOIN repcoord.parked_key USING (subscription, source_id)) THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = format('table %s has parked changes, which a repair would overtake', tbl),
			HINT = 'Settle them with repcoord.resolve_conflict() first.';
	END IF;
END
$$;

CREATE FUNCTION repcoord.repair_body(tbl regclass) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
	batch record;
	mended bigint := 0;
BEGIN
	PERFORM repcoord.require_none_parked(tbl);

	-- Finding needs the streams to run, so the sort has it all done before any is held.
	-- Extra rows go first, as they may hold unique values that others need.
	FOR batch IN
		SELECT t, request, jsonb_agg(to_jsonb(d)) AS found_rows FROM (
			SELECT t, request, d, row_number() OVER (ORDER BY t.subscription, d.problem <> 'extra', d.problem) / 10000 AS n
			FROM repcoord.feeds_of(tbl) t, repcoord.comparison_request(t) request, repcoord.differences(t, request) d
			WHERE request IS NOT NULL) found_all
		GROUP BY t, request, n ORDER BY n
	LOOP
		PERFORM repcoord.lock_stream((batch.t).subscription);
		PERFORM repcoord.require_none_parked(tbl);
		BEGIN
			mended := mended + repcoord.repair_rows(batch.t, batch.request, batch.found_rows);
		EXCEPTION WHEN integrity_constraint_violation THEN
			RAISE USING ERRCODE = SQLSTATE, MESSAGE = format('cannot repair table %s: %s', tbl, SQLERRM),
				HINT = 'Remove what stands in the way of the source''s row, and try again.';
		END;
	END LOOP;
	PERFORM repcoord.note_level(t, false) FROM repcoord.feeds_of(tbl) t;
	RETURN mended;
END
$$;
SELECT repcoord.make_gate('repair');
COMMENT ON ROUTINE repcoord.repair IS 'mend what verify finds';
