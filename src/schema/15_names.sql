-- What a source's objects are called here.

-- The parts of a name as SQL reads it or, failing that, as it stands.
CREATE FUNCTION repcoord.name_parts(name text) RETURNS text[] IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
	RETURN parse_ident(name);
EXCEPTION WHEN invalid_parameter_value THEN
	RETURN string_to_array(btrim(name), '.');
END
$$;

CREATE FUNCTION repcoord.key_names(key text, parts text[]) RETURNS boolean IMMUTABLE LANGUAGE sql AS $$
	SELECT key = array_to_string(parts, '.') OR repcoord.name_parts(key) = parts
$$;

-- The schema and name that a relation of the source has here.
CREATE FUNCTION repcoord.mapped_name(name_map jsonb, schema text, name text) RETURNS text[]
IMMUTABLE LANGUAGE sql AS $$
	SELECT coalesce(
		(SELECT CASE WHEN cardinality(parts) = 1 THEN schema || parts ELSE parts END
		 FROM jsonb_each_text(name_map), repcoord.name_parts(value) parts
		 WHERE repcoord.key_names(key, ARRAY[schema, name]) LIMIT 1),
		(SELECT repcoord.name_parts(value) || name FROM jsonb_each_text(name_map)
		 WHERE repcoord.key_names(key, ARRAY[schema]) LIMIT 1),
		ARRAY[schema, name])
$$;

CREATE FUNCTION repcoord.check_name_map(name_map jsonb, manifest jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
	pair record;
BEGIN
	IF jsonb_typeof(name_map) <> 'object' THEN
		RAISE invalid_parameter_value USING MESSAGE = 'name_map must be a JSON object',
			HINT = 'Write it as {"public": "archive", "public.a": "public.b"}.';
	END IF;

	FOR pair IN SELECT key, value, repcoord.name_parts(value #>> '{}') AS parts
			FROM jsonb_each(name_map) LOOP
		IF jsonb_typeof(pair.value) <> 'string' OR '' = ANY (pair.parts) OR cardinality(pair.parts)
				NOT BETWEEN 1 AND least(cardinality(repcoord.name_parts(pair.key)), 2) THEN
			RAISE invalid_parameter_value USING
				MESSAGE = format('name_map cannot map "%s" to %s', pair.key, pair.value),
				HINT = 'Map a schema to a schema, or a table to a table.';
		END IF;
		PERFORM repcoord.check_name('schema or table', part) FROM unnest(pair.parts) part;
		IF NOT EXISTS (SELECT FROM repcoord.elements(manifest) e
				WHERE repcoord.key_names(pair.key, ARRAY[e->>'schema'])
					OR repcoord.key_names(pair.key, ARRAY[e->>'schema', e->>'name'])) THEN
			RAISE undefined_object USING
				MESSAGE = format('name_map names "%s", which is no schema or table in the sets', pair.key),
				HINT = 'Write a table''s name with its schema.';
		END IF;
	END LOOP;
END
$$;

CREATE FUNCTION repcoord.check_target_schema(schema text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF schema ~ '^(pg_|(information_schema|repcoord)$)' THEN
		RAISE insufficient_privilege USING
			MESSAGE = format('cannot replicate into system schema "%s"', schema),
			HINT = 'Map the table to a schema of your own.';
	END IF;
END
$$;

-- A name for an index or a sequence that nothing in the schema has yet.
CREATE FUNCTION repcoord.free_name(schema text, wanted text) RETURNS text LANGUAGE sql AS $$
	SELECT candidate FROM generate_series(0, 1000) n,
		LATERAL (SELECT CASE WHEN n = 0 THEN wanted::name ELSE (wanted::varchar(14) || '_'
			|| left(md5(wanted || n), 6))::name END) c (candidate)
	WHERE to_regclass(format('%I.%I', schema, candidate)) IS NULL
	LIMIT 1
$$;

-- A constraint's or an index's counterpart in a list.  Changing a column's type makes them anew.
CREATE FUNCTION repcoord.counterpart(list jsonb, part jsonb) RETURNS jsonb IMMUTABLE LANGUAGE sql AS $$
	SELECT e FROM repcoord.elements(list) e
	WHERE e->'id' = part->'id' OR (e->'name', e->'body') = (part->'name', part->'body') LIMIT 1
$$;
