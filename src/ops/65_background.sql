-- Comparing tables in the background, a slice at a time.  See ops/verify.c.
--
-- A pass over a table goes from its highest key down, so that it ends however fast rows are
-- added.  A slice is a range of keys.  Its bounds come from the leading side, whose rows the
-- other must have: the source if missing rows count, and otherwise this node.  So a hub reads
-- only as far back as a worker still has rows.  A table with no such key is one slice.

-- The tables whose next slice can be compared now.  One that has just been copied is level.
CREATE FUNCTION repcoord.comparable_tables() RETURNS SETOF repcoord.subscribed_table LANGUAGE sql AS $$
	SELECT t.* FROM repcoord.subscription s
	JOIN repcoord.stream_status(s.id) stream ON s.enabled AND stream.state = 'streaming'
	JOIN repcoord.subscribed_table t ON t.subscription = s.id AND t.published AND t.state = 'ready' AND NOT t.behind
		AND NOT t.edits_only	-- the hub compares those
	WHERE t.target NOT IN (SELECT p.target FROM repcoord.subscribed_table p WHERE (
		SELECT true FROM repcoord.parked_key k WHERE (k.subscription, k.source_id) = (p.subscription, p.source_id) LIMIT 1))
$$;

-- Tables take turns, so that a large one delays no other.
CREATE FUNCTION repcoord.next_to_verify() RETURNS TABLE (subscription uuid, source_id oid, owner oid)
LANGUAGE sql SET lock_timeout = '50ms' AS $$
	SELECT t.subscription, t.source_id, s.owner
	FROM repcoord.comparable_tables() t
	JOIN repcoord.subscription s ON s.id = t.subscription
	LEFT JOIN repcoord.verification v USING (subscription, source_id, target),
		CAST(current_setting('repcoord.verify_interval') AS interval) period
	WHERE CASE WHEN v.failures > 0 THEN v.worked_at + least(period, interval '1 min' * 2 ^ least(v.failures - 1, 10)) <= now()
		ELSE v.resume_at IS NOT NULL OR coalesce(greatest(v.began_at, t.synced_at) + period <= now(), true) END
	ORDER BY v.worked_at NULLS FIRST, t.target LIMIT 1
$$;

-- Is there work that is worth a process?
CREATE FUNCTION repcoord.may_verify() RETURNS boolean LANGUAGE sql SET lock_timeout = '50ms' AS $$
	SELECT EXISTS (SELECT FROM repcoord.next_to_verify()) OR EXISTS (TABLE repcoord.stray_verifications)
$$;

-- The key's columns in the order of an index that can serve a range of them, or null.
CREATE FUNCTION repcoord.slice_order(tbl regclass, request jsonb) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT to_jsonb(names)
	FROM repcoord.tree(tbl) member JOIN pg_index i ON i.indrelid = member,
		repcoord.attribute_names(member, (i.indkey::int2[])[0:i.indnkeyatts - 1]) names
	WHERE i.indisunique AND i.indisvalid AND i.indpred IS NULL AND i.indexprs IS NULL
		AND request->'key' @> to_jsonb(names) AND request->'key' <@ to_jsonb(names)
		AND NOT EXISTS (SELECT FROM pg_attribute a JOIN pg_type y ON y.oid = a.atttypid
			WHERE a.attrelid = member AND a.attname = ANY (names)
				AND y.typtype <> 'e' AND (repcoord.wire_type(a.atttypid, -1))[1] = 0)
	ORDER BY i.indisprimary DESC, i.indexrelid LIMIT 1
$$;

-- The slice that comes next under the key "below": its range, and whether it ends the pass.
-- The range is null if no row is left.
CREATE FUNCTION repcoord.next_slice(t repcoord.subscribed_table, request jsonb, below jsonb, size int,
	OUT range jsonb, OUT is_last boolean) LANGUAGE plpgsql AS $$
DECLARE
	source_leads boolean := request->'problems' ? 'missing';
	both_count boolean := request->'problems' ?& '{missing,extra}';
	rest jsonb := jsonb_strip_nulls(jsonb_build_object('below', below));
	ask jsonb;
	bounds jsonb;
BEGIN
	LOOP
		ask := request || jsonb_build_object('want', 'bounds', 'range', rest, 'limit', size);
		bounds := CASE WHEN source_leads THEN repcoord.source_digest(t, ask) ELSE repcoord.local_digest(t, ask) END;
		is_last := (bounds->'count')::int < size;
		range := CASE WHEN both_count AND is_last THEN rest
			WHEN both_count THEN rest || jsonb_build_object('low', bounds->'low')
			WHEN (bounds->'count')::int > 0 THEN bounds - 'count' END;
		EXIT WHEN (bounds->'count')::int <= 1;

		-- The other side may have far more rows between those keys.
		ask := ask || jsonb_build_object('range', range, 'limit', 4 * greatest(size, 10000));
		EXIT WHEN (CASE WHEN source_leads THEN repcoord.local_digest(t, ask) ELSE repcoord.source_digest(t, ask) END)->'count'
			< ask->'limit';
		size := greatest((bounds->'count')::int / 4, 1);
	END LOOP;
