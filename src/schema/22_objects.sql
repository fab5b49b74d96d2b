-- The definitions of objects other than tables, as a source sends them.  Each has:
--
--   id                 its catalog and OID on the source
--   kind, name         as ALTER and DROP take them
--   address            as pg_get_object_address() does
--   schema, bare_name, comment, owner, grants
--   create             the statement that makes it, if we know one
--   replaces           that statement serves to change it too
--   settings           statements that complete it, and may be repeated
--   tables             the OID under which each table that it names is sent
--   in_schema          its schema is published whole
--
-- One of kind TABLE has what a table's own definition does not keep up: see schema/41_privileges.sql.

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
		'grants', coalesce(repcoord.grants(coalesce(proacl, acldefault('f', proowner)), proowner), '[]'),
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
		'settings', CASE WHEN dictinitoption IS NOT NULL THEN ARRAY[format('ALTER TEXT SEARCH DICTIONARY %s (%s)', name, dictinitoption)] END)
	FROM pg_ts_dict WHERE oid = object
$$;

CREATE FUNCTION repcoord.describe_search_configuration(object oid, name text) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_build_object('owner', cfgowner::bigint,
		'create', format('CREATE TEXT SEARCH CONFIGURATION %s (parser = %s)', name, (pg_identify_object('pg_ts_parser'::regclass, cfgparser, 0)).identity),
		'settings', ARRAY(SELECT format('ALTER TEXT SEARCH CONFIGURATION %s ', name) || coalesce(
				format('ALTER MAPPING FOR %I WITH ', alias) || string_agg(mapdict::regdictionary::text, ', ' ORDER BY mapseqno),
				format('DROP MAPPING IF EXISTS FOR %I', alias))
			FROM ts_token_type(cfgparser) LEFT JOIN pg_ts_config_map ON (mapcfg, maptokentype) = (object, tokid) GROUP BY alias ORDER BY alias))
	FROM pg_ts_config WHERE oid = object
$$;

-- What a trigger or a rule has done on the source is in the rows that come, so none may act on those again.  One
-- that acts on a hub for its workers' rows must not do so on them either.
CREATE FUNCTION repcoord.enabling_statement(tbl regclass, kind text, name name, state "char", sets text[]) RETURNS text STABLE LANGUAGE sql AS $$
	SELECT format('ALTER TABLE %s %s %s %I', tbl, CASE WHEN state = 'O' OR state = 'A' AND sets IS NOT NULL AND NOT is_written THEN 'ENABLE'
		WHEN state = 'D' OR sets IS NOT NULL THEN 'DISABLE' WHEN state = 'A' THEN 'ENABLE ALWAYS' ELSE 'ENABLE REPLICA' END, kind, name)
	FROM (SELECT 'repcoord_distributed' = ANY (sets) AND EXISTS (
		SELECT FROM repcoord.lineage(tbl) JOIN repcoord.fleet_table f USING (relid) WHERE f.kind <> 'distributed')) by_workers (is_written)
$$;

-- A trigger or a rule acts for its table's owner.
CREATE FUNCTION repcoord.describe_trigger(object oid, sets text[]) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_build_object('bare_name', tgname, 'on', tgrelid::regclass, 'owner', relowner::bigint, 'replaces', tgconstraint = 0,
		'create', regexp_replace(pg_get_triggerdef(object), '^CREATE TRIGGER', 'CREATE OR REPLACE TRIGGER'),
		'settings', CASE WHEN relkind <> 'v' THEN ARRAY[repcoord.enabling_statement(tgrelid, 'TRIGGER', tgname, tgenabled, sets)] END)
	FROM pg_trigger g JOIN pg_class c ON c.oid = tgrelid WHERE g.oid = object
$$;

CREATE FUNCTION repcoord.describe_rule(object oid, sets text[]) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_build_object('bare_name', rulename, 'on', ev_class::regclass, 'owner', relowner::bigint, 'replaces', true,
		'create', regexp_replace(pg_get_ruledef(object), '^CREATE', 'CREATE OR REPLACE'),
		'settings', CASE WHEN relkind <> 'v' THEN ARRAY[repcoord.enabling_statement(ev_class, 'RULE', rulename, ev_enabled, sets)] END)
	FROM pg_rewrite r JOIN pg_class c ON c.oid = ev_class WHERE r.oid = object
$$;

CREATE FUNCTION repcoord.relation_grants(c pg_class, attnums int[]) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT coalesce(repcoord.grants(c.relacl, c.relowner), '[]') || coalesce(jsonb_agg(g || jsonb_build_object('column', attname) ORDER BY attname, g), '[]')
	FROM pg_attribute, repcoord.elements(repcoord.grants(attacl, 0)) g
	WHERE attrelid = c.oid AND attacl IS NOT NULL AND NOT attisdropped AND (attnum = ANY (attnums)) IS NOT FALSE
$$;

CREATE FUNCTION repcoord.describe_view(c pg_class) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_build_object('replaces', c.relkind = 'v',
		'columns', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
		'create', format(CASE c.relkind WHEN 'v' THEN 'CREATE OR REPLACE VIEW %s%s AS %s' ELSE 'CREATE MATERIALIZED VIEW %s%s AS %s WITH NO DATA' END,
			c.oid::regclass, repcoord.storage_options(c.reloptions), rtrim(pg_get_viewdef(c.oid), ';')),
		'settings', ARRAY(SELECT statement FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum), unnest(ARRAY[
				format('ALTER VIEW %s ALTER %I SET DEFAULT ', c.oid::regclass, attname) || pg_get_expr(adbin, adrelid),
				format('COMMENT ON COLUMN %s.%I IS ', c.oid::regclass, attname) || quote_literal(col_description(c.oid, attnum))]) statement
			WHERE attrelid = c.oid AND attnum > 0 AND statement IS NOT NULL ORDER BY attnum, statement))
