-- Table definitions, as a source sends them.
--
-- They travel as parts, from which the target builds its own statements, since
-- it may name things differently.  No part mentions a column that is not published.

-- Does a table hold values of a domain inside another type?  Reading those runs all of the domain's checks.
CREATE FUNCTION repcoord.is_held_nested(domain oid) RETURNS boolean STABLE LANGUAGE sql AS $$
	WITH RECURSIVE holders (type, is_nested, is_column) AS (
		SELECT domain, false, false
		UNION
		SELECT u.* FROM holders h, LATERAL (
			SELECT t.oid, h.is_nested OR typtype <> 'd', false FROM pg_depend JOIN pg_type t ON (t.tableoid, t.oid) = (classid, objid)
			WHERE (refclassid, refobjid) = ('pg_type'::regclass, h.type)
			UNION ALL
			SELECT reltype, true, h.is_nested AND relkind IN ('r', 'p') FROM pg_depend JOIN pg_class c ON (c.tableoid, c.oid) = (classid, objid)
			WHERE (refclassid, refobjid) = ('pg_type'::regclass, h.type)) u)
	SELECT bool_or(is_column) FROM holders
$$;

-- A user-defined type, after all the types that it is made of.
CREATE FUNCTION repcoord.type_definitions(type oid) RETURNS SETOF jsonb
STABLE LANGUAGE plpgsql AS $$
DECLARE
	t pg_type := (SELECT pg_type FROM pg_type WHERE oid = type);
	base jsonb := jsonb_build_object('id', type::bigint, 'name', format_type(type, NULL), 'bare_name', t.typname,
		'comment', obj_description(type, 'pg_type'), 'schema_id', t.typnamespace::bigint,
		'schema', (SELECT nspname FROM pg_namespace WHERE oid = t.typnamespace),
		'owner', pg_get_userbyid(t.typowner));
	extension name := (SELECT extname FROM pg_depend d JOIN pg_extension e ON e.oid = d.refobjid
		WHERE d.classid = 'pg_type'::regclass AND d.objid = type AND d.deptype = 'e');
BEGIN
	IF type < 16384 THEN
		RETURN;
	ELSIF (SELECT typarray FROM pg_type WHERE oid = t.typelem) = type THEN
		RETURN QUERY SELECT repcoord.type_definitions(t.typelem);
	ELSIF extension IS NOT NULL THEN
		RETURN NEXT base || jsonb_build_object('extension', extension);
	ELSIF t.typtype = 'e' THEN
		RETURN NEXT base || jsonb_build_object('body', format('ENUM (%s)',
			(SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder)
			 FROM pg_enum WHERE enumtypid = type)),
			'labels', (SELECT jsonb_agg(jsonb_build_object('id', oid::bigint, 'name', enumlabel) ORDER BY enumsortorder)
					   FROM pg_enum WHERE enumtypid = type));
	ELSIF t.typtype = 'd' THEN
		RETURN QUERY SELECT repcoord.type_definitions(t.typbasetype);
		RETURN NEXT base || jsonb_build_object('domain', true,
			'body', format_type(t.typbasetype, t.typtypmod)
				|| repcoord.collate_clause(t.typcollation, t.typbasetype)
				|| CASE WHEN t.typnotnull THEN ' NOT NULL' ELSE '' END,
			'default', pg_get_expr(t.typdefaultbin, 0),
			'not_null', t.typnotnull,
			'checks', (SELECT jsonb_object_agg(conname, pg_get_constraintdef(oid))
					   FROM pg_constraint WHERE contypid = type AND contype = 'c' AND (convalidated OR NOT repcoord.is_held_nested(type))));
	ELSIF t.typtype = 'm' THEN
		RETURN QUERY SELECT repcoord.type_definitions(rngtypid) FROM pg_range WHERE rngmultitypid = type;
	ELSIF t.typtype = 'r' THEN
		RETURN QUERY SELECT repcoord.type_definitions(rngsubtype) FROM pg_range WHERE rngtypid = type;
		RETURN QUERY SELECT base || jsonb_build_object('body', format(
			'RANGE (subtype = %s, multirange_type_name = %s%s%s%s)', format_type(rngsubtype, NULL), format_type(rngmultitypid, NULL),
			', subtype_diff = ' || (SELECT format('%s.%I', pronamespace::regnamespace, proname) FROM pg_proc WHERE oid = rngsubdiff),
			', subtype_opclass = ' || (SELECT format('%s.%I', opcnamespace::regnamespace, opcname) FROM pg_opclass WHERE oid = rngsubopc AND NOT opcdefault),
			replace(repcoord.collate_clause(rngcollation, rngsubtype), ' COLLATE ', ', collation = ')))
			FROM pg_range WHERE rngtypid = type;
	ELSIF EXISTS (SELECT FROM pg_class WHERE oid = t.typrelid AND relkind = 'c') THEN
		RETURN QUERY SELECT repcoord.type_definitions(atttypid) FROM pg_attribute
			WHERE attrelid = t.typrelid AND NOT attisdropped;
		RETURN NEXT base || jsonb_build_object('body', format('(%s)',
			(SELECT string_agg(format('%I %s%s', attname, format_type(atttypid, atttypmod),
				repcoord.collate_clause(attcollation, atttypid)), ', ' ORDER BY attnum)
			 FROM pg_attribute WHERE attrelid = t.typrelid AND NOT attisdropped)),
			'attributes', (SELECT jsonb_agg(jsonb_build_object('id', attnum, 'name', attname, 'type', format_type(atttypid, atttypmod) || repcoord.collate_clause(attcollation, atttypid)))
						   FROM pg_attribute WHERE attrelid = t.typrelid AND NOT attisdropped));
	ELSE
		RETURN NEXT base;
	END IF;
