-- The definitions of objects other than tables, as a source sends them.  Each has:
--
--   id                 its catalog and OID on the source
--   kind, name         as ALTER and DROP take them
--   address            as pg_get_object_address() does
--   schema, bare_name, comment, owner, grants
--   create             the statement that makes it, if we know one
--   replaces           that statement serves to change it too
--   settings           pairs of statements that complete it: see schema/21_table_settings.sql
--   when_moved         one that cut_over() runs
--   tables             the OID under which each table that it names is sent
--   in_schema          its schema is published whole
--
-- One of kind TABLE has what a table's own definition does not keep up: see schema/41_privileges.sql.
-- An unlogged table's has that "definition" too.

CREATE FUNCTION repcoord.option_list(VARIADIC options text[]) RETURNS text IMMUTABLE LANGUAGE sql AS $$
	SELECT '(' || array_to_string(options, ', ') || ')'
$$;

CREATE FUNCTION repcoord.storage_options(options text[]) RETURNS text IMMUTABLE LANGUAGE sql AS $$
	SELECT ' WITH (' || string_agg(format('%I = %L', option_name, option_value), ', ') || ')' FROM pg_options_to_table(options)
$$;

CREATE FUNCTION repcoord.function_name(function oid) RETURNS text STABLE LANGUAGE sql AS $$
	SELECT format('%s.%I', pronamespace::regnamespace, proname) FROM pg_proc WHERE oid = function
$$;

CREATE FUNCTION repcoord.operator_name(operator oid) RETURNS text STABLE LANGUAGE sql AS $$
	SELECT format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) FROM pg_operator WHERE oid = operator
$$;

CREATE FUNCTION repcoord.aggregate_statement(p pg_proc) RETURNS text STABLE LANGUAGE sql AS $$
	SELECT format('CREATE OR REPLACE AGGREGATE %s (%s) ', repcoord.function_name(p.oid), coalesce(nullif(pg_get_function_arguments(p.oid), ''), '*'))
		|| repcoord.option_list('sfunc = ' || repcoord.function_name(aggtransfn), 'stype = ' || aggtranstype::regtype,
			'sspace = ' || nullif(aggtransspace, 0), 'initcond = ' || quote_literal(agginitval),
			'finalfunc = ' || repcoord.function_name(aggfinalfn), 'finalfunc_extra = ' || nullif(aggfinalextra, false),
			'finalfunc_modify = ' || (modes->>aggfinalmodify::text), 'combinefunc = ' || repcoord.function_name(aggcombinefn),
			'serialfunc = ' || repcoord.function_name(aggserialfn), 'deserialfunc = ' || repcoord.function_name(aggdeserialfn),
			'msfunc = ' || repcoord.function_name(aggmtransfn), 'minvfunc = ' || repcoord.function_name(aggminvtransfn),
			'mstype = ' || nullif(aggmtranstype, 0)::regtype, 'msspace = ' || nullif(aggmtransspace, 0),
			'minitcond = ' || quote_literal(aggminitval), 'mfinalfunc = ' || repcoord.function_name(aggmfinalfn),
			'mfinalfunc_extra = ' || nullif(aggmfinalextra, false), 'mfinalfunc_modify = ' || (modes->>aggmfinalmodify::text),
			'sortop = ' || repcoord.operator_name(aggsortop), CASE aggkind WHEN 'h' THEN 'hypothetical' END,
			'parallel = ' || CASE p.proparallel WHEN 's' THEN 'safe' WHEN 'r' THEN 'restricted' END)
	FROM pg_aggregate, CAST('{"r": "read_only", "s": "shareable", "w": "read_write"}' AS jsonb) modes WHERE aggfnoid = p.oid
$$;

CREATE FUNCTION repcoord.describe_routine(object oid) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_build_object('kind', 'ROUTINE', 'owner', proowner::bigint, 'replaces', true,
		'grants', repcoord.object_grants(proacl, 'f', proowner),
		'create', CASE prokind WHEN 'a' THEN repcoord.aggregate_statement(p) ELSE pg_get_functiondef(oid) END)
	FROM pg_proc p WHERE oid = object
