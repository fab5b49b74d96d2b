-- Putting tables into replication sets.

CREATE FUNCTION repcoord.ensure_identity(tbl regclass) RETURNS void
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_ensure_identity';

CREATE FUNCTION repcoord.operation_names(given text[]) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
	known CONSTANT text[] := '{insert,update,delete,truncate}';
	names text[] := ARRAY(SELECT DISTINCT lower(btrim(name)) FROM unnest(given) name ORDER BY 1);
BEGIN
	IF cardinality(names) = 0 OR NOT names <@ known THEN
		RAISE invalid_parameter_value USING
			MESSAGE = coalesce('unknown operation "' || (SELECT min(name) FROM unnest(names) name
				WHERE name <> ALL (known)) || '"', 'operations must not be empty or null'),
			HINT = 'Choose from insert, update, delete and truncate.';
	END IF;
	RETURN names;
END
$$;

CREATE FUNCTION repcoord.make_set(set_name text) RETURNS void LANGUAGE sql AS $$
	INSERT INTO repcoord.replication_set VALUES (set_name) ON CONFLICT DO NOTHING
$$;

-- The user has decided on this table, whatever had its name before.
CREATE FUNCTION repcoord.claim_name(set_name text, tbl regclass) RETURNS void LANGUAGE sql AS $$
	DELETE FROM repcoord.vacated_name v WHERE (v.schema, v.name, v.set_name) = ((repcoord.home_of(tbl))[1], (repcoord.home_of(tbl))[2], $1)
$$;

CREATE FUNCTION repcoord.write_gap(node_id int, tbl regclass) RETURNS void
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_write_gap';

CREATE FUNCTION repcoord.write_reread(tbl regclass) RETURNS void
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_write_reread';

CREATE FUNCTION repcoord.write_outdated(set_name text, tbl regclass, reason text) RETURNS void
	STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'repcoord_write_outdated';

-- Tell the readers of JSON that a set's rows of a table change with no row events.  Call this while the table has its rule.
CREATE FUNCTION repcoord.note_outdated(set_name text, tbl regclass, reason text, is_joining boolean = false) RETURNS void STRICT LANGUAGE sql AS $$
	SELECT repcoord.write_outdated(set_name, tbl, reason) WHERE EXISTS (SELECT FROM repcoord.tree(tbl) member WHERE pg_relation_size(member) > 0)
		OR NOT is_joining AND EXISTS (SELECT FROM repcoord.rule r WHERE (relid, r.set_name) = ($2, $1) AND NOT operations @> '{delete,truncate}')
$$;

-- Beside the operations that users name there is 'write_back', for a hub's edits of a collected table, and 'by_tenant', which marks
-- a colocated one.
CREATE FUNCTION repcoord.set_rule(set_name text, tbl regclass, operations text[],
	row_filter text = NULL, route_by text = NULL, columns text[] = NULL,
	exclude_columns text[] = NULL, fix_identity boolean = true)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	old repcoord.rule;
	new repcoord.rule;