END
$$;

CREATE FUNCTION repcoord.collate_clause(coll oid, type oid) RETURNS text STABLE LANGUAGE sql AS $$
	SELECT CASE WHEN coll IN (0, typcollation) THEN '' ELSE ' COLLATE ' || coll::regcollation END
	FROM pg_type WHERE oid = type
$$;

CREATE FUNCTION repcoord.grants(acl aclitem[], owner oid) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_agg(jsonb_build_object('privilege', privilege_type, 'grantable', is_grantable,
		'grantee', CASE WHEN grantee <> 0 THEN pg_get_userbyid(grantee) END))
	FROM aclexplode(acl) WHERE grantee IS DISTINCT FROM owner
$$;

-- The same, with the privileges that the owner has revoked from itself.  "kind" is as for acldefault().
CREATE FUNCTION repcoord.object_grants(acl aclitem[], kind "char", owner oid) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT coalesce(repcoord.grants(coalesce(acl, acldefault(kind, owner)), owner), '[]')
		|| coalesce(jsonb_agg(jsonb_build_object('privilege', privilege_type, 'owner_lacks', true)), '[]')
	FROM aclexplode(acldefault(kind, owner))
	WHERE acl IS NOT NULL AND grantee = owner AND (grantee, privilege_type) NOT IN (SELECT grantee, privilege_type FROM aclexplode(acl))
$$;

CREATE FUNCTION repcoord.relation_basics(relid oid) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_build_object('id', c.oid::bigint, 'schema', n.nspname, 'name', c.relname,
		'owner', pg_get_userbyid(c.relowner), 'grants', repcoord.grants(c.relacl, c.relowner),
		'comment', obj_description(c.oid, 'pg_class'), 'schema_id', n.oid::bigint,
		'schema_owner', pg_get_userbyid(n.nspowner),
		'schema_grants', repcoord.grants(n.nspacl, n.nspowner))
	FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = relid
$$;

CREATE FUNCTION repcoord.sequence_definitions(tbl oid, attnum int) RETURNS jsonb
STABLE LANGUAGE sql AS $$
	SELECT jsonb_agg(repcoord.relation_basics(s.seqrelid) || jsonb_build_object(
		'managed', (SELECT true FROM repcoord.managed_sequence WHERE seq = s.seqrelid),
		'literal', quote_literal(s.seqrelid::regclass),
		'type', format_type(s.seqtypid, NULL),
		'options', format('INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %sCYCLE',
			s.seqincrement, s.seqmin, s.seqmax, s.seqstart, s.seqcache,
			CASE WHEN NOT s.seqcycle THEN 'NO ' END),
		'owned', EXISTS (SELECT FROM pg_depend d
			WHERE d.classid = 'pg_class'::regclass AND d.objid = s.seqrelid
				AND d.refobjid = tbl AND d.refobjsubid = c.attnum)))
	FROM repcoord.column_sequences c JOIN pg_sequence s ON s.seqrelid = c.seq
	WHERE c.relid = tbl AND c.attnum = sequence_definitions.attnum
$$;