$$;

-- The shell of an operator, which only another's mention has made, comes with that one.
CREATE FUNCTION repcoord.describe_operator(object oid) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_build_object('owner', oprowner::bigint, 'create', format('CREATE OPERATOR %s.%s ', oprnamespace::regnamespace, oprname)
		|| repcoord.option_list('function = ' || repcoord.function_name(oprcode), 'leftarg = ' || nullif(oprleft, 0)::regtype,
			'rightarg = ' || oprright::regtype, 'commutator = ' || repcoord.operator_name(oprcom), 'negator = ' || repcoord.operator_name(oprnegate),
			'restrict = ' || repcoord.function_name(oprrest), 'join = ' || repcoord.function_name(oprjoin),
			CASE WHEN oprcanhash THEN 'hashes' END, CASE WHEN oprcanmerge THEN 'merges' END))
	FROM pg_operator WHERE oid = object AND oprcode <> 0
$$;

CREATE FUNCTION repcoord.describe_cast(object oid, name text) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_build_object('create', concat_ws(' ', 'CREATE CAST', name,
		CASE castmethod WHEN 'f' THEN 'WITH FUNCTION ' || castfunc::regprocedure WHEN 'i' THEN 'WITH INOUT' ELSE 'WITHOUT FUNCTION' END,
		CASE castcontext WHEN 'a' THEN 'AS ASSIGNMENT' WHEN 'i' THEN 'AS IMPLICIT' END))
	FROM pg_cast WHERE oid = object
$$;

-- The column that has the locale goes by another name from 17 on.
CREATE FUNCTION repcoord.describe_collation(object oid, name text) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_build_object('owner', collowner::bigint, 'create', format('CREATE COLLATION %s ', name) || repcoord.option_list(
		'provider = ' || CASE collprovider WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END,
		'locale = ' || quote_literal(coalesce(fields->>'colllocale', fields->>'colliculocale')),
		'lc_collate = ' || quote_literal(collcollate), 'lc_ctype = ' || quote_literal(collctype),
		'rules = ' || quote_literal(fields->>'collicurules'), 'deterministic = ' || collisdeterministic))
	FROM pg_collation c, to_jsonb(c) fields WHERE oid = object
$$;

CREATE FUNCTION repcoord.describe_dictionary(object oid, name text) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_build_object('owner', dictowner::bigint, 'create', format('CREATE TEXT SEARCH DICTIONARY %s ', name)
			|| repcoord.option_list('template = ' || (pg_identify_object('pg_ts_template'::regclass, dicttemplate, 0)).identity, dictinitoption),
		'settings', CASE WHEN dictinitoption IS NOT NULL THEN ARRAY[ARRAY[format('ALTER TEXT SEARCH DICTIONARY %s (%s)', name, dictinitoption)]] END)
	FROM pg_ts_dict WHERE oid = object
$$;

CREATE FUNCTION repcoord.describe_search_configuration(object oid, name text) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_build_object('owner', cfgowner::bigint,
		'create', format('CREATE TEXT SEARCH CONFIGURATION %s (parser = %s)', name, (pg_identify_object('pg_ts_parser'::regclass, cfgparser, 0)).identity),
		'settings', ARRAY(SELECT ARRAY[format('ALTER TEXT SEARCH CONFIGURATION %s ', name) || coalesce(
				format('ALTER MAPPING FOR %I WITH ', alias) || string_agg(mapdict::regdictionary::text, ', ' ORDER BY mapseqno),
				format('DROP MAPPING IF EXISTS FOR %I', alias))]
			FROM ts_token_type(cfgparser) LEFT JOIN pg_ts_config_map ON (mapcfg, maptokentype) = (object, tokid) GROUP BY alias ORDER BY alias))
	FROM pg_ts_config WHERE oid = object
$$;