BEGIN
	PERFORM repcoord.check_table(tbl, 'publish');
	IF columns IS NOT NULL AND exclude_columns IS NOT NULL THEN
		RAISE invalid_parameter_value USING
			MESSAGE = 'columns and exclude_columns cannot be used together',
			HINT = 'List the columns that go, or those that stay.';
	END IF;

	new := ROW(tbl, set_name, gen_random_uuid(), fix_identity, ARRAY(SELECT unnest(operations) ORDER BY 1),
		repcoord.normalize_filter(tbl, row_filter), NULL, repcoord.column_names(tbl, columns),
		nullif(repcoord.column_names(tbl, exclude_columns), '{}'), 0, pg_current_wal_insert_lsn());
	IF route_by IS NOT NULL THEN
		new.route_by := repcoord.column_name(tbl, route_by);
	END IF;

	SELECT * INTO old FROM repcoord.rule r WHERE r.relid = tbl AND r.set_name = new.set_name
		AND (r.operations = '{write_back}') = (new.operations = '{write_back}');
	new.serial := coalesce(old.serial, 0);
	new.since := coalesce(old.since, new.since);
	IF (new.row_filter, new.route_by, new.columns, new.exclude_columns) IS NOT DISTINCT FROM
			(old.row_filter, old.route_by, old.columns, old.exclude_columns)
			AND new.operations <@ old.operations AND (new.route_by IS NULL OR (new.operations @> '{by_tenant}') = (old.operations @> '{by_tenant}')) THEN
		new.version := old.version;
	END IF;

	IF new IS DISTINCT FROM old THEN
		-- Shutting writers out before the identity is raised would deadlock with one that has
		-- read the table.  Of a partitioned table, they take the parent before its partitions.
		EXECUTE format('LOCK TABLE %s IN SHARE %s EXCLUSIVE MODE', tbl,
			(SELECT CASE relkind WHEN 'p' THEN 'ROW' ELSE 'UPDATE' END FROM pg_class WHERE oid = tbl));
		PERFORM repcoord.make_set(set_name);
		DELETE FROM repcoord.rule r WHERE r.relid = tbl AND r.set_name = new.set_name;
		INSERT INTO repcoord.rule VALUES (new.*);
	END IF;

	IF repcoord.published_columns(tbl, ARRAY[set_name]) = '{}'
			AND repcoord.published_columns(tbl, NULL) <> '{}' THEN
		RAISE invalid_parameter_value USING
			MESSAGE = format('the rule leaves table %s no column', tbl),
			HINT = 'Publish at least the key.';
	END IF;
	PERFORM repcoord.ensure_identity(tbl), repcoord.claim_name(set_name, tbl);

	-- Each writer of the table is then wholly before the rule, or wholly after.
	IF new IS DISTINCT FROM old THEN
		EXECUTE format('LOCK TABLE %s IN SHARE ROW EXCLUSIVE MODE', tbl);
		PERFORM repcoord.raise_event('rule_changed', tbl::oid::text);
		PERFORM repcoord.note_outdated(set_name, tbl, CASE WHEN old.version IS NULL THEN 'it has joined a set with its rows'
			WHEN new.version <> old.version THEN 'its rule has changed' END, old.version IS NULL);
	END IF;
END
$$;

