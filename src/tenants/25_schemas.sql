-- Managed schemas.  A table that has no rule of its own gets one by what it is:
--
--   it has the schema's tenant column                 colocated, or home while it cannot be
--   it lacks that, and refers to tenants' rows        home
--   any other                                         distributed
--
-- A later statement can take a table up this list, and never down: one that drops a foreign key must not
-- show every tenant's rows to every worker.  New distributed tables join in schema/75_follow_rules.sql.

CREATE FUNCTION repcoord.has_fleet_relative(tbl regclass) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT EXISTS (SELECT FROM repcoord.fleet_table WHERE relid <> tbl AND relid IN (SELECT repcoord.tree(tbl) UNION SELECT l.relid FROM repcoord.lineage(tbl) l))
$$;

CREATE FUNCTION repcoord.goes_by_tenant_column(tbl regclass) RETURNS boolean STABLE LANGUAGE sql AS $$
	SELECT EXISTS (SELECT FROM pg_class WHERE oid = tbl AND relkind IN ('r', 'p') AND relpersistence = 'p' AND NOT relispartition)
		AND NOT EXISTS (SELECT FROM repcoord.own_rule WHERE relid = tbl) AND NOT repcoord.workers_write(tbl)
		AND repcoord.holds_tenants_rows(tbl) AND NOT repcoord.has_fleet_relative(tbl)
		AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_class'::regclass, tbl::oid, 'e'))
$$;

-- The workers have all tenants' rows of a table that was distributed.
CREATE FUNCTION repcoord.take_home(tbl regclass) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.emit_table_drop('repcoord_distributed', tbl) WHERE repcoord.remove_fleet_table(tbl)
$$;

-- Returns whether its rule has changed.  It keeps hidden what it has, or else what a table that it is made like does.
CREATE FUNCTION repcoord.review_table(tbl regclass, model oid) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
	name text := repcoord.schemas_tenant_column(tbl);
	hidden text[] := (SELECT repcoord.still_columns(tbl, ARRAY(SELECT unnest(repcoord.published_columns(relid, NULL))
			EXCEPT SELECT unnest(repcoord.published_columns(relid, ARRAY[set_name]))))
		FROM repcoord.rule WHERE relid::oid IN (tbl::oid, model) AND set_name = 'repcoord_distributed' ORDER BY relid <> tbl LIMIT 1);
BEGIN
	IF NOT repcoord.goes_by_tenant_column(tbl) THEN
		RETURN false;
	ELSIF repcoord.has_column(tbl, name) AND (repcoord.colocation_obstacle(tbl, name)).problem IS NULL
			AND ((repcoord.home_of(tbl))[1], (repcoord.home_of(tbl))[2], 'repcoord_distributed') NOT IN (TABLE repcoord.vacated_name) THEN
		PERFORM repcoord.set_colocated(tbl, name, hidden, false);
	ELSIF EXISTS (SELECT FROM repcoord.fleet_table WHERE relid = tbl) THEN
		PERFORM repcoord.take_home(tbl);
	ELSE
		RETURN false;
	END IF;
	RETURN true;
END
$$;

