-- What a source tells a subscriber about the tables in its sets.

-- With null for the sets, the table as a whole.
CREATE FUNCTION repcoord.table_entry(tbl regclass, sets text[]) RETURNS jsonb
STABLE LANGUAGE sql AS $$
	SELECT jsonb_build_object(
		'id', c.oid::bigint,
		'schema', n.nspname,
		'name', c.relname,
		'hub_id', (SELECT hub_relid::bigint FROM repcoord.fleet_table WHERE relid = tbl),
		'fleet_kind', (SELECT kind FROM repcoord.fleet_table WHERE relid = tbl),
		'size', parts.size,
		'partitions', parts.digest,
		'columns', (
			SELECT coalesce(jsonb_agg(jsonb_build_object(
				'name', a.attname,
				'type', format_type(a.atttypid, a.atttypmod),
				'wire_type', repcoord.wire_type(a.atttypid, a.atttypmod),
				'generated', a.attgenerated) ORDER BY a.attnum), '[]')
			FROM pg_attribute a
			WHERE a.attrelid = tbl
				AND a.attname = ANY ((SELECT repcoord.published_columns(tbl, sets))::text[])))
	FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace, (
		SELECT coalesce(sum(pg_relation_size(t)), 0), md5(string_agg(t::oid::text, ',' ORDER BY t::oid) FILTER (WHERE t <> tbl))
		FROM repcoord.tree(tbl) t WHERE NOT repcoord.goes_unsplit(tbl, sets)) parts (size, digest)
	WHERE c.oid = tbl
$$;

-- A partition's rule counts towards the topmost table that has one.  lineage() would not
-- do here, as it sees partitions that were attached after our snapshot.
CREATE FUNCTION repcoord.published_root(tbl oid, sets text[]) RETURNS regclass STABLE LANGUAGE plpgsql AS $$
DECLARE
	root regclass;
BEGIN
	WHILE tbl IS NOT NULL LOOP
		IF EXISTS (SELECT FROM repcoord.rule WHERE relid = tbl::regclass AND set_name = ANY (sets)) THEN
			root := tbl;
		END IF;
		tbl := (SELECT inhparent FROM pg_inherits WHERE inhrelid = tbl AND NOT inhdetachpending
			AND (SELECT relispartition FROM pg_class WHERE oid = tbl));
	END LOOP;
	RETURN root;
END
$$;

CREATE FUNCTION repcoord.published_tables(sets text[])
RETURNS TABLE (relid regclass, signature text, deletes boolean, since pg_lsn, one_column_list boolean)
STABLE LANGUAGE sql AS $$
	SELECT root.relid, string_agg(r.version::text, ',' ORDER BY r.version),
		bool_and('delete' = ANY (r.operations)), min(r.since) FILTER (WHERE r.relid = root.relid),
		count(DISTINCT ARRAY(SELECT unnest(repcoord.published_columns(r.relid, ARRAY[r.set_name]))
							 ORDER BY 1)) = 1
	FROM repcoord.rule r, repcoord.published_root(r.relid, sets) root (relid)
	WHERE r.set_name = ANY (sets) AND repcoord.qualified(r.relid) IS NOT NULL
	GROUP BY root.relid
$$;

CREATE FUNCTION repcoord.signature(sets text[], tbl oid) RETURNS text STABLE SECURITY DEFINER LANGUAGE sql AS $$
	SELECT repcoord.require_peer();
	SELECT string_agg(version::text, ',' ORDER BY version) FROM repcoord.rule
	WHERE set_name = ANY (sets) AND relid IN (SELECT repcoord.tree(tbl));
$$;

CREATE FUNCTION repcoord.manifest(sets text[]) RETURNS jsonb
STABLE SECURITY DEFINER LANGUAGE plpgsql AS $$
DECLARE
	entries jsonb[] := '{}';
	entry jsonb;
	t record;
BEGIN
	PERFORM repcoord.require_peer(), repcoord.require_sets(sets);

	FOR t IN SELECT * FROM repcoord.published_tables(sets) ORDER BY relid::oid LOOP
		IF NOT t.one_column_list THEN
			RAISE feature_not_supported USING
				MESSAGE = format('the sets publish different columns of table %s', t.relid),
				HINT = 'Give its rules the same columns, or subscribe to only one of those sets.';
		END IF;
		entry := (repcoord.table_entry(t.relid, sets)
			|| jsonb_build_object('signature', t.signature, 'deletes', t.deletes, 'since', t.since,
				'turned_at', (SELECT max(turned_at) FROM repcoord.fleet_step WHERE relid = t.relid),
				'tracked_since', (SELECT since FROM repcoord.tracked_table WHERE relid = t.relid),
				'copied_from', ARRAY(SELECT source_uuid FROM repcoord.subscribed_table x
					JOIN repcoord.subscription_detail s ON s.id = x.subscription WHERE target = t.relid AND from_worker AND state = 'ready' AND NOT published),
				'writers', ARRAY(SELECT source_uuid FROM repcoord.subscribed_table x
					JOIN repcoord.subscription_detail s ON s.id = x.subscription WHERE target = t.relid AND published))
			|| (SELECT jsonb_build_object('edits', bool_and(operations = '{write_back}'),
					'by_tenant', bool_and(operations @> '{by_tenant}'), 'filtered', bool_and(coalesce(row_filter, route_by) IS NOT NULL))
				FROM repcoord.rule WHERE relid = t.relid AND set_name = ANY (sets))
			|| jsonb_build_object('serial',
				(SELECT serial FROM repcoord.rule WHERE relid = t.relid AND set_name = 'repcoord_collected' AND set_name = ANY (sets))));

		-- Only an expression with no subquery appends in place.
		entries := entries || entry;
	END LOOP;
	RETURN to_jsonb(entries);
END
$$;

-- Has the table lost the storage or the column names that it had at the transaction's snapshot?
CREATE FUNCTION repcoord.storage_changed(tbl oid) RETURNS boolean
STABLE SECURITY DEFINER LANGUAGE sql AS $$
	SELECT repcoord.require_peer();
	SELECT EXISTS (
		SELECT FROM repcoord.tree(tbl) t JOIN pg_class c ON c.oid = t
		WHERE c.relkind = 'r'
			AND (c.relfilenode IS DISTINCT FROM pg_relation_filenode(c.oid)
				 OR c.oid <> tbl AND tbl NOT IN (SELECT pg_partition_ancestors(c.oid))))
		OR repcoord.published_columns(tbl, NULL) <> ARRAY(SELECT attname::text FROM pg_attribute
			WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped ORDER BY attnum)
$$;