$$;

-- With null for the sets, all of a table's columns count.
CREATE FUNCTION repcoord.describe_relation(object oid, sets text[]) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT CASE WHEN relkind IN ('i', 'I') THEN (SELECT jsonb_build_object('create', replace(pg_get_indexdef(object), ' ON ONLY ', ' ON '))
				FROM pg_index WHERE indexrelid = object AND indisvalid)
		ELSE jsonb_build_object('owner', relowner::bigint, 'grants', repcoord.relation_grants(c, attnums)) || CASE
			WHEN relkind IN ('v', 'm') THEN repcoord.describe_view(c)
			WHEN relkind = 'S' THEN (SELECT jsonb_build_object('create', format('CREATE SEQUENCE %s AS %s INCREMENT %s START %s CACHE %s %s',
					object::regclass, seqtypid::regtype, seqincrement, seqstart, seqcache,
					format('MINVALUE %s MAXVALUE %s %sCYCLE', seqmin, seqmax, CASE WHEN NOT seqcycle THEN 'NO ' END)))
				FROM pg_sequence WHERE seqrelid = object)
			ELSE jsonb_build_object('kind', 'TABLE', 'comment', NULL, 'owner', NULL, 'row_security', relrowsecurity, 'forced', relforcerowsecurity,
				'policies', coalesce(repcoord.policy_definitions(object, attnums), '[]'),
				'options', (SELECT coalesce(jsonb_object_agg(option_name, option_value), '{}') FROM pg_options_to_table(reloptions)),
				'tables', CASE WHEN sets IS NOT NULL THEN jsonb_build_object(object::regclass::text, repcoord.covering_table(object, sets)::oid::bigint) END) END END
	FROM pg_class c, LATERAL (SELECT CASE WHEN relkind IN ('r', 'p') AND sets IS NOT NULL THEN repcoord.published_attnums(object, sets) END) a (attnums)
	WHERE oid = object AND relkind <> 'f'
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
		WHEN 'pg_default_acl' THEN own := NULL;
		WHEN 'pg_type' THEN
			SELECT jsonb_build_object('type', t, 'owner', typowner::bigint) INTO own
			FROM pg_type, repcoord.type_definitions(object) t WHERE oid = object AND (t->>'id')::oid = object;
		WHEN 'pg_statistic_ext' THEN
			SELECT jsonb_build_object('kind', 'STATISTICS', 'owner', stxowner::bigint, 'create', pg_get_statisticsobjdef(object),
				'settings', ARRAY[format('ALTER STATISTICS %s SET STATISTICS %s', o.identity, coalesce(stxstattarget, -1))]) INTO own
			FROM pg_statistic_ext WHERE oid = object;
		WHEN 'pg_extension' THEN
			SELECT jsonb_build_object('schema', extnamespace::regnamespace, 'comment', NULL,
				'create', format('CREATE EXTENSION %I SCHEMA %s', extname, extnamespace::regnamespace)) INTO own
			FROM pg_extension WHERE oid = object;
		WHEN 'pg_namespace' THEN
			SELECT jsonb_build_object('owner', nspowner::bigint, 'grants', coalesce(repcoord.grants(nspacl, nspowner), '[]'),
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
CREATE FUNCTION repcoord.is_bare_table(class regclass, object oid) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT class = 'pg_class'::regclass AND EXISTS (SELECT FROM pg_class WHERE oid = object AND relkind IN ('r', 'p')
		AND relacl IS NULL AND reloptions IS NULL AND NOT relrowsecurity AND NOT relforcerowsecurity
		AND NOT EXISTS (SELECT FROM pg_policy WHERE polrelid = object)
		AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = object AND attacl IS NOT NULL))
$$;

CREATE FUNCTION repcoord.object_definition(class regclass, object oid, sets text[], tables jsonb) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT jsonb_strip_nulls(jsonb_build_object('tables', tables, 'in_schema', nullif(repcoord.is_in_published_schema(class, object, sets), false)))
		|| repcoord.describe_object(class, object, sets)
$$;

-- Older objects come first, as they are seldom the ones that use the others.
CREATE FUNCTION repcoord.object_list(sets text[], tables regclass[] = NULL) RETURNS jsonb STABLE LANGUAGE sql AS $$
	SELECT coalesce(jsonb_agg(definition ORDER BY object), '[]')
	FROM (SELECT array_agg(class), array_agg(object) FROM repcoord.first_objects(sets, tables)) first (classes, objects),
		LATERAL (SELECT * FROM repcoord.with_used_objects(classes, objects, sets) WHERE NOT repcoord.is_bare_table(class, object) OFFSET 0) o,
		repcoord.object_definition(class, object, sets, o.tables) definition
	WHERE definition IS NOT NULL
$$;

-- Subscribers call this.
CREATE FUNCTION repcoord.objects(sets text[]) RETURNS jsonb STABLE SECURITY DEFINER LANGUAGE sql AS $$
	SELECT repcoord.require_peer();
	SELECT repcoord.object_list(sets);
$$;