END
$$;

-- The two sides may sort differently, so a row that one has in the range may be elsewhere on the
-- other.  Each suspect is thus looked up by its key, and counts in the leading side's slice.
CREATE FUNCTION repcoord.count_differences(t repcoord.subscribed_table, request jsonb, range jsonb) RETURNS bigint
LANGUAGE sql AS $$
	SELECT count(*) FROM (
		SELECT jsonb_agg(place), is_led FROM (
			SELECT coalesce(d.theirs, d.ours)->'place', d.problem <> 'extra' OR NOT request->'problems' ? 'missing',
				row_number() OVER () / 10000
			FROM repcoord.differences(t, request || jsonb_build_object('range', range, 'problems',
				(request->'problems') || CASE WHEN request->'problems' ? 'missing' THEN '[]' ELSE '["extra"]' END::jsonb)) d)
			suspects (place, is_led, batch)
		GROUP BY is_led, batch) batches (places, is_led),
		repcoord.differences(t, request || jsonb_build_object('among', places,
			'problems', CASE WHEN is_led THEN request->'problems' ELSE '["extra"]' END))
$$;

-- Compare a table's next slice.  Nothing is written before the end, as a transaction that has an id
-- holds up new slots.
CREATE FUNCTION repcoord.verify_slice(subscription uuid, source_id oid) RETURNS void
LANGUAGE plpgsql SET lock_timeout = '100ms' SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
	t repcoord.subscribed_table := (SELECT t FROM repcoord.subscribed_table t WHERE (t.subscription, t.source_id) = ($1, $2));
	before repcoord.verification := repcoord.verification_of(t);
	v repcoord.verification := before;
	request jsonb;
	key_order jsonb;
	slice record;
BEGIN
	IF t.target IS NULL THEN
		RETURN;
	END IF;
	PERFORM repcoord.require_relation(t.target);
	request := repcoord.comparison_request(t) || '{"patience": "10 s"}';
	key_order := repcoord.slice_order(t.target, request);

	IF v.resume_at IS NULL OR v.resume_at->'order' IS DISTINCT FROM key_order THEN
		v.began_at := now();
		v.resume_at := NULL;
		v.seen := 0;
	END IF;

	IF key_order IS NULL THEN
		v.seen := (SELECT count(*) FROM repcoord.differences(t, request) WHERE request IS NOT NULL);
	ELSE
		request := request || jsonb_build_object('order', key_order);
		slice := repcoord.next_slice(t, request, v.resume_at->'key', v.slice_rows);
		IF slice.range IS NOT NULL THEN
			v.seen := v.seen + repcoord.count_differences(t, request, slice.range);
		END IF;
		v.resume_at := CASE WHEN NOT slice.is_last THEN jsonb_build_object('order', key_order, 'key', slice.range->'low') END;
	END IF;

	IF v.resume_at IS NOT NULL THEN
		-- Aim at half a second, of which connecting is a small part.
		v.slice_rows := least(100000, greatest(1000,
			v.slice_rows * least(4, 0.5 / greatest(extract(epoch FROM clock_timestamp() - now()), 0.01))));
		v.differing := greatest(v.differing, v.seen);
	ELSE
		v.differing := v.seen;
		v.verified_at := CASE WHEN v.seen = 0 AND request IS NOT NULL THEN v.began_at ELSE v.verified_at END;
	END IF;
	v.error := NULL;
	v.failures := 0;

	-- A change that was parked meanwhile, a new copy or a repair makes the result worthless.
	PERFORM FROM repcoord.verification x WHERE (x.subscription, x.source_id) = ($1, $2) FOR UPDATE;
	PERFORM repcoord.store_verification(v) FROM repcoord.comparable_tables() c
	WHERE (c.subscription, c.source_id) = ($1, $2) AND c.synced_at IS NOT DISTINCT FROM t.synced_at
		AND repcoord.verification_of(c) IS NOT DISTINCT FROM before;
END
$$;

-- A data exception may be due to the key at which the pass stands, if its type has changed.
CREATE FUNCTION repcoord.note_slice_failure(subscription uuid, source_id oid, error text) RETURNS void
LANGUAGE sql SET lock_timeout = '100ms' AS $$
	SELECT repcoord.store_verification(jsonb_populate_record(v, jsonb_build_object('error', $3, 'failures', v.failures + 1,
		'resume_at', CASE WHEN $3 NOT LIKE '[22%' THEN v.resume_at END)))
	FROM repcoord.subscribed_table t, repcoord.verification_of(t) v WHERE (t.subscription, t.source_id) = ($1, $2)
$$;
