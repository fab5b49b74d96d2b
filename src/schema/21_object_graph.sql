-- Which objects go with a subscriber's tables, and in what order.
--
-- An object is a row of a catalog, taken with its parts: a view has its rule, and a table its
-- defaults, constraints, indexes and policies.  These go to the subscribers of some sets:
--
--   all that is in a schema which one of the sets publishes
--   the triggers, rules, statistics and views of the sets' tables
--   whatever those objects and tables use, and the functions that a function's body names
--
-- None goes that needs a table or a column which the sets leave out.

-- An unlogged table of a published schema goes as an object, without its rows.
CREATE FUNCTION repcoord.goes_empty(tbl oid, sets text[]) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace JOIN repcoord.published_schema ON schema = nspname
		WHERE c.oid = tbl AND relkind = 'r' AND relpersistence = 'u' AND NOT relispartition AND set_name = ANY (sets))
$$;

-- The table under whose name those sets send this one's rows, or null.  A collected table may have no rule on its hub.
CREATE FUNCTION repcoord.covering_table(tbl oid, sets text[]) RETURNS regclass STABLE LANGUAGE sql AS $$
	SELECT coalesce(repcoord.published_root(tbl, sets), (SELECT relid FROM repcoord.lineage(tbl) JOIN repcoord.fleet_table USING (relid)
		WHERE 'repcoord_distributed' = ANY (sets) LIMIT 1), CASE WHEN repcoord.goes_empty(tbl, sets) THEN tbl END)
$$;

CREATE FUNCTION repcoord.covered_tables(sets text[]) RETURNS SETOF regclass STABLE LANGUAGE sql AS $$
	SELECT relid FROM repcoord.rule WHERE set_name = ANY (sets)
	UNION
	SELECT relid FROM repcoord.fleet_table WHERE 'repcoord_distributed' = ANY (sets)
$$;

CREATE FUNCTION repcoord.published_attnums(tbl oid, sets text[]) RETURNS int[] STABLE LANGUAGE sql AS $$
	SELECT ARRAY(SELECT attnum::int FROM pg_attribute WHERE attrelid = tbl AND attname = ANY (names))
	FROM repcoord.published_columns(repcoord.covering_table(tbl, sets), sets) names
$$;

-- What an object needs, with the column if that is one of a table's.  A table's hidden columns need nothing.
-- A constraint's operator classes are known only to its index, which does not depend on the table itself.
CREATE FUNCTION repcoord.object_uses(class regclass, object oid, sets text[])
RETURNS TABLE (used_class regclass, used oid, attnum int) ROWS 5 STABLE LANGUAGE plpgsql AS $$
DECLARE
	shown int[] := CASE WHEN repcoord.is_table(class, object) THEN repcoord.published_attnums(object, sets) END;
BEGIN
	RETURN QUERY
	WITH parts (classid, objid) AS MATERIALIZED (
		SELECT class::oid, object
		UNION
		SELECT classid, objid FROM pg_depend
		WHERE (refclassid, refobjid) = (class, object) AND deptype IN ('a', 'i') AND classid <> 'pg_type'::regclass
		UNION
		SELECT class, conindid FROM pg_constraint
		WHERE shown IS NOT NULL AND conrelid = object AND contype IN ('p', 'u', 'x') AND repcoord.uses_only(tableoid, oid, object, shown)),
	needs AS MATERIALIZED (
		SELECT p.classid, p.objid, d.* FROM parts p, LATERAL (SELECT refclassid, refobjid, refobjsubid FROM pg_depend
			WHERE (classid, objid) = (p.classid, p.objid) AND (refclassid, refobjid) <> (class, object) AND refobjid >= 16384
				AND deptype IN ('n', 'a') AND (objsubid = 0 OR objsubid <> ALL (shown) IS NOT TRUE) OFFSET 0) d)
	SELECT DISTINCT whole_class, whole, CASE WHEN whole = refobjid THEN refobjsubid ELSE 0 END
	FROM needs, repcoord.whole_object(refclassid, refobjid) w (whole_class, whole)
	WHERE (whole_class, whole) <> (class, object) AND repcoord.whole_object(classid, objid) = ROW(class, object)
		AND (shown IS NULL OR classid = class AND objid = object OR repcoord.uses_only(classid, objid, object, shown))
		AND (whole_class, whole) NOT IN (SELECT tableoid, oid FROM pg_extension WHERE extname = 'repcoord');
END
$$;

