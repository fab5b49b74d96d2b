-- Digests of a table's rows, which both sides of a comparison compute alike.
--
-- A request says what to read:
--   columns   name and, where the source must convert, type and typmod
--   key       the names of those that identify a row
--   utf8      whether to hash as UTF-8, because the encodings differ
--   within    only keys whose hash, under "mask", is in this list
--   after     nodes whose changes to the table the source is to apply first
--   patience  how long to wait for those
--   order     the key's columns as an index has them.  A "place" is their printed values.
--   range     only keys from the place "low", and up to "high" or under "below"
--   among     only keys at these places
--   want      'total'; 'buckets', by the hash under "by"; 'keys'; 'rows'; or 'bounds', of the
--             "limit" highest keys
--
-- Values are only ever printed, as a cast to text could run a user's function.

CREATE FUNCTION repcoord.printed(name text) RETURNS text IMMUTABLE LANGUAGE sql AS $$
	SELECT format('CASE WHEN num_nulls(%1$I) = 0 THEN concat(%1$I) END', name)
$$;

CREATE FUNCTION repcoord.hash_expression(request jsonb, key_only boolean) RETURNS text
STABLE LANGUAGE sql AS $$
	SELECT format(CASE WHEN (request->'utf8')::boolean
			THEN 'hashtextextended(encode(convert_to(ROW(%s)::text, ''UTF8''), ''hex''), 0)'
			ELSE 'hashtextextended(ROW(%s)::text COLLATE "C", 0)' END,
		string_agg(CASE WHEN c.type < 10000
			THEN format('(%s)::%s', repcoord.printed(c.name), format_type(c.type, c.typmod))
			ELSE quote_ident(c.name) END, ', ' ORDER BY n))
	FROM ROWS FROM (jsonb_to_recordset(request->'columns') AS (name text, type oid, typmod int))
		WITH ORDINALITY c (name, type, typmod, n)
	WHERE NOT key_only OR request->'key' ? c.name
$$;

-- A key as jsonb.  Values of user-defined types are strings.
CREATE FUNCTION repcoord.key_expression(tbl regclass, request jsonb) RETURNS text STABLE LANGUAGE sql AS $$
	SELECT string_agg(format('jsonb_build_object(%L, %s)', attname,
		CASE WHEN (repcoord.wire_type(atttypid, -1))[1] = 0 THEN repcoord.printed(attname)
			ELSE quote_ident(attname) END), ' || ')
	FROM pg_attribute WHERE attrelid = tbl AND request->'key' ? attname
$$;

-- The columns of "order", with the type that a place's value is read as.
CREATE FUNCTION repcoord.order_columns(tbl regclass, request jsonb) RETURNS TABLE (n int, name text, type text)
STABLE LANGUAGE sql AS $$
	SELECT n - 1, attname, format_type(coalesce(nullif((repcoord.wire_type(atttypid, -1))[1], 0)::oid, atttypid), -1)
	FROM jsonb_array_elements_text(request->'order') WITH ORDINALITY o (name, n)
	JOIN pg_attribute ON attrelid = tbl AND attname = o.name
	WHERE request->'key' ? o.name
$$;

CREATE FUNCTION repcoord.place_expression(tbl regclass, request jsonb) RETURNS text STABLE LANGUAGE sql AS $$
	SELECT format('ARRAY[%s]', string_agg(repcoord.printed(name), ', ' ORDER BY n)) FROM repcoord.order_columns(tbl, request)
$$;

-- A request's range, as a condition.  An index scan ends by the first column of a row comparison
-- alone, so the columns in which both ends agree are taken out of it.
CREATE FUNCTION repcoord.range_condition(tbl regclass, request jsonb) RETURNS text STABLE LANGUAGE sql AS $$
	WITH columns AS (
		SELECT c.*, bool_and(coalesce(range->'low'->n = coalesce(range->'high', range->'below')->n, false)) OVER (ORDER BY n)
			AND n < max(n) OVER () AS is_fixed
		FROM repcoord.order_columns(tbl, request) c, jsonb_extract_path(request, 'range') range)
	SELECT string_agg(condition, ' AND ') FROM (
		SELECT format('%I = %L::%s', name, request->'range'->'low'->>n, type) FROM columns WHERE is_fixed
		UNION ALL
		SELECT format('(%s) %s (%s)', string_agg(quote_ident(name), ', ' ORDER BY n), operator,
			string_agg(format('%L::%s', request->'range'->bound->>n, type), ', ' ORDER BY n))
		FROM columns, (VALUES ('low', '>='), ('high', '<='), ('below', '<')) bounds (bound, operator)
		WHERE NOT is_fixed AND request->'range' ? bound GROUP BY operator) conditions (condition)
$$;