-- What a trigger or a rule has done on the source is in the rows that come, so none may act on those again.  One
-- that acts on a hub for its workers' rows must not do so on them either.  One that writes a distributed table
-- would only fail a worker's writes.
CREATE FUNCTION repcoord.enabling_statement(tbl regclass, kind text, name name, state "char", sets text[], function oid = NULL) RETURNS text STABLE LANGUAGE sql AS $$
	SELECT format('ALTER TABLE %s %s %s %I', tbl, CASE WHEN by_workers.is_written AND EXISTS (SELECT FROM repcoord.body_tables(function) t
			JOIN repcoord.fleet_table f ON f.relid = repcoord.covering_table(t.relid, sets) WHERE t.is_written AND f.kind = 'distributed') THEN 'DISABLE'
		WHEN state = 'O' OR state = 'A' AND sets IS NOT NULL AND NOT is_written THEN 'ENABLE'
		WHEN state = 'D' OR sets IS NOT NULL THEN 'DISABLE' WHEN state = 'A' THEN 'ENABLE ALWAYS' ELSE 'ENABLE REPLICA' END, kind, name)
	FROM (SELECT 'repcoord_distributed' = ANY (sets) AND EXISTS (
		SELECT FROM repcoord.lineage(tbl) JOIN repcoord.fleet_table f USING (relid) WHERE f.kind <> 'distributed')) by_workers (is_written)
$$;

-- A trigger or a rule acts for its table's owner.
CREATE FUNCTION repcoord.describe_trigger(object oid, sets text[]) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_build_object('bare_name', tgname, 'on', tgrelid::regclass, 'owner', relowner::bigint, 'replaces', tgconstraint = 0,
		'create', regexp_replace(pg_get_triggerdef(object), '^CREATE TRIGGER', 'CREATE OR REPLACE TRIGGER'),
		'when_moved', CASE WHEN tgenabled IN ('A', 'R') THEN repcoord.enabling_statement(tgrelid, 'TRIGGER', tgname, tgenabled, NULL) END,
		'settings', CASE WHEN relkind <> 'v' THEN ARRAY[ARRAY[repcoord.enabling_statement(tgrelid, 'TRIGGER', tgname, tgenabled, sets, tgfoid)]] END)
	FROM pg_trigger g JOIN pg_class c ON c.oid = tgrelid WHERE g.oid = object
$$;

CREATE FUNCTION repcoord.describe_rule(object oid, sets text[]) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_build_object('bare_name', rulename, 'on', ev_class::regclass, 'owner', relowner::bigint, 'replaces', true,
		'create', regexp_replace(pg_get_ruledef(object), '^CREATE', 'CREATE OR REPLACE'),
		'when_moved', CASE WHEN ev_enabled IN ('A', 'R') THEN repcoord.enabling_statement(ev_class, 'RULE', rulename, ev_enabled, NULL) END,
		'settings', CASE WHEN relkind <> 'v' THEN ARRAY[ARRAY[repcoord.enabling_statement(ev_class, 'RULE', rulename, ev_enabled, sets)]] END)
	FROM pg_rewrite r JOIN pg_class c ON c.oid = ev_class WHERE r.oid = object
$$;

CREATE FUNCTION repcoord.relation_grants(c pg_class, attnums int[]) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT repcoord.object_grants(c.relacl, CASE c.relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", c.relowner)
		|| coalesce(jsonb_agg(g || jsonb_build_object('column', attname) ORDER BY attname, g), '[]')
	FROM pg_attribute, repcoord.elements(repcoord.grants(attacl, NULL)) g
	WHERE attrelid = c.oid AND attacl IS NOT NULL AND NOT attisdropped AND (attnum < 0 OR attnum = ANY (attnums)) IS NOT FALSE
$$;

CREATE FUNCTION repcoord.describe_view(c pg_class) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_build_object('replaces', c.relkind = 'v',
		'columns', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
		'create', format(CASE c.relkind WHEN 'v' THEN 'CREATE OR REPLACE VIEW %s%s AS %s' ELSE 'CREATE MATERIALIZED VIEW %s%s AS %s WITH NO DATA' END,
			c.oid::regclass, repcoord.storage_options(c.reloptions), rtrim(pg_get_viewdef(c.oid), ';')),
		'settings', ARRAY(SELECT pair FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum), unnest(ARRAY[
				repcoord.setting(format('ALTER VIEW %s ALTER %I', c.oid::regclass, attname), 'SET DEFAULT ' || pg_get_expr(adbin, adrelid), 'DROP DEFAULT'),
				repcoord.comment_setting(format('COLUMN %s.%I', c.oid::regclass, attname), col_description(c.oid, attnum))]) pair
			WHERE attrelid = c.oid AND attnum > 0 AND pair IS NOT NULL ORDER BY attnum, pair))