-- A function stays home if it names a hidden column of a table that it names too, or serves as a trigger.  So does a
-- trigger's that needs a table which the subscriber lacks, as it would only fail the writes there.
CREATE FUNCTION repcoord.body_stays_home(function oid, sets text[]) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT EXISTS (
			SELECT FROM (SELECT relid FROM repcoord.body_tables(function) UNION SELECT tgrelid FROM pg_depend JOIN pg_trigger g ON (classid, objid) = (g.tableoid, g.oid)
					WHERE (refclassid, refobjid) = ('pg_proc'::regclass, function)) t,
				LATERAL (SELECT attnum, attname FROM pg_attribute WHERE attrelid = relid AND attnum > 0 OFFSET 0) a
			WHERE attname = ANY ((SELECT repcoord.body_words(function))::name[])
				AND repcoord.covering_table(relid, sets) IS NOT NULL AND attnum <> ALL (repcoord.published_attnums(relid, sets)))
		OR (SELECT prorettype FROM pg_proc WHERE oid = function) = 'trigger'::regtype AND EXISTS (
			SELECT FROM repcoord.body_tables(function) GROUP BY name HAVING bool_and(repcoord.covering_table(relid, sets) IS NULL))
$$;

CREATE FUNCTION repcoord.is_in_published_schema(class regclass, object oid, sets text[]) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT EXISTS (SELECT FROM repcoord.published_schema p JOIN pg_namespace n ON n.nspname = p.schema
		WHERE set_name = ANY (sets) AND ((class, object) = (n.tableoid, n.oid) OR EXISTS (SELECT FROM pg_depend
			WHERE (classid, objid, refclassid, refobjid) = (class, object, n.tableoid, n.oid))))
$$;

-- What makes sense only here: the server's own, temporary objects, our own, publications, and the copies of a trigger on partitions.
CREATE FUNCTION repcoord.is_local_object(class regclass, object oid) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT object < 16384 AND class <> 'pg_namespace'::regclass OR CASE class
		WHEN 'pg_trigger'::regclass THEN NOT EXISTS (SELECT FROM pg_trigger g JOIN pg_proc p ON p.oid = tgfoid
			WHERE g.oid = object AND NOT tgisinternal AND tgparentid = 0 AND pronamespace <> 'repcoord'::regnamespace)
		WHEN 'pg_publication'::regclass THEN true
		WHEN 'pg_publication_namespace'::regclass THEN true
		WHEN 'pg_default_acl'::regclass THEN NOT EXISTS (SELECT FROM pg_default_acl WHERE oid = object AND defaclnamespace <> 0)
		WHEN 'pg_extension'::regclass THEN NOT EXISTS (SELECT FROM pg_extension WHERE oid = object AND extname <> 'repcoord')
		ELSE (SELECT identity IS NULL OR coalesce(schema, identity) ~ '^(pg_temp(_\d+)?|repcoord)$' FROM pg_identify_object(class, object, 0)) END
$$;

-- Those objects and all that they use, less what must stay home.  What is used has a lower rank than its users.
-- A table stands for its privileges and policies, and what one of those uses does not make it stay.
CREATE FUNCTION repcoord.with_used_objects(classes regclass[], objects oid[], sets text[])
RETURNS TABLE (class regclass, object oid, tables jsonb) STABLE LANGUAGE sql AS $$
	WITH RECURSIVE edges (class, object, used_class, used, attnum, is_needed) AS (
		SELECT NULL::regclass, NULL::oid, *, -1, false FROM unnest(classes, objects)
		UNION
		SELECT e.used_class, e.used, u.* FROM edges e, LATERAL (
			SELECT *, true FROM repcoord.object_uses(e.used_class, e.used, sets)
			UNION ALL
			SELECT w.*, 0, false FROM pg_proc p, repcoord.whole_object(p.tableoid, p.oid) w
			WHERE e.used_class = p.tableoid AND p.oid >= 16384 AND p.proname = ANY ((SELECT repcoord.body_words(e.used))::name[])) u
		WHERE e.attnum = -1 OR NOT repcoord.is_table(e.used_class, e.used) AND NOT repcoord.is_local_object(e.used_class, e.used)),
	table_uses AS (
		SELECT e.*, repcoord.covering_table(used, sets) AS root FROM edges e
		WHERE is_needed AND repcoord.is_table(used_class, used) AND NOT repcoord.is_table(class, object)),
	hidden (class, object) AS (
		SELECT class, object FROM table_uses WHERE root IS NULL OR attnum > 0 AND attnum <> ALL (repcoord.published_attnums(used, sets))
		UNION
		SELECT used_class, used FROM edges
		WHERE used_class = 'pg_proc'::regclass AND (repcoord.body_stays_home(used, sets) OR repcoord.is_local_object(used_class, used))
		UNION
		SELECT e.class, e.object FROM hidden h JOIN edges e ON (e.used_class, e.used) = (h.class, h.object)
		WHERE is_needed AND NOT repcoord.is_table(e.class, e.object)),
	open_edges AS MATERIALIZED (
		SELECT * FROM edges WHERE (used_class, used) NOT IN (TABLE hidden) AND (class IS NULL OR NOT repcoord.is_table(used_class, used))),
	sent (class, object) AS (
		SELECT used_class, used FROM open_edges WHERE class IS NULL
		UNION
		SELECT used_class, used FROM sent JOIN open_edges USING (class, object))
	SELECT class, object, tables FROM sent LEFT JOIN (
		SELECT class, object, jsonb_object_agg(used::regclass::text, root::oid::bigint) AS tables FROM table_uses GROUP BY 1, 2) t USING (class, object)
	WHERE NOT repcoord.is_local_object(class, object)