CREATE FUNCTION repcoord.among_condition(tbl regclass, request jsonb) RETURNS text STABLE LANGUAGE sql AS $$
	WITH columns AS MATERIALIZED (SELECT * FROM repcoord.order_columns(tbl, request))
	SELECT format('(%s) IN (VALUES %s)', (SELECT string_agg(quote_ident(name), ', ' ORDER BY n) FROM columns),
		string_agg((SELECT '(' || string_agg(format('%L::%s', place->>n, type), ', ' ORDER BY n) || ')' FROM columns), ', '))
	FROM repcoord.elements(request->'among') place HAVING count(*) > 0
$$;

-- The query for the bounds: their "count", and the places "low" and "high".
CREATE FUNCTION repcoord.bounds_query(tbl regclass, request jsonb, rows text) RETURNS text STABLE LANGUAGE sql AS $$
	SELECT format('WITH keys AS MATERIALIZED (SELECT %1$s FROM %2$s ORDER BY %3$s LIMIT %5$s) '
		'SELECT jsonb_build_object(''count'', (SELECT count(*) FROM keys), '
		'''high'', (SELECT %6$s FROM (TABLE keys ORDER BY %3$s LIMIT 1) k), '
		'''low'', (SELECT %6$s FROM (TABLE keys ORDER BY %4$s LIMIT 1) k))',
		string_agg(quote_ident(name), ', '), rows,
		string_agg(format('%I USING >', name), ', ' ORDER BY n), string_agg(format('%I USING <', name), ', ' ORDER BY n),
		(request->'limit')::int, repcoord.place_expression(tbl, request))
	FROM repcoord.order_columns(tbl, request)
$$;

-- An object whose values have "count" and "sum", and for keys the rows' "versions".
CREATE FUNCTION repcoord.digest(tbl regclass, filter text, request jsonb) RETURNS jsonb
LANGUAGE plpgsql
SET DateStyle = 'ISO, YMD' SET IntervalStyle = postgres SET TimeZone = 'UTC'
SET extra_float_digits = 3 SET lc_monetary = 'C' SET bytea_output = hex SET row_security = off
AS $$
DECLARE
	want text := request->>'want';
	key_hash text := repcoord.hash_expression(request, true);
	relation text := (SELECT CASE WHEN relkind = 'r' THEN 'ONLY ' ELSE '' END || tbl FROM pg_class WHERE oid = tbl);
	more text;
BEGIN
	IF request ? 'order' THEN
		filter := concat_ws(' AND ', format('(%s)', filter), repcoord.range_condition(tbl, request),
			repcoord.among_condition(tbl, request));
	END IF;
	IF want = 'bounds' THEN
		RETURN repcoord.query_as(repcoord.bounds_query(tbl, request, format('%s WHERE %s', relation, filter)), repcoord.reader(tbl));
	END IF;

	IF want IN ('keys', 'rows') THEN
		more := ', ''versions'', array_agg(concat_ws('' '', tableoid, ctid, xmin) ORDER BY tableoid, ctid)';
	END IF;
	IF want = 'rows' THEN
		more := more || format(', ''key'', jsonb_agg(%s)->0', repcoord.key_expression(tbl, request));
	END IF;
	IF want = 'rows' AND request ? 'order' THEN
		more := more || format(', ''place'', jsonb_agg(%s)->0', repcoord.place_expression(tbl, request));
	END IF;
	IF want = 'rows' AND request ? 'values' THEN
		more := more || format(', ''values'', jsonb_agg(ARRAY[%s])->0', (
			SELECT string_agg(repcoord.printed(c->>'name'), ', ') FROM repcoord.elements(request->'columns') c));
	END IF;
	IF request ? 'within' THEN
		filter := format('(%s) AND (%s & %s) = ANY (%L::bigint[])', filter, key_hash, (request->'mask')::bigint,
			ARRAY(SELECT e::bigint FROM repcoord.elements(request->'within') e));
	END IF;

	RETURN repcoord.query_as(format('SELECT coalesce(jsonb_object_agg(id, digest), ''{}'') FROM ('
		'SELECT %s, jsonb_build_object(''count'', count(*), ''sum'', sum(%s)%s) FROM %s WHERE %s %s) d (id, digest)',
		CASE want WHEN 'total' THEN '0' WHEN 'buckets' THEN format('%s & %s', key_hash, (request->'by')::bigint)
			ELSE key_hash END,
		repcoord.hash_expression(request, false), more, relation, filter,
		CASE WHEN want <> 'total' THEN 'GROUP BY 1' END), repcoord.reader(tbl));
END
$$;

-- A colocated table's rows that the worker with that id serves, or on that worker, with 0, those that it does.
CREATE FUNCTION repcoord.served_rows(tbl regclass, node_id int) RETURNS text STABLE LANGUAGE sql AS $$
	SELECT format('repcoord.is_served_by(repcoord.tenant_name(%I), %s)', tenant_column, node_id) FROM repcoord.colocated_tables WHERE relid = tbl