$$;

-- The bounds of a managed sequence are each node's own.
CREATE FUNCTION repcoord.describe_sequence(seq regclass) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_build_object('create', 'CREATE SEQUENCE ' || options, 'settings', array_remove(ARRAY[
		CASE WHEN NOT EXISTS (SELECT FROM repcoord.managed_sequence m WHERE m.seq = $1) THEN jsonb_build_array('ALTER SEQUENCE ' || options) END,
		(SELECT repcoord.setting('ALTER SEQUENCE ' || seq || ' OWNED BY', format('%s.%I', attrelid::regclass, attname), 'NONE')
		 FROM pg_depend JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
		 WHERE (classid, objid, refclassid, deptype) = ('pg_class'::regclass, seq, 'pg_class'::regclass, 'a'))], NULL))
	FROM pg_sequence, format('%s AS %s INCREMENT %s START %s CACHE %s MINVALUE %s MAXVALUE %s %sCYCLE', seq, seqtypid::regtype,
		seqincrement, seqstart, seqcache, seqmin, seqmax, CASE WHEN NOT seqcycle THEN 'NO ' END) options
	WHERE seqrelid = seq
$$;

-- With null for the sets, all of a table's columns and parents count.
CREATE FUNCTION repcoord.describe_table(c pg_class, sets text[]) RETURNS jsonb STABLE LANGUAGE plpgsql AS $$
DECLARE
	attnums int[] := CASE WHEN sets IS NOT NULL THEN repcoord.published_attnums(c.oid, sets) END;
	parents regclass[] := ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid AND NOT c.relispartition
		AND (sets IS NULL OR repcoord.covering_table(inhparent, sets) IS NOT NULL) ORDER BY inhseqno);
	own jsonb := jsonb_build_object('kind', 'TABLE', 'comment', NULL, 'row_security', c.relrowsecurity,
		'grants', repcoord.relation_grants(c, attnums), 'policies', coalesce(repcoord.policy_definitions(c.oid, attnums, sets), '[]'),
		'withheld', CASE WHEN c.relrowsecurity AND sets IS NOT NULL THEN repcoord.policies_problem(c.oid, attnums, sets) END,
		'options', (SELECT coalesce(jsonb_object_agg(option_name, option_value), '{}') FROM pg_options_to_table(c.reloptions)),
		'settings', coalesce(repcoord.table_settings(c, attnums, parents), '[]'),
		'part_names', CASE WHEN c.relispartition THEN repcoord.unusual_names(c.oid, attnums) END,
		'sequences', (SELECT jsonb_object_agg(oid::regclass, repcoord.object_grants(relacl, 's', relowner))
			FROM repcoord.owned_sequences(c.oid, attnums) WHERE relacl IS NOT NULL));
BEGIN
	IF parents <> '{}' THEN
		own := own || jsonb_build_object('parents', parents::oid[]::bigint[],
			'inherited_columns', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND NOT attislocal AND NOT attisdropped),
			'inherited_checks', ARRAY(SELECT CASE contype WHEN 'n' THEN 'NOT NULL ' || (repcoord.attribute_names(c.oid, conkey))[1] ELSE conname END
				FROM pg_constraint WHERE conrelid = c.oid AND NOT conislocal));
	END IF;
	RETURN own || CASE WHEN sets IS NULL THEN '{}'
		WHEN c.relpersistence = 'u' THEN jsonb_build_object('definition', repcoord.table_definition(c.oid, sets), 'tables', NULL)
		ELSE jsonb_build_object('tables', jsonb_build_object(c.oid::regclass::text, repcoord.covering_table(c.oid, sets)::oid::bigint)) END;
