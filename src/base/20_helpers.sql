-- Small functions over the system catalogs and JSON, which know nothing of replication.

CREATE FUNCTION repcoord.qualified(relid oid) RETURNS text STRICT STABLE LANGUAGE sql AS $$
	SELECT oid::regclass::text FROM pg_class WHERE oid = relid
$$;

-- A table and its partitions, level by level.  This runs for every table, and neither it nor a
-- query that joins it may scan a whole catalog.  Hence ROWS, and a lookup for each child.
CREATE FUNCTION repcoord.tree(tbl regclass) RETURNS SETOF regclass ROWS 1 STABLE LANGUAGE plpgsql AS $$
DECLARE
	parents oid[] := ARRAY[tbl];
	child record;
BEGIN
	RETURN NEXT tbl;
	WHILE parents <> '{}' LOOP
		FOR child IN SELECT inhrelid, (SELECT relkind FROM pg_class WHERE oid = inhrelid AND relispartition) AS kind
				FROM pg_inherits WHERE inhparent = parents[1] LOOP
			CONTINUE WHEN child.kind IS NULL;
			RETURN NEXT child.inhrelid;
			IF child.kind IN ('p', 'I') THEN
				parents := parents || child.inhrelid;
			END IF;
		END LOOP;
		parents := parents[2:];
	END LOOP;
END
$$;

-- A table and the tables that it is a partition of, with their distance from it.
CREATE FUNCTION repcoord.lineage(tbl regclass) RETURNS TABLE (relid regclass, height bigint)
ROWS 1 STABLE LANGUAGE sql AS $$
	SELECT tbl, 1 UNION SELECT * FROM pg_partition_ancestors(tbl) WITH ORDINALITY
$$;

-- Whom to act as on a table: its owner or, if that lacks the privilege on the schema, 0.
CREATE FUNCTION repcoord.actor(tbl regclass, privilege text = 'USAGE', schema oid = NULL) RETURNS oid
STABLE LANGUAGE sql AS $$
	SELECT CASE WHEN has_schema_privilege(relowner, relnamespace, 'USAGE')
		AND has_schema_privilege(relowner, coalesce(schema, relnamespace), 'USAGE')
		AND has_schema_privilege(relowner, coalesce(schema, relnamespace), privilege) THEN relowner ELSE 0 END
	FROM pg_class WHERE oid = tbl
$$;

-- Likewise, to read its rows.  An owner can revoke that from itself.
CREATE FUNCTION repcoord.reader(tbl regclass) RETURNS oid STABLE LANGUAGE sql AS $$
	SELECT CASE WHEN has_table_privilege(relowner, oid, 'SELECT') THEN repcoord.actor(tbl) ELSE 0 END FROM pg_class WHERE oid = tbl
$$;

-- A table as a query must name it to get its partitions' rows, and not those of tables that inherit from it.
CREATE FUNCTION repcoord.own_rows(tbl regclass) RETURNS text STABLE LANGUAGE sql AS $$
	SELECT CASE relkind WHEN 'p' THEN '' ELSE 'ONLY ' END || tbl FROM pg_class WHERE oid = tbl
$$;

CREATE FUNCTION repcoord.has_column(tbl regclass, name text) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT EXISTS (SELECT FROM pg_attribute WHERE attrelid = tbl AND attname = name AND NOT attisdropped)
$$;

CREATE FUNCTION repcoord.attribute_names(tbl oid, attnums int2[]) RETURNS text[]
STABLE LANGUAGE sql AS $$
	SELECT ARRAY(SELECT attname::text FROM unnest(attnums) WITH ORDINALITY u (attnum, n)
				 JOIN pg_attribute a ON a.attrelid = tbl AND a.attnum = u.attnum ORDER BY n)
$$;

CREATE FUNCTION repcoord.home_of(tbl regclass) RETURNS text[] STABLE LANGUAGE sql AS $$
	SELECT ARRAY[nspname, relname]::text[] FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = tbl
$$;

-- Which sequences feed which columns, through a default or an identity.  The catalogs' statistics lag behind a large
-- migration, and a plan would then start from all sequences or all defaults if the query offered that.
CREATE VIEW repcoord.column_sequences AS
	SELECT ad.adrelid AS relid, ad.adnum::int AS attnum, d.refobjid AS seq
	FROM pg_catalog.pg_attrdef ad
	JOIN pg_catalog.pg_depend d ON (d.classid, d.objid) = (ad.tableoid, ad.oid) AND d.refclassid = 'pg_catalog.pg_class'::regclass
	WHERE (SELECT relkind FROM pg_catalog.pg_class WHERE oid = d.refobjid) = 'S'
	UNION
	SELECT d.refobjid, d.refobjsubid, d.objid
	FROM pg_catalog.pg_depend d
	WHERE d.classid = 'pg_catalog.pg_class'::regclass AND d.refclassid = 'pg_catalog.pg_class'::regclass AND d.deptype = 'i'
		AND (SELECT relkind FROM pg_catalog.pg_class WHERE oid = d.objid) = 'S';

CREATE FUNCTION repcoord.elements(list jsonb) RETURNS SETOF jsonb IMMUTABLE LANGUAGE sql AS $$
	SELECT jsonb_array_elements(list) WHERE jsonb_typeof(list) = 'array'
$$;

CREATE FUNCTION repcoord.by_id(list jsonb, id jsonb) RETURNS jsonb IMMUTABLE LANGUAGE sql AS $$
	SELECT e FROM repcoord.elements(list) e WHERE e->'id' = by_id.id LIMIT 1
$$;

CREATE FUNCTION repcoord.clock() RETURNS timestamptz LANGUAGE sql AS $$ SELECT clock_timestamp() $$;

CREATE FUNCTION repcoord.publications_of(tbl oid) RETURNS text STABLE LANGUAGE sql AS $$
	SELECT string_agg(DISTINCT format('"%s"', p.pubname), ', ')
	FROM pg_publication_tables p JOIN repcoord.lineage(tbl) l
		ON l.relid = format('%I.%I', p.schemaname, p.tablename)::regclass
$$;
