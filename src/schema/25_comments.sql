-- Following comments.

-- What a constraint or an index is called here, where its name may have been taken.
CREATE FUNCTION repcoord.local_name(tbl regclass, list text, part jsonb) RETURNS text LANGUAGE sql AS $$
	SELECT e->>'name'
	FROM (SELECT ARRAY(SELECT attnum::int FROM pg_attribute WHERE attrelid = tbl)) a (attnums),
		repcoord.elements(CASE list WHEN 'indexes' THEN repcoord.index_definitions(tbl, attnums)
			ELSE repcoord.constraint_definitions(tbl, attnums, NULL) END) e
	WHERE e->'name' = part->'name' OR e->'body' = part->'body' AND e->>'name' ~ '_[0-9a-f]{6}$'
	ORDER BY e->'name' <> part->'name' LIMIT 1
$$;

CREATE FUNCTION repcoord.follow_comment(object text, old jsonb, new jsonb) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.run_ddl(format('COMMENT ON %s IS %L', object, new->>'comment'))
	WHERE old->>'comment' IS DISTINCT FROM new->>'comment'
$$;

CREATE FUNCTION repcoord.follow_comments(tbl regclass, old jsonb, new jsonb) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.follow_comment('TABLE ' || tbl, old, new);
	SELECT repcoord.follow_comment(CASE list WHEN 'indexes' THEN format('INDEX %I.%I', (repcoord.home_of(tbl))[1], name)
		ELSE format('CONSTRAINT %I ON %s', name, tbl) END, before, part)
	FROM (SELECT list, part, before FROM unnest('{constraints,indexes}'::text[]) list, repcoord.elements(new->list) part,
			repcoord.counterpart(old->list, part) before
		  WHERE before->'comment' IS DISTINCT FROM part->'comment' OFFSET 0) changed,
		repcoord.local_name(tbl, list, part) name
	WHERE name IS NOT NULL;
$$;