-- Does an object use no column of the table but the given ones?  Null stands for all.
CREATE FUNCTION repcoord.uses_only(catalog regclass, object oid, tbl oid, attnums int[])
RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT NOT EXISTS (SELECT FROM pg_depend
		WHERE classid = catalog AND objid = object AND refclassid = 'pg_class'::regclass
			AND refobjid = tbl AND refobjsubid > 0 AND refobjsubid <> ALL (attnums))
$$;

CREATE FUNCTION repcoord.column_definitions(tbl oid, attnums int[]) RETURNS jsonb
STABLE LANGUAGE sql AS $$
	SELECT coalesce(jsonb_agg(jsonb_build_object(
		'id', a.attnum,
		'name', a.attname,
		'comment', col_description(tbl, a.attnum),
		'type_id', a.atttypid || '/' || a.atttypmod,
		'default_id', CASE WHEN e.usable THEN d.oid::bigint END,
		'missing', (SELECT array_to_string(m.attmissingval, '') FROM pg_attribute m
			WHERE m.attrelid = ANY (ARRAY(SELECT repcoord.tree(tbl))::oid[]) AND m.attname = a.attname AND m.atthasmissing LIMIT 1),
		'type', format_type(a.atttypid, a.atttypmod),
		'collate', repcoord.collate_clause(a.attcollation, a.atttypid),
		'not_null', a.attnotnull AND NOT EXISTS (SELECT FROM pg_constraint
			WHERE conrelid = tbl AND contype = 'n' AND conkey[1] = a.attnum AND NOT convalidated),
		'storage', CASE WHEN a.attstorage <> t.typstorage THEN a.attstorage END,
		'identity', a.attidentity,
		'generated', CASE WHEN e.usable THEN a.attgenerated ELSE '' END,
		'expression', CASE WHEN e.usable THEN pg_get_expr(d.adbin, d.adrelid) END,
		'grants', CASE WHEN a.attacl IS NOT NULL THEN repcoord.grants(a.attacl, NULL) END,
		'sequences', CASE WHEN a.atthasdef OR a.attidentity <> '' THEN repcoord.sequence_definitions(tbl, a.attnum) END) ORDER BY a.attnum), '[]')
	FROM pg_attribute a
	JOIN pg_type t ON t.oid = a.atttypid
	LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum),
	LATERAL (SELECT a.attgenerated = '' OR repcoord.uses_only('pg_attrdef', d.oid, tbl, attnums)) e (usable)
	WHERE a.attrelid = tbl AND a.attnum = ANY (attnums)
$$;

-- "sets" says which columns of a referenced table are published.
CREATE FUNCTION repcoord.constraint_definitions(tbl oid, attnums int[], sets text[]) RETURNS jsonb
STABLE LANGUAGE sql AS $$
	SELECT jsonb_agg(jsonb_build_object('id', c.oid::bigint, 'name', conname, 'type', contype,
		'comment', obj_description(c.oid, 'pg_constraint'),
		'timing', CASE WHEN condeferred THEN 'DEFERRABLE INITIALLY DEFERRED' WHEN condeferrable THEN 'DEFERRABLE' ELSE 'NOT DEFERRABLE' END,
		'index_id', CASE WHEN contype IN ('p', 'u') THEN conindid::bigint END, 'enforced', nullif(to_jsonb(c)->'conenforced', 'true'),
		'valid', convalidated, 'body', pg_get_constraintdef(c.oid),
		'references', coalesce(root, nullif(confrelid, 0))::bigint, 'to_partition', nullif(root <> confrelid, false),
		'references_text', nullif(confrelid, 0)::regclass::text) ORDER BY contype <> 'p', c.oid)
	FROM pg_constraint c, LATERAL (SELECT CASE WHEN contype = 'f' THEN repcoord.published_root(confrelid, sets)::oid END OFFSET 0) referenced (root)
	WHERE conrelid = tbl AND contype IN ('c', 'p', 'u', 'x', 'f')
		AND NOT EXISTS (SELECT FROM pg_constraint p WHERE p.oid = c.conparentid AND p.conrelid = tbl)
		AND repcoord.uses_only('pg_constraint', c.oid, tbl, attnums)
		AND (contype = 'f' OR repcoord.uses_only('pg_class', conindid, tbl, attnums))
		AND (contype <> 'f'
			 OR repcoord.attribute_names(confrelid, confkey) <@ repcoord.published_columns(confrelid, sets))
$$;