-- A query of the table shows these rows too, so their absence would come as a surprise.
CREATE FUNCTION repcoord.warn_of_heirs(tbl regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	heirs text := (SELECT string_agg(c.oid::regclass::text, ', ' ORDER BY c.oid)
		FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid
		WHERE inhparent = tbl AND NOT c.relispartition
			AND NOT EXISTS (SELECT FROM repcoord.rule WHERE relid = c.oid)
			AND NOT EXISTS (SELECT FROM repcoord.fleet_table WHERE relid = c.oid));
BEGIN
	IF heirs IS NOT NULL THEN
		RAISE WARNING 'the rule of table % does not cover the tables that inherit from it: %', tbl, heirs
			USING HINT = 'Give each a rule of its own.';
	END IF;
END
$$;

CREATE FUNCTION repcoord.check_set_name(set_name text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.check_name('set', set_name);
	IF set_name IN ('repcoord_distributed', 'repcoord_collected') THEN
		RAISE reserved_name USING
			MESSAGE = format('set "%s" belongs to the fleet', set_name),
			HINT = 'Use distribute(), collect() and unmanage(), or another name.';
	END IF;
END
$$;

CREATE FUNCTION repcoord.publish_body(set_name text, tbl regclass, row_filter text = NULL,
	columns text[] = NULL, exclude_columns text[] = NULL,
	operations text[] = '{insert,update,delete,truncate}', fix_identity boolean = true)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM repcoord.begin_configuring(), repcoord.check_set_name(set_name),
		repcoord.require('fix_identity', fix_identity);
	PERFORM repcoord.set_rule(set_name, tbl, repcoord.operation_names(operations), row_filter, NULL, columns,
		exclude_columns, fix_identity);
	PERFORM repcoord.warn_of_heirs(tbl);
END
$$;
SELECT repcoord.make_gate('publish');
COMMENT ON ROUTINE repcoord.publish IS 'put a table in a set, or replace its rule there';

-- The schema whose name a person has typed, or null.
CREATE FUNCTION repcoord.schema_named(given name) RETURNS oid STABLE LANGUAGE sql AS $$
	SELECT oid FROM pg_namespace WHERE nspname IN (given, lower(btrim(given))) OR quote_ident(nspname) = given ORDER BY nspname <> given LIMIT 1
$$;

-- Have a schema's future tables join a set.  Returns the present ones that are to.
CREATE FUNCTION repcoord.enter_schema(set_name text, schema_name name) RETURNS SETOF regclass
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	schema oid := repcoord.schema_named(schema_name);
	member record;
BEGIN
	PERFORM repcoord.require('schema_name', schema_name);
	IF schema IS NULL THEN
		RAISE invalid_schema_name USING
			MESSAGE = format('schema "%s" does not exist', schema_name),
			HINT = 'Give the name of a schema in this database.';
	ELSIF schema::regnamespace::text ~ '^(pg_|(information_schema|repcoord)$)' THEN
		RAISE wrong_object_type USING
			MESSAGE = format('cannot publish system schema "%s"', schema_name),
			HINT = 'Publish the schemas of your application.';
	ELSIF NOT repcoord.can_act_as((SELECT nspowner FROM pg_namespace WHERE oid = schema)) THEN
		RAISE insufficient_privilege USING
			MESSAGE = format('role %s cannot act as the owner of schema "%s"', repcoord.principal(), schema_name),
			HINT = 'Give its tables their rules one by one.';
	END IF;
	PERFORM repcoord.make_set(set_name);

	INSERT INTO repcoord.published_schema SELECT nspname, set_name FROM pg_namespace WHERE oid = schema ON CONFLICT DO NOTHING;

	-- A table that already has a rule in the set keeps it, and partitions go with their parent.
	FOR member IN
		SELECT c.oid::regclass AS relid,
			c.relkind = 'f' OR c.relpersistence <> 'p' AS unfit
		FROM pg_class c
		WHERE c.relnamespace = schema AND c.relkind IN ('r', 'p', 'f')
			AND NOT EXISTS (SELECT FROM repcoord.rule r WHERE r.relid = c.oid AND r.set_name = set_name)
			AND NOT EXISTS (SELECT FROM pg_partition_ancestors(c.oid) a
							JOIN pg_class p ON p.oid = a.relid
							WHERE p.oid <> c.oid AND p.relnamespace = schema)
			AND NOT EXISTS (SELECT FROM pg_depend d WHERE d.classid = 'pg_class'::regclass
							AND d.objid = c.oid AND d.deptype = 'e')
		ORDER BY c.oid
	LOOP
		IF member.unfit THEN
			RAISE NOTICE 'left out table %, which is unlogged or foreign', member.relid;
		ELSE
			RETURN NEXT member.relid;
		END IF;
	END LOOP;
END
$$;

CREATE FUNCTION repcoord.publish_schema_body(set_name text, schema_name name) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	may_have_subscribers boolean;
BEGIN
	PERFORM repcoord.begin_configuring(), repcoord.check_set_name(set_name);
	may_have_subscribers := EXISTS (SELECT FROM repcoord.replication_set WHERE name = set_name);
	PERFORM repcoord.set_rule(set_name, tbl, '{insert,update,delete,truncate}') FROM repcoord.enter_schema(set_name, schema_name) tbl;
	PERFORM repcoord.raise_event('schema_published', set_name) WHERE may_have_subscribers;
END
$$;
SELECT repcoord.make_gate('publish_schema');
COMMENT ON ROUTINE repcoord.publish_schema IS 'put a schema''s present and future tables in a set';

CREATE FUNCTION repcoord.require_sets(sets text[]) RETURNS void STABLE LANGUAGE plpgsql AS $$
DECLARE
	unknown text := (SELECT min(s) FROM unnest(sets) s
					 WHERE s NOT IN (SELECT name FROM repcoord.replication_set));
BEGIN
	IF unknown IS NOT NULL THEN
		RAISE undefined_object USING
			MESSAGE = format('replication set "%s" does not exist', unknown),
			HINT = coalesce(
				(SELECT 'The sets are: ' || string_agg(name, ', ' ORDER BY name) || '.'
				 FROM repcoord.replication_set),
				'repcoord.publish() makes a set.');
	END IF;
END
$$;

CREATE FUNCTION repcoord.unpublish_body(set_name text, tbl regclass) RETURNS void
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
	PERFORM repcoord.begin_configuring(), repcoord.check_set_name(set_name),
		repcoord.require('tbl', tbl), repcoord.require_relation(tbl), repcoord.require_sets(ARRAY[set_name]);

	PERFORM repcoord.claim_name(set_name, tbl), repcoord.note_outdated(set_name, tbl, 'it has left a set');
	DELETE FROM repcoord.rule r WHERE r.relid = tbl AND r.set_name = set_name;
	IF NOT FOUND THEN
		RAISE NOTICE 'table % has no rule in set "%"', tbl, set_name;
	END IF;
	PERFORM repcoord.raise_event('rule_changed', tbl::oid::text);
END
$$;
SELECT repcoord.make_gate('unpublish');
COMMENT ON ROUTINE repcoord.unpublish IS 'take a table out of a set';
