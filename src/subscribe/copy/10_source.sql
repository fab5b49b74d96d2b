-- The source's half of a copy.  See subscribe/copy/scan.c.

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

CREATE FUNCTION repcoord.read_table(tbl oid, options text[]) RETURNS SETOF bytea
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_read_table';