-- An index's body is its definition from USING on.
CREATE FUNCTION repcoord.index_definitions(tbl oid, attnums int[]) RETURNS jsonb
STABLE LANGUAGE sql AS $$
	SELECT jsonb_agg(jsonb_build_object('id', c.oid::bigint, 'name', c.relname, 'unique', i.indisunique,
		'comment', obj_description(c.oid, 'pg_class'),
		'options', (SELECT jsonb_object_agg(option_name, option_value) FROM pg_options_to_table(c.reloptions)),
		'body', substr(def, position(tbl::regclass || ' USING ' IN def) + length(tbl::regclass::text) + 1))
		ORDER BY c.oid)
	FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid, pg_get_indexdef(c.oid) def
	WHERE i.indrelid = tbl AND i.indisvalid AND repcoord.uses_only('pg_class', c.oid, tbl, attnums)
		AND NOT EXISTS (SELECT FROM pg_constraint
						WHERE conindid = c.oid AND conrelid = tbl AND contype IN ('p', 'u', 'x'))
$$;

-- Do the subscribers of those sets have all of a table's rows?
CREATE FUNCTION repcoord.goes_whole(tbl oid, sets text[]) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT EXISTS (SELECT FROM repcoord.lineage(tbl) JOIN repcoord.rule USING (relid)
		WHERE set_name = ANY (sets) AND operations @> '{insert,update}' AND row_filter IS NULL AND route_by IS NULL)
$$;

-- Why a table's policies cannot go, or null.
CREATE FUNCTION repcoord.policies_problem(tbl oid, attnums int[], sets text[]) RETURNS text STABLE LANGUAGE sql AS $$
	SELECT min(format('policy "%s" ', polname) || problem) FROM pg_policy p, LATERAL (
		SELECT 'uses a column that is not published' WHERE NOT repcoord.uses_only('pg_policy', p.oid, tbl, attnums)
		UNION ALL
		SELECT format('could let more through here, as table %s has other rows', other) FROM repcoord.tables_asked_for_lack(p.oid) other
		WHERE sets IS NOT NULL AND other <> tbl AND NOT repcoord.goes_whole(other, sets)) problems (problem)
	WHERE polrelid = tbl
$$;

CREATE FUNCTION repcoord.policy_definitions(tbl oid, attnums int[], sets text[]) RETURNS jsonb
STABLE LANGUAGE sql AS $$
	SELECT jsonb_agg(jsonb_build_object('name', polname, 'body', concat_ws(' ',
		CASE WHEN NOT polpermissive THEN 'AS RESTRICTIVE' END,
		'FOR', CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
			WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
		'TO', (SELECT string_agg(CASE WHEN r = 0 THEN 'PUBLIC' ELSE r::regrole::text END, ', ')
			   FROM unnest(polroles) r),
		'USING (' || pg_get_expr(polqual, tbl) || ')',
		'WITH CHECK (' || pg_get_expr(polwithcheck, tbl) || ')'),
		'restrictive', NOT polpermissive) ORDER BY polname)
	FROM pg_policy WHERE polrelid = tbl
	HAVING CASE WHEN count(*) > 0 THEN repcoord.policies_problem(tbl, attnums, sets) IS NULL END
$$;

-- Parents come before their partitions.  Null if a partition key is hidden.
CREATE FUNCTION repcoord.partition_definitions(tbl oid, columns text[]) RETURNS jsonb
STABLE LANGUAGE sql AS $$
	SELECT jsonb_agg(repcoord.relation_basics(c.oid) || jsonb_build_object(
		'parent', t.parentrelid::oid::bigint, 'bound', pg_get_expr(c.relpartbound, c.oid),
		'generated', (SELECT jsonb_object_agg(a.attname, pg_get_expr(own.adbin, c.oid)) FROM pg_attribute a
			JOIN pg_attrdef own ON (own.adrelid, own.adnum) = (c.oid, a.attnum) JOIN pg_attribute above ON (above.attrelid, above.attname) = (t.parentrelid, a.attname)
			JOIN pg_attrdef theirs ON (theirs.adrelid, theirs.adnum) = (above.attrelid, above.attnum)
			WHERE a.attrelid = c.oid AND a.attgenerated = 's' AND a.attname = ANY (columns) AND pg_get_expr(own.adbin, c.oid) <> pg_get_expr(theirs.adbin, t.parentrelid)
				AND repcoord.uses_only('pg_attrdef', own.oid, c.oid, ARRAY(SELECT attnum::int FROM pg_attribute WHERE attrelid = c.oid AND attname = ANY (columns)))),
		'key', pg_get_partkeydef(c.oid)) ORDER BY t.level, c.oid)
	FROM pg_partition_tree(tbl) t JOIN pg_class c ON c.oid = t.relid
	HAVING bool_or(c.relkind = 'p') AND NOT bool_or(EXISTS (
		SELECT FROM pg_depend d JOIN pg_attribute a ON (a.attrelid, a.attnum) = (d.objid, d.objsubid)
		WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.refobjid = c.oid
			AND d.deptype = 'i' AND a.attname <> ALL (columns)))