CREATE FUNCTION repcoord.on_schema_tables_changed_in_tenants(tables oid[], model oid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	WHILE tables <> '{}' LOOP
		tables := ARRAY(SELECT DISTINCT conrelid FROM (SELECT tbl FROM unnest(tables) tbl WHERE repcoord.review_table(tbl, model) OFFSET 0) changed,
			repcoord.keys_to(tbl));
		model := 0;
	END LOOP;
END
$$;

-- A table that was loaded by itself is about to come under a parent's rule.
CREATE FUNCTION repcoord.on_table_attaching_in_tenants(tbl oid, parent oid) RETURNS void LANGUAGE sql AS $$
	SELECT repcoord.take_home(tbl) FROM repcoord.colocated_tables
	WHERE relid = tbl::regclass AND places_tenants AND relid NOT IN (TABLE repcoord.own_rule) AND repcoord.covering_table(parent, '{repcoord_distributed}') IS NOT NULL
$$;

-- The tables that stay home for want of a way to colocate them.
CREATE VIEW repcoord.unplaced_tables AS
	SELECT c.oid::regclass AS relid, coalesce(problem, pg_catalog.format('it refers to tenants'' rows, and has no column "%s"', tenant_column)) AS problem,
		coalesce(fix, 'Add that column and fill it, or call repcoord.colocate() with another.') || ' To keep it on the hub, call repcoord.unmanage().' AS fix
	FROM repcoord.published_schema p JOIN pg_catalog.pg_class c ON relnamespace = pg_catalog.to_regnamespace(pg_catalog.quote_ident(schema)),
		repcoord.colocation_obstacle(c.oid, tenant_column)
	WHERE tenant_column IS NOT NULL AND relkind IN ('r', 'p') AND relpersistence = 'p' AND NOT relispartition
		AND c.oid NOT IN (SELECT relid FROM repcoord.fleet_table UNION ALL SELECT relid FROM repcoord.own_rule UNION ALL SELECT tbl FROM repcoord.left_out_successors)
		AND NOT repcoord.has_fleet_relative(c.oid)
		AND NOT EXISTS (SELECT FROM pg_catalog.pg_depend WHERE (classid, objid, deptype) = (c.tableoid, c.oid, 'e'));

-- What would make a tenant's writes go otherwise on its worker than on the hub.
CREATE VIEW repcoord.tenant_hazards AS
	SELECT 'trigger_left_out' AS check_name, relid,
		pg_catalog.format('trigger "%s" does not fire for the workers'' writes, as it needs a table that they lack or cannot write', tgname) AS problem,
		pg_catalog.format('Colocate or collect that table. Or have it fire on the hub for their rows: ALTER TABLE %s ENABLE ALWAYS TRIGGER %I.', relid, tgname) AS fix
	FROM repcoord.colocated_tables JOIN pg_catalog.pg_trigger g ON tgrelid = relid
	WHERE places_tenants AND tgenabled = 'O' AND CASE WHEN NOT repcoord.is_local_object(g.tableoid, g.oid) THEN repcoord.body_stays_home(tgfoid, '{repcoord_distributed}')
		OR repcoord.enabling_statement(relid, 'TRIGGER', '', tgenabled, '{repcoord_distributed}', tgfoid) LIKE '% DISABLE TRIGGER ""' END
	UNION ALL
	SELECT 'rows_without_tenant', relid, pg_catalog.format('rows whose "%s" is null reach no worker, so a tenant''s rows there cannot refer to them', tenant_column),
		'Give them a tenant. If all tenants use them, call repcoord.share() or distribute() for the table.'
	FROM repcoord.colocated_tables JOIN pg_catalog.pg_attribute ON (attrelid, attname) = (relid, tenant_column)
	WHERE CASE WHEN places_tenants AND NOT attnotnull AND EXISTS (SELECT FROM pg_catalog.pg_constraint WHERE confrelid = relid AND repcoord.workers_write(conrelid))
		THEN repcoord.count_rows(relid, pg_catalog.format('%I IS NULL', tenant_column)) IS NOT NULL END;

-- A misspelt name would have every table distributed.
CREATE FUNCTION repcoord.choose_tenant_column(tables regclass[], given text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	list regclass := repcoord.tenants_table();
	found_name text := (SELECT attname FROM pg_attribute WHERE attrelid = ANY (tables) AND attrelid <> list AND attnum > 0 AND NOT attisdropped
		AND (attname IN (given, lower(btrim(given))) OR quote_ident(attname) = given) ORDER BY attname <> given LIMIT 1);
	likely text := (SELECT mode() WITHIN GROUP (ORDER BY (repcoord.attribute_names(conrelid, conkey))[1]) FROM repcoord.keys_to(list) WHERE conrelid = ANY (tables));
BEGIN
	IF found_name IS NULL AND (likely IS NOT NULL OR btrim(given) = '') THEN
		RAISE undefined_column USING MESSAGE = format('no table of the schema has a column "%s"', given),
			HINT = coalesce(format('Its tables refer to %s by "', list) || likely || '".', 'Name the column that has each row''s tenant.');
	ELSIF found_name IS NULL AND cardinality(array_remove(tables, list)) > 0 THEN
		RAISE WARNING 'no table of the schema has a column "%", so every worker gets all rows of each', given;
	END IF;
	RETURN coalesce(found_name, btrim(given));
END
$$;

-- In a fleet with tenants, a schema must not show their rows to every worker for want of an argument.  Null in any other.
CREATE FUNCTION repcoord.usual_tenant_column(tables regclass[]) RETURNS text STABLE LANGUAGE sql AS $$
	SELECT coalesce(
		(SELECT mode() WITHIN GROUP (ORDER BY (repcoord.attribute_names(conrelid, conkey))[1]) FROM repcoord.keys_to(relid) WHERE conrelid = ANY (tables) AND conrelid <> relid),
		(SELECT mode() WITHIN GROUP (ORDER BY c.tenant_column) FROM repcoord.colocated_tables c WHERE NOT c.lists_tenants), 'tenant_id')
	FROM repcoord.colocated_tables WHERE lists_tenants
$$;

CREATE FUNCTION repcoord.manage_schema_body(schema_name name, tenant_column name = NULL) RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	hub repcoord.local_node := repcoord.begin_as_hub();
	newcomers regclass[] := ARRAY(SELECT repcoord.enter_schema('repcoord_distributed', schema_name));
	schema regnamespace := repcoord.schema_named(schema_name);
	tables regclass[] := ARRAY(SELECT oid FROM pg_class WHERE relnamespace = schema AND relkind IN ('r', 'p') AND NOT relispartition ORDER BY oid);
	tbl regclass;
	t record;
	whole text;
BEGIN
	UPDATE repcoord.published_schema p SET tenant_column = CASE WHEN tenant_column IS NOT NULL THEN repcoord.choose_tenant_column(tables, tenant_column)
		ELSE coalesce(p.tenant_column, repcoord.usual_tenant_column(tables)) END
	WHERE to_regnamespace(quote_ident(p.schema)) = schema AND set_name = 'repcoord_distributed';

	PERFORM repcoord.review_table(member, 0) FROM unnest(tables) member WHERE repcoord.schemas_tenant_column(member) IS NOT NULL;
	FOREACH tbl IN ARRAY newcomers LOOP
		CONTINUE WHEN EXISTS (SELECT FROM repcoord.fleet_table WHERE relid = tbl) OR repcoord.has_fleet_relative(tbl)
			OR tbl IN (TABLE repcoord.own_rule) OR repcoord.holds_tenants_rows(tbl);
		PERFORM repcoord.set_rule('repcoord_distributed', tbl, '{insert,update,delete,truncate}');
		PERFORM repcoord.set_fleet_table(ROW(tbl, tbl, 'distributed', NULL, NULL));
	END LOOP;
	PERFORM repcoord.fleet_changed(), repcoord.try_fleet_change(hub.fleet_version), repcoord.note_missing_indexes(tables, -1);

	whole := (SELECT string_agg(relid::text, ', ' ORDER BY relid::text) FROM repcoord.fleet_table
		WHERE relid = ANY (newcomers) AND kind = 'distributed' AND repcoord.schemas_tenant_column(relid) IS NOT NULL);
	IF whole IS NOT NULL THEN
		RAISE NOTICE 'every worker gets all rows of these tables, and cannot write them: %', whole
			USING HINT = 'For one that workers write, call repcoord.collect() or share(). To keep one on the hub, call repcoord.unmanage().';
	END IF;
	FOR t IN SELECT * FROM repcoord.unplaced_tables WHERE relid = ANY (tables) ORDER BY relid LOOP
		RAISE WARNING 'table % stays on the hub: %', t.relid, t.problem USING HINT = t.fix;
	END LOOP;
	FOR t IN SELECT * FROM repcoord.tenant_hazards WHERE relid = ANY (tables) ORDER BY relid LOOP
		RAISE WARNING 'in table %, %', t.relid, t.problem USING HINT = t.fix;
	END LOOP;
END
$$;
SELECT repcoord.make_gate('manage_schema');
COMMENT ON ROUTINE repcoord.manage_schema IS 'give the workers all of a schema, present and future';