END
$$;

CREATE FUNCTION repcoord.describe_relation(object oid, sets text[]) RETURNS jsonb STABLE LANGUAGE plpgsql AS $$
DECLARE
	c pg_class := (SELECT c FROM pg_class c WHERE oid = object);
BEGIN
	IF c.relkind IN ('r', 'p') THEN
		RETURN repcoord.describe_table(c, sets);
	ELSIF c.relkind IN ('i', 'I') THEN
		RETURN (SELECT jsonb_build_object('create', replace(pg_get_indexdef(object), ' ON ONLY ', ' ON ')) FROM pg_index WHERE indexrelid = object AND indisvalid);
	END IF;
	RETURN jsonb_build_object('owner', c.relowner::bigint, 'grants', repcoord.relation_grants(c, NULL))
		|| CASE WHEN c.relkind IN ('v', 'm') THEN repcoord.describe_view(c) WHEN c.relkind = 'S' THEN repcoord.describe_sequence(object) END;
END
$$;

-- The part of a base type that ALTER TYPE can change.
CREATE FUNCTION repcoord.base_type_options(t pg_type) RETURNS text[] STABLE LANGUAGE sql AS $$
	SELECT ARRAY['receive = ' || repcoord.function_name(t.typreceive), 'send = ' || repcoord.function_name(t.typsend),
		'typmod_in = ' || repcoord.function_name(t.typmodin), 'typmod_out = ' || repcoord.function_name(t.typmodout),
		'analyze = ' || repcoord.function_name(t.typanalyze), 'subscript = ' || repcoord.function_name(t.typsubscript),
		'storage = ' || CASE t.typstorage WHEN 'p' THEN 'plain' WHEN 'e' THEN 'external' WHEN 'm' THEN 'main' ELSE 'extended' END]
$$;

-- Its input function makes a shell of it first.
CREATE FUNCTION repcoord.base_type_statement(t pg_type) RETURNS text STABLE LANGUAGE sql AS $$
	SELECT format('CREATE TYPE %s ', t.oid::regtype) || repcoord.option_list('input = ' || repcoord.function_name(t.typinput),
		'output = ' || repcoord.function_name(t.typoutput), array_to_string(repcoord.base_type_options(t), ', '), 'internallength = ' || t.typlen,
		'passedbyvalue = ' || t.typbyval, 'alignment = ' || CASE t.typalign WHEN 'c' THEN 'char' WHEN 's' THEN 'int2' WHEN 'i' THEN 'int4' ELSE 'double' END,
		'category = ' || quote_literal(t.typcategory::text), 'preferred = ' || t.typispreferred, 'default = ' || quote_literal(t.typdefault),
		'element = ' || nullif(t.typelem, 0)::regtype, 'delimiter = ' || quote_literal(t.typdelim::text), 'collatable = ' || (t.typcollation <> 0))
	WHERE t.typtype = 'b'
$$;

CREATE FUNCTION repcoord.describe_type(object oid) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_build_object('type', t, 'owner', typowner::bigint, 'create', repcoord.base_type_statement(pg_type),
		'grants', repcoord.object_grants(typacl, 'T', typowner),
		'settings', ARRAY(SELECT pair FROM (
			SELECT repcoord.comment_setting(format('COLUMN %s.%I', object::regtype, attname), col_description(attrelid, attnum)) FROM pg_attribute
			WHERE attrelid = typrelid
			UNION ALL
			SELECT jsonb_build_array(format('ALTER TYPE %s SET ', object::regtype) || repcoord.option_list(VARIADIC repcoord.base_type_options(pg_type))) WHERE typtype = 'b'
			UNION ALL
			SELECT repcoord.comment_setting(format('CONSTRAINT %I ON DOMAIN %s', conname, object::regtype), obj_description(oid, 'pg_constraint'))
			FROM pg_constraint WHERE contypid = object AND (convalidated OR t->'checks' ? conname)) comments (pair) WHERE pair IS NOT NULL))
	FROM pg_type, repcoord.type_definitions(object) t WHERE oid = object AND typisdefined AND (t->>'id')::oid = object
