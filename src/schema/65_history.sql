-- Reading rows that were written under an earlier one of a table's numbered definitions.

-- What has become of each column since a serial: its name now, and a query that converts its
-- text.  One that was added has no old name, and its query gives the value that old rows got,
-- unless the workers send theirs.
CREATE FUNCTION repcoord.column_history(tbl oid, since bigint)
RETURNS TABLE (old_name text, name text, conversion text) STABLE LANGUAGE plpgsql AS $$
DECLARE
	id int;
	v jsonb;
	labels jsonb;
	renames text;
BEGIN
	FOR id, old_name, name, conversion, labels IN
		SELECT DISTINCT ON (a.attnum) a.attnum, CASE WHEN s.serial = since THEN c->>'name' END,
			CASE WHEN NOT a.attisdropped THEN a.attname END,
			CASE WHEN s.serial > since AND s.step->'filled' ? (c->>'name') IS NOT TRUE THEN format('SELECT %L::text', c->>'missing') END,
			repcoord.by_id(s.step #> '{definition,types}', to_jsonb(a.atttypid::bigint))->'labels'
		FROM repcoord.fleet_step s, repcoord.elements(s.step #> '{definition,columns}') c
		JOIN pg_attribute a ON a.attrelid = tbl AND a.attnum = (c->'id')::int
		WHERE s.relid = tbl AND s.serial >= since
			AND EXISTS (SELECT FROM repcoord.fleet_step WHERE relid = tbl AND serial > since)
		ORDER BY a.attnum, s.serial
	LOOP
		IF old_name IS NULL AND conversion IS NULL THEN
			RETURN NEXT;
			CONTINUE;
		END IF;
		SELECT string_agg(format('WHEN %L THEN %L', l->>'name', enumlabel), ' ') INTO renames
		FROM repcoord.elements(labels) l JOIN pg_enum e ON e.oid = (l->>'id')::oid AND enumlabel <> l->>'name';
		IF renames IS NOT NULL THEN
			conversion := format('SELECT CASE v %s ELSE v END FROM (SELECT (%s)::text) old (v)',
				renames, coalesce(conversion, 'SELECT $1'));
		END IF;

		FOR v IN SELECT e || coalesce(e->'late', '{}') FROM repcoord.fleet_step, repcoord.elements(step->'conversions') e
				WHERE relid = tbl AND serial > since AND (e->'id')::int = id ORDER BY serial LOOP
			conversion := format('SELECT CASE WHEN num_nulls(v) = 0 THEN concat(v) END '
				'FROM (SELECT CASE WHEN %s THEN (%s)::%s END FROM (SELECT (%s)::%s AS %I OFFSET 0) old OFFSET 0) new (v)',
				CASE WHEN v ? 'zone' THEN format('set_config(''TimeZone'', %L, true) <> set_config(''DateStyle'', %L, true)', v->>'zone', v->>'dates') ELSE 'true' END,
				coalesce(v->>'using', quote_ident(v->>'name')), v->>'to', coalesce(conversion, 'SELECT $1'),
				v->>'from', v->>'name');
		END LOOP;
		RETURN NEXT;
	END LOOP;
END
$$;