$$;

-- The rows that the sets' rules let through to a node, as a WHERE clause.
CREATE FUNCTION repcoord.published_rows(tbl regclass, sets text[], node_name text, node_id int) RETURNS text
STABLE LANGUAGE sql AS $$
	SELECT string_agg('(' || concat_ws(' AND ', 'true', r.row_filter,
		CASE WHEN r.operations @> '{by_tenant}' THEN repcoord.served_rows(tbl, CASE WHEN r.route_by IS NULL THEN 0 ELSE coalesce(node_id, -1) END)
			WHEN r.route_by IS NOT NULL THEN format('%I = %s', r.route_by,
			CASE WHEN t.typcategory = 'N' THEN coalesce(node_id::text, 'NULL') ELSE quote_nullable(node_name) END) END,
		CASE WHEN r.relid <> tbl THEN format('tableoid = ANY (%L)', ARRAY(SELECT repcoord.tree(r.relid)::oid)) END)
		|| ')', ' OR ')
	FROM repcoord.rule r
	LEFT JOIN pg_attribute a ON a.attrelid = r.relid AND a.attname = r.route_by
	LEFT JOIN pg_type t ON t.oid = a.atttypid
	WHERE r.set_name = ANY (sets) AND r.relid IN (SELECT repcoord.tree(tbl))
$$;

-- The subscriptions that write a table, and the nodes that they come from.
CREATE FUNCTION repcoord.writers_of(tbl oid) RETURNS TABLE (subscription uuid, name text, node text)
STABLE LANGUAGE sql AS $$
	SELECT s.id, s.name, s.source_uuid::text
	FROM repcoord.subscribed_table t JOIN repcoord.subscription_detail s ON s.id = t.subscription
	WHERE t.target = tbl AND t.published
$$;

-- What a subscriber has to know to compare a table.
CREATE FUNCTION repcoord.comparison(tbl oid, sets text[]) RETURNS jsonb
STABLE SECURITY DEFINER LANGUAGE sql AS $$
	SELECT repcoord.require_peer();
	SELECT repcoord.table_entry(tbl, sets) || jsonb_build_object(
		'key', repcoord.published_key(tbl, sets),
		'encoding', getdatabaseencoding(),
		'writers', ARRAY(SELECT node FROM repcoord.writers_of(tbl)),
		'operations', ARRAY(SELECT DISTINCT unnest(operations) FROM repcoord.rule
							WHERE relid = tbl AND set_name = ANY (sets)))
	WHERE EXISTS (SELECT FROM repcoord.rule WHERE relid = tbl AND set_name = ANY (sets));
$$;

-- The source's half.  An error's text could quote a hidden value, so only its code is passed on.
CREATE FUNCTION repcoord.published_digest(tbl oid, sets text[], node_name text, node_id int, request jsonb)
RETURNS jsonb SECURITY DEFINER LANGUAGE plpgsql AS $$
DECLARE
	published text[] := repcoord.published_columns(tbl, sets);
	writer record;
BEGIN
	PERFORM repcoord.require_peer();
	IF repcoord.comparison(tbl, sets) IS NULL OR EXISTS (
			SELECT FROM (SELECT c->>'name' FROM repcoord.elements(request->'columns') c
						 UNION SELECT k #>> '{}' FROM repcoord.elements(request->'key') k) asked (name)
			WHERE name <> ALL (published) OR NOT has_column_privilege(session_user, tbl, name, 'SELECT'))
			OR jsonb_typeof(request->'key') IS DISTINCT FROM 'array' THEN
		RAISE insufficient_privilege USING
			MESSAGE = format('cannot compare columns of table %s that are not published, or not readable', tbl::regclass),
			HINT = 'Grant SELECT on the table to the role in the subscription''s DSN.';
	END IF;

	FOR writer IN SELECT * FROM repcoord.writers_of(tbl) WHERE request->'after' ? node LOOP
		IF repcoord.catch_up(writer.subscription, (request->>'patience')::interval) IS NOT NULL THEN
			RAISE object_not_in_prerequisite_state USING
				MESSAGE = format('cannot tell differences in table %s from changes on their way: '
					'stream "%s" is not running', tbl::regclass, writer.name),
				HINT = 'Get the stream going, and try again.';
		END IF;
	END LOOP;

	BEGIN
		RETURN repcoord.digest(tbl, repcoord.published_rows(tbl, sets, node_name, node_id), request);
	EXCEPTION WHEN data_exception THEN
		RAISE data_exception USING
			MESSAGE = format('cannot compare table %s: a row fails its filter or its conversion with SQLSTATE %s',
				tbl::regclass, SQLSTATE),
			HINT = 'Mend the row, or the rule.';
	END;
END
$$;