$$;

CREATE FUNCTION repcoord.describe_default_privileges(object oid) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_build_object('kind', 'DEFAULT PRIVILEGES', 'settings', ARRAY(
		SELECT repcoord.setting(format('ALTER DEFAULT PRIVILEGES FOR ROLE %s IN SCHEMA %s', defaclrole::regrole, defaclnamespace::regnamespace),
			format('GRANT %s TO %s', what, whom) || CASE WHEN is_grantable THEN ' WITH GRANT OPTION' ELSE '' END, format('REVOKE %s FROM %s', what, whom))
		FROM aclexplode(defaclacl), coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC') whom, concat(privilege_type, ' ON ',
			CASE defaclobjtype WHEN 'r' THEN 'TABLES' WHEN 'S' THEN 'SEQUENCES' WHEN 'f' THEN 'FUNCTIONS' ELSE 'TYPES' END) what
		WHERE privilege_type <> 'MAINTAIN' ORDER BY 1))
	FROM pg_default_acl WHERE oid = object
$$;

-- The operators and functions that belong to an operator class, or to a family and none of its classes.
CREATE FUNCTION repcoord.family_members(class regclass, object oid) RETURNS TABLE (member text, place text) STABLE LANGUAGE sql AS $$
	SELECT format('OPERATOR %s %s', amopstrategy, amopopr::regoperator) || coalesce(' FOR ORDER BY ' || (SELECT format('%s.%I', opfnamespace::regnamespace, opfname)
			FROM pg_opfamily WHERE oid = amopsortfamily), ''), format('OPERATOR %s (%s, %s)', amopstrategy, amoplefttype::regtype, amoprighttype::regtype)
	FROM pg_depend JOIN pg_amop o ON (o.tableoid, o.oid) = (classid, objid) WHERE (refclassid, refobjid) = (class, object) AND deptype IN ('a', 'i')
		AND (class = 'pg_opclass'::regclass OR amopfamily = object)
	UNION ALL
	SELECT place || ' ' || amproc::regprocedure, place FROM pg_depend JOIN pg_amproc p ON (p.tableoid, p.oid) = (classid, objid),
		format('FUNCTION %s (%s, %s)', amprocnum, amproclefttype::regtype, amprocrighttype::regtype) place
	WHERE (refclassid, refobjid) = (class, object)
	ORDER BY 1
$$;

-- A class may have left all of its members to its family.
CREATE FUNCTION repcoord.describe_operator_class(object oid) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_build_object('owner', opcowner::bigint, 'bare_name', opcname, 'create', format('CREATE OPERATOR CLASS %s.%I %sFOR TYPE %s USING %I FAMILY %s.%I AS ',
			opcnamespace::regnamespace, opcname, CASE WHEN opcdefault THEN 'DEFAULT ' END, opcintype::regtype, amname, opfnamespace::regnamespace, opfname)
		|| concat_ws(', ', (SELECT string_agg(member, ', ') FROM repcoord.family_members('pg_opclass', object)),
			'STORAGE ' || coalesce(nullif(opckeytype, 0), opcintype)::regtype))
	FROM pg_opclass c JOIN pg_am a ON a.oid = opcmethod JOIN pg_opfamily f ON f.oid = opcfamily WHERE c.oid = object
$$;

-- Null for what is gone, or is never sent.  A subscriber describes its own objects too, to compare.
CREATE FUNCTION repcoord.describe_object(class regclass, object oid, sets text[]) RETURNS jsonb STABLE LANGUAGE plpgsql
SET DateStyle = 'ISO, YMD' SET IntervalStyle = postgres SET TimeZone = 'UTC' SET extra_float_digits = 3 SET lc_monetary = 'C' AS $$
DECLARE
	o record;
	address record;
	own jsonb;
