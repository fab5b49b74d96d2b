-- What conflict/bulk.c asks before it gives a removal of rows its version.

-- A partition's condition as a row filter, or null if it cannot be one.  That of a hash partition names its table's OID.
CREATE FUNCTION repcoord.as_filter(tbl oid, condition text) RETURNS text STRICT LANGUAGE plpgsql AS $$
BEGIN
	RETURN CASE WHEN strpos(condition, 'satisfies_hash_partition(') = 0 THEN repcoord.normalize_filter(tbl, condition) END;
EXCEPTION WHEN syntax_error_or_access_rule_violation OR feature_not_supported OR data_exception OR invalid_schema_name THEN
	RETURN NULL;
END
$$;

CREATE FUNCTION repcoord.latest_version(tbl oid) RETURNS timestamptz LANGUAGE sql AS $$
	SELECT max(time) FROM repcoord.row_version WHERE relid = tbl::regclass
$$;
