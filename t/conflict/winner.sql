-- Who wins a conflict: every policy, kind and order of two versions.
CREATE EXTENSION repcoord;

CREATE TEMP TABLE versions AS
SELECT timestamptz '2030-01-01' + t * interval '1 us' AS time,
	('00000000-0000-0000-0000-00000000000' || a)::uuid AS author
FROM generate_series(1, 3) t, generate_series(1, 3) a;

CREATE TEMP VIEW decisions AS
SELECT policy, kind, r AS remote, l AS local, in_stream, whole,
	(r.time, r.author) > (l.time, l.author) OR in_stream AND r.author = l.author AS remote_later,
	repcoord.decide(policy, kind, r.time, r.author, l.time, l.author, in_stream, whole) AS action
FROM unnest('{default,apply_remote,keep_local,last_update_wins,first_update_wins,park,error,custom}'::text[]) policy,
	unnest(repcoord.conflict_kinds()) kind, versions r, versions l,
	unnest('{t,f}'::boolean[]) in_stream, unnest('{t,f}'::boolean[]) whole;

-- Each cell would list several actions if anything else mattered.
SELECT policy, kind,
	string_agg(DISTINCT action, ',') FILTER (WHERE remote_later AND whole) AS later,
	string_agg(DISTINCT action, ',') FILTER (WHERE NOT remote_later AND whole) AS earlier,
	string_agg(DISTINCT action, ',') FILTER (WHERE remote_later AND NOT whole) AS later_partial,
	string_agg(DISTINCT action, ',') FILTER (WHERE NOT remote_later AND NOT whole) AS earlier_partial
FROM decisions GROUP BY 1, 2 ORDER BY 1, 2;

-- Of two nodes that swap their changes, exactly one takes the other's.
SELECT count(*) AS pairs, count(*) FILTER (WHERE a.action = b.action) AS disagreements
FROM decisions a JOIN decisions b USING (policy, kind, in_stream, whole)
WHERE policy = 'last_update_wins' AND kind = 'update_origin_differs' AND whole
	AND a.remote = b.local AND a.local = b.remote AND (a.remote).author <> (a.local).author;

-- Three authors' changes leave the same winner in each of their six orders.
CREATE FUNCTION pg_temp.survivor(here versions, arriving versions) RETURNS versions LANGUAGE sql AS $$
	SELECT CASE repcoord.decide('last_update_wins', 'update_origin_differs', arriving.time, arriving.author,
		here.time, here.author, true, true) WHEN 'apply_remote' THEN arriving ELSE here END
$$;
SELECT count(*) AS trios, min(orders) AS orders, max(winners) AS winners FROM (
	SELECT count(*) AS orders, count(DISTINCT pg_temp.survivor(pg_temp.survivor(a, b), c)) AS winners
	FROM versions a, versions b, versions c
	WHERE a.author <> b.author AND b.author <> c.author AND a.author <> c.author
	GROUP BY ARRAY(SELECT v FROM unnest(ARRAY[a, b, c]) v ORDER BY v)) trios;

DROP VIEW decisions;
DROP FUNCTION pg_temp.survivor;
DROP EXTENSION repcoord;
