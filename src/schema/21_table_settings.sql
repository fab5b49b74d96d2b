-- What a table has beside its definition.  A setting is a pair of statements: one that gives it, and one that takes it away.

CREATE FUNCTION repcoord.setting(start text, gives text, takes text) RETURNS jsonb IMMUTABLE LANGUAGE sql AS $$
	SELECT jsonb_build_array(start || ' ' || gives, start || ' ' || takes) WHERE gives IS NOT NULL
$$;

CREATE FUNCTION repcoord.comment_setting(object text, comment text) RETURNS jsonb IMMUTABLE LANGUAGE sql AS $$
	SELECT jsonb_build_array(format('COMMENT ON %s IS %L', object, comment), format('COMMENT ON %s IS NULL', object)) WHERE comment IS NOT NULL
$$;

-- What a partition has that its parent does not give it.  Null for "attnums" stands for all columns.
CREATE FUNCTION repcoord.partition_settings(tbl regclass, attnums int[]) RETURNS SETOF jsonb STABLE LANGUAGE plpgsql AS $$
DECLARE
	parent regclass := (SELECT inhparent FROM pg_inherits WHERE inhrelid = tbl);
	alter_table text := 'ALTER TABLE ' || tbl;
BEGIN
	RETURN QUERY
	SELECT pair FROM pg_attribute a JOIN pg_attribute above ON (above.attrelid, above.attname) = (parent, a.attname)
	LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (tbl, a.attnum) LEFT JOIN pg_attrdef theirs ON (theirs.adrelid, theirs.adnum) = (parent, above.attnum),
		format('%s ALTER %I', alter_table, a.attname) start, pg_get_expr(d.adbin, tbl) own, pg_get_expr(theirs.adbin, parent) inherited,
		unnest(ARRAY[
			CASE WHEN own IS NOT DISTINCT FROM inherited OR NOT repcoord.uses_only('pg_attrdef', d.oid, tbl, attnums) THEN NULL
				WHEN a.attgenerated <> '' THEN repcoord.setting(start || ' SET EXPRESSION AS', '(' || own || ')', '(' || inherited || ')')
				ELSE repcoord.setting(start, coalesce('SET DEFAULT ' || own, 'DROP DEFAULT'), coalesce('SET DEFAULT ' || inherited, 'DROP DEFAULT')) END,
			CASE WHEN a.attnotnull AND NOT above.attnotnull THEN repcoord.setting(start, 'SET NOT NULL', 'DROP NOT NULL') END,
			repcoord.comment_setting(format('COLUMN %s.%I', tbl, a.attname), col_description(tbl, a.attnum))]) pair
	WHERE a.attrelid = tbl AND a.attnum > 0 AND NOT a.attisdropped AND (a.attnum = ANY (attnums)) IS NOT FALSE AND pair IS NOT NULL
	UNION ALL
	SELECT repcoord.setting(alter_table, format('ADD CONSTRAINT %I %s', conname, pg_get_constraintdef(oid)), format('DROP CONSTRAINT %I', conname))
	FROM pg_constraint WHERE conrelid = tbl AND contype IN ('c', 'p', 'u', 'x', 'f') AND coninhcount = 0 AND conparentid = 0
		AND repcoord.uses_only('pg_constraint', oid, tbl, attnums) AND (contype = 'f' OR repcoord.uses_only('pg_class', conindid, tbl, attnums))
	UNION ALL
	SELECT repcoord.setting(alter_table, format('DISABLE TRIGGER %I', g.tgname), format('ENABLE TRIGGER %I', g.tgname))
	FROM pg_trigger g JOIN pg_trigger above ON above.oid = g.tgparentid
	WHERE g.tgrelid = tbl AND NOT g.tgisinternal AND g.tgenabled = 'D' AND above.tgenabled = 'O';
END
$$;

-- The indexes and foreign keys that a partition has from a table above it, whose own is the "origin".  "usual" is the name
-- that the server gives one if that is free, and "renaming" starts a statement.
CREATE FUNCTION repcoord.inherited_parts(tbl regclass, attnums int[])
RETURNS TABLE (origin text, name text, usual text, renaming text) STABLE LANGUAGE plpgsql AS $$
BEGIN
	RETURN QUERY
	SELECT top::regclass::text, i.relname::text, concat_ws('_', (repcoord.home_of(tbl))[2],
			(SELECT string_agg(attname, '_' ORDER BY attnum) FROM pg_attribute WHERE attrelid = i.oid AND NOT indisprimary),
			coalesce((SELECT CASE contype WHEN 'p' THEN 'pkey' WHEN 'u' THEN 'key' ELSE 'excl' END FROM pg_constraint
				WHERE (conrelid, conindid) = (tbl, i.oid) AND contype <> 'f'), 'idx')),
		'ALTER INDEX ' || i.oid::regclass || ' RENAME'
	FROM pg_index JOIN pg_class i ON i.oid = indexrelid, pg_partition_root(i.oid) top
	WHERE indrelid = tbl AND i.relispartition AND (SELECT indisvalid FROM pg_index WHERE indexrelid = top)
		AND repcoord.uses_only('pg_class', i.oid, tbl, attnums) AND (indkey::int2[]::int[] <@ (attnums || 0) OR attnums IS NULL)
	UNION ALL
	SELECT 'KEY ' || above.conname, k.conname::text, above.conname::text, format('ALTER TABLE %s RENAME CONSTRAINT %I', tbl, k.conname)
	FROM pg_constraint k JOIN pg_constraint above ON above.oid = k.conparentid AND above.conrelid <> tbl
	WHERE k.conrelid = tbl AND k.contype = 'f' AND repcoord.uses_only('pg_constraint', k.oid, tbl, attnums);