$$;

-- The objects that use this one, but for tables.
CREATE FUNCTION repcoord.object_users(class regclass, object oid) RETURNS TABLE (user_class regclass, "user" oid) ROWS 5 STABLE LANGUAGE sql AS $$
	SELECT DISTINCT w.* FROM pg_depend, repcoord.whole_object(classid, objid) w
	WHERE (refclassid, refobjid) = ($1, $2) AND deptype IN ('n', 'a') AND (w.class, w.object) <> ($1, $2)
$$;

-- Does an object go wherever one of that catalog goes which it uses?
CREATE FUNCTION repcoord.goes_with(class regclass, object oid, used_class regclass) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT CASE used_class WHEN 'pg_type'::regclass THEN class = 'pg_cast'::regclass
		WHEN 'pg_class'::regclass THEN class IN ('pg_trigger', 'pg_rewrite', 'pg_statistic_ext')
			OR class = 'pg_class'::regclass AND EXISTS (SELECT FROM pg_class WHERE oid = object AND relkind IN ('v', 'm', 'i', 'I', 'S'))
		ELSE false END
$$;

-- Where the objects of those tables start from, or with null, those of the whole sets.
CREATE FUNCTION repcoord.first_objects(sets text[], tables regclass[]) RETURNS TABLE (class regclass, object oid) STABLE LANGUAGE sql AS $$
	WITH RECURSIVE found (class, object) AS (
		SELECT 'pg_class'::regclass, member::oid FROM (SELECT * FROM repcoord.covered_tables(sets) tbl WHERE tables IS NULL OR tbl = ANY (tables)) covered,
			LATERAL (SELECT tbl UNION SELECT repcoord.tree(tbl) WHERE NOT repcoord.goes_unsplit(tbl, sets)) members (member)
		UNION
		SELECT w.* FROM repcoord.published_schema p JOIN pg_namespace n ON n.nspname = p.schema,
			LATERAL (SELECT n.tableoid, n.oid UNION ALL SELECT classid, objid FROM pg_depend WHERE (refclassid, refobjid) = (n.tableoid, n.oid)) inside,
			repcoord.whole_object(inside.tableoid, inside.oid) w
		WHERE p.set_name = ANY (sets) AND tables IS NULL AND (NOT repcoord.is_table(w.class, w.object) OR repcoord.goes_empty(w.object, sets))
		UNION
		-- A hub's table can have a partition, or a partition's foreign key, for each worker.  Those are passed over first.
		SELECT w.* FROM found, LATERAL (SELECT classid, objid FROM pg_depend
				WHERE (refclassid, refobjid) = (found.class, found.object) AND deptype IN ('n', 'a') AND classid <> 'pg_constraint'::regclass
					AND NOT EXISTS (SELECT FROM pg_inherits WHERE (classid, objid) = ('pg_class'::regclass, inhrelid) AND inhparent = refobjid OFFSET 0) OFFSET 0) users,
			repcoord.whole_object(classid, objid) w
		WHERE found.class IN ('pg_class', 'pg_type') AND repcoord.goes_with(w.class, w.object, found.class))
	TABLE found
$$;

-- Is an object that has been made or changed one of the sets'?  It may still have to stay home.
CREATE FUNCTION repcoord.concerns_sets(class regclass, object oid, sets text[]) RETURNS boolean STABLE LANGUAGE sql AS $$
	WITH RECURSIVE users (class, object) AS (
		SELECT $1, $2
		UNION
		SELECT u.* FROM users, LATERAL (
			SELECT * FROM repcoord.object_users(class, object)
			UNION ALL
			SELECT p.tableoid, repcoord.functions_naming(p.proname) FROM pg_proc p WHERE (p.tableoid, p.oid) = (class, object)) u
		WHERE NOT repcoord.is_table(class, object) AND class <> 'pg_namespace'::regclass),
	bases (class, object) AS (
		TABLE users
		UNION
		SELECT used_class, used FROM bases, repcoord.object_uses(class, object, sets)
		WHERE NOT repcoord.is_table(class, object) AND repcoord.goes_with(class, object, used_class))
	SELECT CASE WHEN NOT repcoord.is_table($1, $2) AND repcoord.is_in_published_schema($1, $2, sets) THEN true
		ELSE EXISTS (SELECT FROM bases WHERE CASE WHEN repcoord.is_table(class, object) THEN repcoord.covering_table(object, sets) IS NOT NULL
			ELSE repcoord.is_in_published_schema(class, object, sets) END) END
$$;