$$;

-- What belongs to the table but is never sent.
CREATE FUNCTION repcoord.unsent_parts(tbl oid, attnums int[]) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_agg(part) FROM (
		SELECT DISTINCT 'what depends on columns that are not published' FROM pg_depend
		WHERE refclassid = 'pg_class'::regclass AND refobjid = tbl
			AND refobjsubid > 0 AND refobjsubid <> ALL (attnums)
			AND classid NOT IN ('pg_attrdef'::regclass, 'pg_rewrite'::regclass)) parts (part)
$$;

-- A subscriber passes over a step whose serial it has.  So there is a serial only where each
-- change brings a new one: in the fleet's own set, while workers write the table.  Once it is distributed,
-- the number is its "shape", for the rows of a worker that has yet to hear of that.
CREATE FUNCTION repcoord.table_definition(tbl regclass, sets text[]) RETURNS jsonb
STABLE LANGUAGE sql
SET DateStyle = 'ISO, YMD' SET IntervalStyle = postgres SET TimeZone = 'UTC'
SET extra_float_digits = 3 SET lc_monetary = 'C'
AS $$
	SELECT jsonb_strip_nulls(repcoord.relation_basics(tbl) || jsonb_build_object(
		'serial', (SELECT max(serial) FROM repcoord.fleet_step JOIN repcoord.fleet_table USING (relid)
				   WHERE relid = tbl AND kind <> 'distributed' AND sets = '{repcoord_distributed}'),
		'shape', (SELECT max(serial) FROM repcoord.fleet_step JOIN repcoord.fleet_table USING (relid)
				  WHERE relid = tbl AND kind = 'distributed' AND sets = '{repcoord_distributed}'),
		'types', (SELECT jsonb_agg(t) FROM (
			SELECT repcoord.type_definitions(atttypid) FROM pg_attribute
			WHERE attrelid = tbl AND attnum = ANY (attnums) AND atttypid >= 16384) types (t)),
		'columns', repcoord.column_definitions(tbl, attnums),
		'dropped', (SELECT jsonb_agg(attnum ORDER BY attnum) FROM pg_attribute WHERE attrelid = tbl AND attisdropped),
		'unlogged', (SELECT true FROM pg_class WHERE oid = tbl AND relpersistence = 'u'),
		'last_column', (SELECT relnatts FROM pg_class WHERE oid = tbl),
		'constraints', repcoord.constraint_definitions(tbl, attnums, sets),
		'indexes', repcoord.index_definitions(tbl, attnums),
		'row_security', (SELECT relrowsecurity FROM pg_class WHERE oid = tbl),
		'forced', (SELECT nullif(relforcerowsecurity, false) FROM pg_class WHERE oid = tbl),
		'policies', repcoord.policy_definitions(tbl, attnums, sets),
		'tree', CASE WHEN NOT repcoord.goes_unsplit(tbl, sets) THEN repcoord.partition_definitions(tbl, columns) END,
		'unsent', repcoord.unsent_parts(tbl, attnums)))
	FROM repcoord.published_columns(tbl, sets) columns,
		LATERAL (SELECT ARRAY(SELECT attnum::int FROM pg_attribute
							  WHERE attrelid = tbl AND attname = ANY (columns))) a (attnums)
$$;

-- Subscribers call this for the tables that they lack.
CREATE FUNCTION repcoord.definitions(sets text[], tables oid[]) RETURNS jsonb
STABLE SECURITY DEFINER LANGUAGE sql AS $$
	SELECT repcoord.require_peer();
	SELECT coalesce(jsonb_object_agg(relid::text, repcoord.table_definition(relid, sets)), '{}')
	FROM unnest(tables) relid
	WHERE repcoord.published_root(relid, sets) = relid AND repcoord.qualified(relid) IS NOT NULL;
$$;