END
$$;

CREATE FUNCTION repcoord.unusual_names(tbl regclass, attnums int[]) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_object_agg(origin, name) FROM repcoord.inherited_parts(tbl, attnums) WHERE name <> usual
$$;

-- "parents" are those of the tables that it inherits from which count.  Newer minors keep a version of their own among a column's options.
CREATE FUNCTION repcoord.table_settings(c pg_class, attnums int[], parents regclass[]) RETURNS jsonb STABLE LANGUAGE plpgsql AS $$
DECLARE
	tbl regclass := c.oid;
	alter_table text := 'ALTER TABLE ONLY ' || tbl;
BEGIN
	RETURN (SELECT jsonb_agg(pair) FROM (
		SELECT repcoord.setting('ALTER TABLE ' || tbl, 'INHERIT ' || parent, 'NO INHERIT ' || parent) FROM unnest(parents) parent
		UNION ALL
		SELECT repcoord.setting(alter_table, gives, takes) FROM (VALUES
			(CASE WHEN c.relpersistence = 'u' AND c.relkind = 'r' THEN 'SET UNLOGGED' END, 'SET LOGGED'),
			(CASE WHEN c.relforcerowsecurity THEN 'FORCE ROW LEVEL SECURITY' END, 'NO FORCE ROW LEVEL SECURITY'),
			(CASE WHEN attnums IS NULL OR cardinality(attnums) = cardinality(repcoord.published_columns(tbl, NULL))
				THEN 'OF ' || nullif(c.reloftype, 0)::regtype END, 'NOT OF')) pairs (gives, takes) WHERE gives IS NOT NULL
		UNION ALL
		SELECT repcoord.setting(alter_table, format('SET (toast.%I = %L)', option_name, option_value), format('RESET (toast.%I)', option_name))
		FROM pg_class toast, pg_options_to_table(toast.reloptions) WHERE toast.oid = c.reltoastrelid
		UNION ALL
		SELECT repcoord.setting(format('%s ALTER %I', alter_table, attname), gives, takes) FROM pg_attribute, LATERAL (
			VALUES ('SET STATISTICS ' || nullif(attstattarget, -1), 'SET STATISTICS -1'),
				('SET COMPRESSION ' || CASE attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END, 'SET COMPRESSION DEFAULT')
			UNION ALL
			SELECT format('SET (%I = %L)', option_name, option_value), format('RESET (%I)', option_name) FROM pg_options_to_table(attoptions)
			WHERE option_name <> 'pg_attver') pairs (gives, takes)
		WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped AND (attstattarget >= 0 OR attcompression <> '' OR attoptions IS NOT NULL)
			AND (attnum = ANY (attnums)) IS NOT FALSE
		UNION ALL
		SELECT repcoord.comment_setting(format('POLICY %I ON %s', polname, tbl), obj_description(oid, 'pg_policy')) FROM pg_policy
		WHERE polrelid = tbl AND repcoord.uses_only('pg_policy', oid, tbl, attnums)
		UNION ALL
		SELECT repcoord.comment_setting('INDEX ' || conindid::regclass, obj_description(conindid, 'pg_class')) FROM pg_constraint
		WHERE conrelid = tbl AND contype IN ('p', 'u', 'x') AND NOT c.relispartition AND repcoord.uses_only('pg_constraint', oid, tbl, attnums)
		UNION ALL
		SELECT repcoord.setting(format('ALTER INDEX %s ALTER %s SET STATISTICS', indexrelid::regclass, attnum), attstattarget::text, '-1')
		FROM pg_index JOIN pg_attribute ON attrelid = indexrelid
		WHERE indrelid = tbl AND indexprs IS NOT NULL AND attstattarget >= 0 AND repcoord.uses_only('pg_class', indexrelid, tbl, attnums)
		UNION ALL
		SELECT repcoord.setting('ALTER SEQUENCE ' || s.oid::regclass, 'SET UNLOGGED', 'SET LOGGED') FROM repcoord.owned_sequences(tbl, attnums) s
		WHERE s.relpersistence = 'u' AND c.relpersistence = 'p'
		UNION ALL
		SELECT repcoord.setting('ALTER SEQUENCE ' || s.oid::regclass, 'SET LOGGED', 'SET UNLOGGED') FROM repcoord.owned_sequences(tbl, attnums) s
		WHERE s.relpersistence = 'p' AND c.relpersistence = 'u'
		UNION ALL
		SELECT repcoord.partition_settings(tbl, attnums) WHERE c.relispartition
		UNION ALL
		SELECT repcoord.setting(alter_table, format('CLUSTER ON %I', (repcoord.home_of(indexrelid))[2]), 'SET WITHOUT CLUSTER') FROM pg_index
		WHERE indrelid = tbl AND indisclustered AND (attnums IS NULL OR indkey::int2[]::int[] <@ attnums)) settings (pair)
	WHERE pair IS NOT NULL);
END
$$;

-- The sequences that are parts of a table.
CREATE FUNCTION repcoord.owned_sequences(tbl regclass, attnums int[]) RETURNS SETOF pg_class STABLE LANGUAGE sql AS $$
	SELECT s.* FROM pg_depend JOIN pg_class s ON (s.tableoid, s.oid) = (classid, objid)
	WHERE (refclassid, refobjid) = ('pg_class'::regclass, tbl) AND relkind = 'S' AND (refobjsubid = ANY (attnums)) IS NOT FALSE
$$;