BEGIN
	SELECT * INTO o FROM pg_identify_object(class, object, 0);
	IF o.identity IS NULL THEN
		RETURN NULL;
	END IF;
	CASE class::text
		WHEN 'pg_proc' THEN own := repcoord.describe_routine(object);
		WHEN 'pg_class' THEN own := repcoord.describe_relation(object, sets);
		WHEN 'pg_trigger' THEN own := repcoord.describe_trigger(object, sets);
		WHEN 'pg_rewrite' THEN own := repcoord.describe_rule(object, sets);
		WHEN 'pg_operator' THEN own := repcoord.describe_operator(object);
		WHEN 'pg_cast' THEN own := repcoord.describe_cast(object, o.identity);
		WHEN 'pg_collation' THEN own := repcoord.describe_collation(object, o.identity);
		WHEN 'pg_ts_dict' THEN own := repcoord.describe_dictionary(object, o.identity);
		WHEN 'pg_ts_config' THEN own := repcoord.describe_search_configuration(object, o.identity);
		WHEN 'pg_default_acl' THEN own := repcoord.describe_default_privileges(object);
		WHEN 'pg_type' THEN own := repcoord.describe_type(object);
		WHEN 'pg_opclass' THEN own := repcoord.describe_operator_class(object);
		WHEN 'pg_conversion' THEN
			SELECT jsonb_build_object('owner', conowner::bigint, 'create', format('CREATE %sCONVERSION %s FOR %L TO %L FROM %s', CASE WHEN condefault THEN 'DEFAULT ' END,
				o.identity, pg_encoding_to_char(conforencoding), pg_encoding_to_char(contoencoding), repcoord.function_name(conproc))) INTO own
			FROM pg_conversion WHERE oid = object;
		WHEN 'pg_ts_parser' THEN
			SELECT jsonb_build_object('create', 'CREATE TEXT SEARCH PARSER ' || o.identity || repcoord.option_list('start = ' || repcoord.function_name(prsstart),
				'gettoken = ' || repcoord.function_name(prstoken), 'end = ' || repcoord.function_name(prsend),
				'headline = ' || repcoord.function_name(prsheadline), 'lextypes = ' || repcoord.function_name(prslextype))) INTO own
			FROM pg_ts_parser WHERE oid = object;
		WHEN 'pg_ts_template' THEN
			SELECT jsonb_build_object('create', 'CREATE TEXT SEARCH TEMPLATE ' || o.identity
				|| repcoord.option_list('init = ' || repcoord.function_name(tmplinit), 'lexize = ' || repcoord.function_name(tmpllexize))) INTO own
			FROM pg_ts_template WHERE oid = object;
		WHEN 'pg_opfamily' THEN
			SELECT jsonb_build_object('owner', opfowner::bigint, 'create', 'CREATE OPERATOR FAMILY ' || o.identity, 'settings', ARRAY(
				SELECT repcoord.setting('ALTER OPERATOR FAMILY ' || o.identity, 'ADD ' || member, 'DROP ' || place) FROM repcoord.family_members(class, object))) INTO own
			FROM pg_opfamily WHERE oid = object;
		WHEN 'pg_statistic_ext' THEN
			SELECT jsonb_build_object('kind', 'STATISTICS', 'owner', stxowner::bigint, 'create', pg_get_statisticsobjdef(object),
				'settings', ARRAY[ARRAY[format('ALTER STATISTICS %s SET STATISTICS %s', o.identity, coalesce(stxstattarget, -1))]]) INTO own
			FROM pg_statistic_ext WHERE oid = object;
		WHEN 'pg_extension' THEN
			SELECT jsonb_build_object('schema', extnamespace::regnamespace, 'comment', NULL,
				'create', format('CREATE EXTENSION %I SCHEMA %s', extname, extnamespace::regnamespace)) INTO own
			FROM pg_extension WHERE oid = object;
		WHEN 'pg_namespace' THEN
			SELECT jsonb_build_object('owner', nspowner::bigint, 'grants', repcoord.object_grants(nspacl, 'n', nspowner),
				'create', 'CREATE SCHEMA ' || o.identity) INTO own
			FROM pg_namespace WHERE oid = object;
		ELSE own := '{}';
	END CASE;

	address := pg_identify_object_as_address(class, object, 0);
	RETURN jsonb_strip_nulls(jsonb_build_object('id', format('%s/%s', class, object), 'kind', upper(o.type), 'name', o.identity,
			'address', to_jsonb(address), 'schema', o.schema, 'bare_name', address.object_names[cardinality(address.object_names)],
			'comment', obj_description(object, class::name))
		|| own || jsonb_build_object('owner', pg_get_userbyid((own->>'owner')::oid), 'by_superuser', repcoord.is_superuser((own->>'owner')::oid)));
