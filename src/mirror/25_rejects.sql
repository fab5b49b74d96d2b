-- The records of values that Iceberg has no form for.  See mirror/reject.c.

-- With no row, for all of the table's.  Equal rows of a table without a key have a record each, while
-- a row with a key has two if both a copy and the stream have met it.
CREATE FUNCTION repcoord.release_rejects(tbl uuid, row_id text, new_row_id text, kept int[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF row_id IS NULL THEN
		UPDATE repcoord.mirror_reject r SET status = 'corrected' WHERE r.tbl = $1 AND status = 'held';
		RETURN;
	END IF;
	UPDATE repcoord.mirror_reject SET row_id = coalesce($3, $2), status = CASE WHEN field_id = ANY (kept) THEN 'held' ELSE 'corrected' END
	WHERE id = ANY (ARRAY(
		SELECT r.id FROM repcoord.mirror_table t JOIN repcoord.mirror_column c ON c.tbl = t.id, LATERAL (
			SELECT id FROM repcoord.mirror_reject r WHERE (r.tbl, r.field_id, r.row_id) = ($1, c.field_id, $2) AND status = 'held'
			LIMIT CASE WHEN t.keyless THEN 1 END) r
		WHERE t.id = $1));
END
$$;

-- No change can correct a value of a column that is gone, or of a table that has left the sets.
CREATE FUNCTION repcoord.release_pointless_rejects(tbl uuid, fields int[]) RETURNS void LANGUAGE sql AS $$
	UPDATE repcoord.mirror_reject r SET status = pointless.status FROM (
		SELECT field, CASE WHEN c.field_id IS NULL OR t.state = 'dropped' AND NOT t.keeps_rows THEN 'corrected' ELSE 'nulled' END
		FROM repcoord.mirror_table t CROSS JOIN unnest(fields) field LEFT JOIN repcoord.mirror_column c ON (c.tbl, c.field_id) = (t.id, field)
		WHERE t.id = $1 AND (c.field_id IS NULL OR t.state IN ('ended', 'dropped')) OFFSET 0) pointless (field, status)
	WHERE (r.tbl, r.field_id) = ($1, pointless.field) AND r.status = 'held'
$$;

-- One of the values that keep a mirror's targets from moving.
CREATE FUNCTION repcoord.mirror_hold(mirror uuid, OUT reason text, OUT detail text, OUT hint text) STABLE LANGUAGE sql AS $$
	SELECT format('column "%s" of table %s holds %s, which Iceberg has no form for', r.column_name, r.table_name, r.problem),
		'The row''s key is ' || r.key::text || '.',
		'Correct the row, and the mirror goes on. If its rule does not send that change, call repcoord.resync_mirror()'
			|| CASE WHEN c.is_key AND NOT t.keyless THEN '.' ELSE ', or set the mirror''s option on_unrepresentable to "null".' END
	FROM repcoord.mirror_table t, LATERAL (SELECT * FROM repcoord.mirror_reject WHERE tbl = t.id AND status = 'held' LIMIT 1) r, repcoord.mirror_column c
	WHERE t.mirror = $1 AND t.state = 'active' AND (c.tbl, c.field_id) = (t.id, r.field_id) LIMIT 1
$$;

-- The mirror is to write nulls now.
CREATE FUNCTION repcoord.accept_rejects(mirror uuid) RETURNS void LANGUAGE sql AS $$
	UPDATE repcoord.mirror_reject r SET status = 'nulled' FROM repcoord.mirror_table t JOIN repcoord.mirror_column c ON c.tbl = t.id
	WHERE t.mirror = $1 AND (r.tbl, r.field_id) = (t.id, c.field_id) AND r.status = 'held' AND (t.keyless OR NOT c.is_key OR t.keeps_rows)
$$;
