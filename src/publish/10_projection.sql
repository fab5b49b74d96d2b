-- What the rules let out of a table.  See publish/projection.c.

CREATE FUNCTION repcoord.normalize_filter(tbl regclass, row_filter text) RETURNS text
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_normalize_filter';

CREATE FUNCTION repcoord.rename_in_filter(tbl regclass, row_filter text, old text, new text) RETURNS text
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_rename_in_filter';

CREATE FUNCTION repcoord.published_columns(tbl regclass, sets text[]) RETURNS text[]
	STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_published_columns';

CREATE FUNCTION repcoord.has_key(tbl regclass) RETURNS boolean
	STRICT STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_has_key';

CREATE FUNCTION repcoord.published_key(tbl regclass, sets text[]) RETURNS text[]
	STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_published_key';

CREATE FUNCTION repcoord.identity_serves(leaf regclass, sets text[]) RETURNS boolean
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_identity_serves';

CREATE FUNCTION repcoord.rule_changed() RETURNS trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_rule_changed';
CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE ON repcoord.conflict_policy
	FOR EACH ROW EXECUTE FUNCTION repcoord.rule_changed();
ALTER TABLE repcoord.conflict_policy ENABLE ALWAYS TRIGGER changed;
CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE ON repcoord.rule
	FOR EACH ROW EXECUTE FUNCTION repcoord.rule_changed();
ALTER TABLE repcoord.rule ENABLE ALWAYS TRIGGER changed;

CREATE FUNCTION repcoord.await_rules() RETURNS pg_lsn
	LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_await_rules';

-- The column that a user means: by its exact name, or else as SQL would read it.
CREATE FUNCTION repcoord.column_name(tbl regclass, given text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
	names text[] := repcoord.published_columns(tbl, NULL);
	candidate text;
BEGIN
	FOREACH candidate IN ARRAY ARRAY[given, btrim(given), lower(btrim(given)),
			replace(substring(btrim(given) FROM '^"(.*)"$'), '""', '"')] LOOP
		IF candidate = ANY (names) THEN
			RETURN candidate;
		END IF;
	END LOOP;
	RAISE undefined_column USING
		MESSAGE = format('column "%s" of table %s does not exist', coalesce(given, 'NULL'), tbl),
		HINT = format('Its columns are %s.', array_to_string(names, ', '));
END
$$;

CREATE FUNCTION repcoord.column_names(tbl regclass, given text[]) RETURNS text[]
STRICT LANGUAGE sql AS $$
	SELECT ARRAY(SELECT DISTINCT repcoord.column_name(tbl, name) FROM unnest(given) name ORDER BY 1)
$$;