END
$$;

-- Is it a table with nothing of what a definition of kind TABLE is for?
CREATE FUNCTION repcoord.is_bare_table(class regclass, object oid) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
DECLARE
	c pg_class := (SELECT c FROM pg_class c WHERE oid = object AND class = 'pg_class'::regclass AND relkind IN ('r', 'p'));
BEGIN
	RETURN c.oid IS NOT NULL AND c.relacl IS NULL AND c.reloptions IS NULL AND NOT c.relrowsecurity
		AND NOT EXISTS (SELECT FROM pg_policy WHERE polrelid = object)
		AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = object AND attacl IS NOT NULL)
		AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = object AND NOT c.relispartition)
		AND NOT EXISTS (SELECT FROM repcoord.owned_sequences(object, NULL) WHERE relacl IS NOT NULL)
		AND repcoord.table_settings(c, NULL, NULL) IS NULL AND (NOT c.relispartition OR repcoord.unusual_names(object, NULL) IS NULL);
END
$$;

CREATE FUNCTION repcoord.object_definition(class regclass, object oid, sets text[], tables jsonb) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_strip_nulls(jsonb_build_object('tables', tables, 'in_schema', nullif(repcoord.is_in_published_schema(class, object, sets), false)))
		|| repcoord.describe_object(class, object, sets)
$$;

-- Older objects come first, as they are seldom the ones that use the others.  A bare table is left out, unless it is
-- one of the "dressed", of which the reader has an older definition.
CREATE FUNCTION repcoord.object_list(sets text[], tables regclass[] = NULL, dressed oid[] = '{}') RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT coalesce(jsonb_agg(definition ORDER BY object), '[]')
	FROM (SELECT array_agg(class), array_agg(object) FROM repcoord.first_objects(sets, tables)) first (classes, objects),
		LATERAL (SELECT * FROM repcoord.with_used_objects(classes, objects, sets)
			WHERE object IN (SELECT unnest(dressed)) OR NOT repcoord.is_bare_table(class, object) OFFSET 0) o,
		repcoord.object_definition(class, object, sets, o.tables) definition
	WHERE definition IS NOT NULL
$$;

-- Subscribers call this, for all of the objects or for those of some tables.
CREATE FUNCTION repcoord.objects(sets text[], tables oid[] = NULL, dressed oid[] = '{}') RETURNS jsonb STABLE SECURITY DEFINER LANGUAGE sql AS $$
	SELECT repcoord.require_peer();
	SELECT repcoord.object_list(sets, tables::regclass[], dressed);
$$;

-- This changes with whatever could change an object list or a table's definition, and takes far less time to get.
CREATE FUNCTION repcoord.catalog_digest() RETURNS numeric STABLE SECURITY DEFINER LANGUAGE plpgsql AS $$
DECLARE
	digest numeric;
BEGIN
	PERFORM repcoord.require_peer();
	EXECUTE (SELECT format('SELECT sum(n) FROM (%s) versions (n)',
			string_agg(format('SELECT hashtidextended(ctid, xmin::text::bigint << 32 | %s) FROM %s', oid, oid::regclass), ' UNION ALL '))
		FROM pg_class WHERE relnamespace = 'pg_catalog'::regnamespace AND relkind = 'r' AND (NOT relisshared OR relname = 'pg_authid') AND relname !~ '^pg_(largeobject.*|statistic|.*_data)$'
			OR oid = ANY ('{repcoord.rule,repcoord.published_schema,repcoord.fleet_table,repcoord.fleet_step,repcoord.managed_sequence}'::regclass[])) INTO digest;
	RETURN digest;
END
$$;
